//! Running mutants of a recording.
//!
//! A [`Script`] holds a process's events. An [`Executor`] replays it as a base replay, and runs a
//! mutant for each patch from the message at which that branches. `docs/internals/mutants.md` has
//! the mechanism.

pub(crate) mod control_block;
mod executor;
mod guesses;
mod outcome;
mod script;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use env_protocol::control_block::UNLIMITED;
use env_protocol::control_block::{Label, OUTPUT_BYTES, Reset};
use env_protocol::flag;
pub use executor::Executor;
pub use guesses::WrongGuess;
pub(crate) use guesses::is_optional;
pub use outcome::{Ending, Outcome};
use patch::Patch;
pub(crate) use script::{Image, history_of_mutants, open_flags};
pub use script::{Message, Script, Scripts, followed_children, names_strings};
use zerocopy::FromBytes;

pub use crate::describe::call_name;
use crate::probes::{Plan, Watch};
use crate::replay::{Show, Shown};
use crate::{Result, describe, error};

/// How a base replay gets back to its branch after a mutant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Snapshot {
    #[default]
    Restore,
    Fork,
}

#[derive(Clone)]
pub struct Settings {
    pub snapshot: Snapshot,
    /// A mutant ends after this many messages, or eight times as many calls. See [`UNLIMITED`].
    pub depth: u32,
    /// In processor time.
    pub timeout: Duration,
    /// How many more bytes of memory a mutant may map than the recorded program did.
    pub memory: u64,
    /// How many bytes of a mutant's output are kept.
    pub output: u32,
    pub plan: Arc<Plan>,
    /// Once this is set, whatever is running fails as interrupted.
    pub stop: Arc<AtomicBool>,
}

impl Settings {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self {
            snapshot: Snapshot::default(),
            depth: UNLIMITED,
            timeout: Duration::from_millis(50),
            memory: 1 << 30,
            output: 4 << 10,
            plan,
            stop: Arc::default(),
        }
    }
}

/// Who looks on while [`once`] runs.
#[derive(Default)]
pub struct View<'a> {
    /// Gets what the process prints, before the branch and after it.
    pub show: Option<Show<'a>>,
    /// The arguments for gdb, if it is to run under that. There is then no timeout.
    pub gdb: Option<&'a [OsString]>,
}

pub fn signal_name(signal: u32) -> String {
    describe::signal(signal.into())
}

/// Runs one mutant in a fresh process, which takes no snapshot.
pub fn once(
    script: &Arc<Script>,
    settings: &Settings,
    patch: &Patch,
    watch: &Watch,
    view: View,
) -> Result<Outcome> {
    let View { mut show, gdb } = view;
    let mut settings = settings.clone();
    if let Some(show) = &mut show {
        settings.output = OUTPUT_BYTES as u32;
        show_prefix(script, patch.branch, *show).map_err(error::output)?;
    }
    let mut executor = Executor::new(script.clone(), settings)?;
    (executor.reset, executor.labelled) = (Reset::Never, show.is_some());
    executor.gdb = gdb.map(<[_]>::to_vec);
    let mut outcome = executor
        .run(std::slice::from_ref(patch), watch)?
        .swap_remove(0);
    if let Some(show) = show {
        outcome.output = show_labelled(&outcome.output, show).map_err(error::output)?;
    }
    Ok(outcome)
}

fn show_prefix(script: &Script, branch: u64, show: Show) -> std::io::Result<()> {
    let end = script
        .message(branch)
        .map_or((script.images.len() - 1, 0), |it| (it.image, it.event));
    let printed = script.messages().iter().filter(|it| it.console != 0);
    printed
        .filter(|message| (message.image, message.event) < end)
        .try_for_each(|message| {
            show(Shown::Output {
                to_stderr: message.console & flag::STDERR != 0,
                time: message.time,
                bytes: script.bytes(message),
            })
        })
}

/// Returns the output without its labels.
fn show_labelled(mut output: &[u8], show: Show) -> std::io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    while let Ok((label, rest)) = Label::read_from_prefix(output) {
        let bytes;
        (bytes, output) = rest.split_at(rest.len().min(label.length as usize));
        plain.extend_from_slice(bytes);
        show(Shown::Output {
            to_stderr: label.console & flag::STDERR != 0,
            time: 0,
            bytes,
        })?;
    }
    Ok(plain)
}
