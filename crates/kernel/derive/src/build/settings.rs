//! What the files of sysfs, configfs and cgroups accept.

use super::handles::Shared;
use super::{Reader, arguments};
use crate::c::Ty;
use crate::flow::{Data, Slots, Value, Walk};

/// Where the name is, in an attribute and in the structs that wrap one.
const NAMES: &[&[&str]] = &[
    &["attr", "name"],
    &["attr", "ca_name"],
    &["ca_name"],
    &["name"],
];

impl<'a> Reader<'a> {
    pub fn settings(&mut self) {
        for tag in self.program.tags_of_objects() {
            if !tag.contains("attr") && !tag.ends_with("_entry") && tag != "cftype" {
                continue;
            }
            for data in Data::all(&mut self.program, tag) {
                let inner = data.members(&mut self.program);
                let parts = Vec::from_iter(
                    [data]
                        .into_iter()
                        .chain(inner.iter().filter_map(|it| it.data())),
                );
                parts.into_iter().find_map(|it| self.setting(it));
            }
        }
    }

    fn setting(&mut self, data: &'a Data<'a>) -> Option<()> {
        let handler = ["store", "write"]
            .iter()
            .find_map(|it| data.member(&mut self.program, it).function())?;
        let name = NAMES
            .iter()
            .find_map(|it| data.path(&mut self.program, it).text())?;
        let mut slots = Slots::default();
        let mut walk = Walk::new(&mut self.program, &mut slots);
        let text = Value::Copy(walk.argument());
        let is_text = |ty| {
            matches!(
                ty,
                Ty::Pointer {
                    to: Ty::Int { bytes: 1, .. },
                    ..
                }
            )
        };
        walk.through(
            handler,
            &arguments(handler, |it| is_text(it.ty).then_some(text)),
        );
        let found = walk.finish();
        for line in self
            .shapes(&mut slots, &found, &Shared::default(), name)
            .lines(found.argument)
        {
            let known = self.model.settings.entry(name.into()).or_default();
            if !known.contains(&line) {
                known.push(line);
            }
        }
        Some(())
    }
}
