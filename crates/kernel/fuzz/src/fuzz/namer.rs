//! Gives each report the title of its bug, before anything counts, holds or ignores by that.

use std::sync::Arc;

use kbuild::Kernel;
use vm::{Cause, Locator, Machine};

use super::FuzzOptions;
use crate::bugs::Bugs;

pub struct Namer<'a> {
    locator: Locator,
    machine: &'a Machine,
    bugs: Arc<Bugs>,
    options: &'a FuzzOptions,
}

impl<'a> Namer<'a> {
    pub fn new(
        kernel: &Kernel,
        machine: &'a Machine,
        bugs: Arc<Bugs>,
        options: &'a FuzzOptions,
    ) -> Self {
        Self {
            locator: Locator::new(kernel),
            machine,
            bugs,
            options,
        }
    }

    pub fn name(&self, cause: &mut Cause) {
        if let Cause::Report(report) = cause {
            let site = self.locator.site(self.machine, report);
            report.title = (self.bugs).name_or_ignore(&site, |it| self.options.ignores(it));
        }
    }
}
