//! Writes programs as a standalone C file, which makes their calls as the agent does.
//!
//! The file includes no header, so it means the same with every C library, and no name of a
//! description can clash with one of theirs. This crate knows nothing of guests or campaigns, does
//! no I/O, and never runs what it writes. It is internal to trapline.

#![forbid(unsafe_code)]

mod arguments;
mod calls;
mod declarations;
mod expr;
mod file;
mod literals;
mod memory;
mod names;
mod needs;
mod numbers;
mod plan;
mod steps;
mod structs;
mod support;
mod text;
mod variables;

use std::time::Duration;

use kernel_protocol::Effects;
use kernel_protocol::pseudo::{Definition, Pseudo};
use program::Program;
use syzlang::{CallDef, Target};

/// The argument without which the file refuses to run.
pub const CONFIRMATION: &str = "--disposable-machine";

/// Who makes the calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sandbox {
    #[default]
    None,
    User,
    Namespace,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The finding's, for the opening comment.
    pub title: Option<String>,
    /// More lines for that comment.
    pub notes: Vec<String>,
    pub sandbox: Sandbox,
    /// How often the list of programs is run, at least.
    pub rounds: u32,
    /// Programs share a process for as long as an exploring worker would last. Otherwise each
    /// starts from a clean state.
    pub one_worker: bool,
    /// For how long it waits at the end, so that a late report still finds it running.
    pub linger: Duration,
    /// The first process makes the calls, and nothing interrupts one that blocks. It has no effect
    /// where threads or several processes are needed, or where calls name processes.
    pub direct: bool,
    pub print_results: bool,
    /// It has kmemleak scan once the calls are made, and prints what they leaked.
    pub shows_leaks: bool,
    /// It turns KCSAN on.
    pub shows_races: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            title: None,
            notes: Vec::new(),
            sandbox: Sandbox::None,
            rounds: 1,
            one_worker: false,
            linger: Duration::ZERO,
            direct: false,
            print_results: false,
            shows_leaks: false,
            shows_races: false,
        }
    }
}

/// One of the programs that the file runs.
pub struct Part<'a> {
    pub program: &'a Program,
    /// One for each call.
    pub effects: Vec<Effects>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no program to write as C")]
    NoProgram,
    #[error("{0} cannot be written as C: trapline has no such pseudo-call")]
    PseudoCall(String),
}

/// The programs run in order.
pub fn generate(target: &Target, parts: &[Part<'_>], options: &Options) -> Result<String, Error> {
    let calls = parts.iter().flat_map(|part| &part.program.calls);
    let is_unknown = |def: &&CallDef| def.number.is_none() && as_pseudo(def).is_none();
    match calls.map(|call| &target[call.id]).find(is_unknown) {
        Some(call) => Err(Error::PseudoCall(call.name.clone())),
        None if parts.is_empty() => Err(Error::NoProgram),
        None => Ok(file::write(target, parts, options)),
    }
}

fn as_pseudo(def: &CallDef) -> Option<&'static Definition> {
    Pseudo::find(def.base_name(), def.args.len()).map(Pseudo::definition)
}

impl Part<'_> {
    fn all_effects(&self) -> Effects {
        self.effects.iter().fold(Effects::NONE, |all, &it| all | it)
    }

    /// How many threads its concurrent calls get.
    fn threads(&self) -> usize {
        let calls = self.program.calls.iter();
        let concurrent = calls.filter(|call| call.properties.concurrent);
        concurrent.count().min(kernel_protocol::mailbox::THREADS)
    }
}
