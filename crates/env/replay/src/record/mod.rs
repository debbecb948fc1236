//! Recording a command, and checking that it replays.

mod console;
pub(crate) mod image;
pub(crate) mod leak_check;
pub(crate) mod libraries;
mod marks;
mod process;
mod tree;
mod vdso;
mod warnings;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use tree::Tree;

use crate::recording::{Ending, Folder, Growth, Recording};
use crate::replay::{Outcome, Player};
use crate::{Error, Result, command};

/// Ctrl-C has reached the program too, which gets this long to end in its own way.
const INTERRUPT_GRACE: Duration = Duration::from_secs(1);
/// From SIGTERM to SIGKILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(3);
/// How far the check may lag behind a program that makes few calls.
const PUBLISH_EVERY: Duration = Duration::from_millis(50);
/// Checking a child means replaying its parent up to the fork, so a large tree could take far longer
/// to check than to record. The check gets as long as the recording took, and at least this.
const CHECK_BUDGET: Duration = Duration::from_secs(5);
/// When to say that the first process has ended and others have not.
const LINGER: Duration = Duration::from_secs(1);

/// A command that can be recorded.
pub struct Target {
    program: PathBuf,
    name: OsString,
    args: Vec<OsString>,
}

impl Target {
    pub fn find(words: &[OsString]) -> Result<Self> {
        let name = words.first().cloned().unwrap_or_default();
        Ok(Self {
            program: command::resolve(&name)?,
            name,
            args: words.iter().skip(1).cloned().collect(),
        })
    }
}

pub struct Options<'a> {
    pub time: Option<Duration>,
    pub check: bool,
    /// The number of a signal that asks for the end, or zero. It is cleared when the recording
    /// has ended, and a signal after that ends the check.
    pub stop: &'a AtomicUsize,
    /// Told how many processes are left, if some outlive the first.
    pub lingering: &'a dyn Fn(usize),
}

pub struct Recorded {
    pub recording: Recording,
    /// How the first process ended.
    pub ending: Ending,
    pub check: Option<Check>,
}

pub struct Check {
    /// How many processes replayed faithfully.
    pub faithful: usize,
    /// That of the last process that was checked.
    pub outcome: Result<Outcome>,
}

/// Records into `dir`, which must exist. It reaps the calling thread's other children too.
pub fn record(dir: &Path, target: &Target, options: &Options) -> Result<Recorded> {
    let folder = Folder::create(dir)?;
    record_into(&folder, target, options).inspect_err(|_| folder.discard())
}

/// Likewise, beside the recording that `dir` holds. [`Recording::install`] puts it in its place.
pub fn record_again(dir: &Path, target: &Target, options: &Options) -> Result<Recorded> {
    let folder = Recording::open(dir)?.folder_for_successor(dir)?;
    record_into(&folder, target, options).inspect_err(|_| folder.discard())
}

fn record_into(folder: &Folder, target: &Target, options: &Options) -> Result<Recorded> {
    let started = Instant::now();
    let mut tree = Tree::start(
        folder,
        Command::new(&target.program)
            .arg0(&target.name)
            .args(&target.args),
    )?;
    let (growth, over, stop) = (Growth::default(), AtomicBool::new(false), options.stop);
    let cancelled = || over.load(SeqCst) && stop.load(SeqCst) != 0;
    let first = options
        .check
        .then(|| folder.follow(1, growth.clone()))
        .transpose()?;
    std::thread::scope(|scope| {
        // The first process is checked while it runs, so that the check adds little to the wait.
        let check = first.map(|events| scope.spawn(|| Player::quiet(&cancelled).follow(events)));
        let recording = supervise(&mut tree, options, started, &growth)
            .and_then(|()| folder.finish(tree.index()));
        let (ending, budget) = (
            tree.ending.unwrap_or(Ending::Lost),
            started.elapsed().max(CHECK_BUDGET),
        );
        drop(tree);
        stop.store(usize::from(recording.is_err()), SeqCst);
        over.store(true, SeqCst);
        growth.end();
        let first = check.map(|check| {
            check
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let recording = recording?;
        let check = first.map(|first| check_rest(&recording, first, budget, &cancelled));
        Ok::<_, Error>(Recorded {
            recording,
            ending,
            check,
        })
    })
}

fn supervise(tree: &mut Tree, options: &Options, started: Instant, growth: &Growth) -> Result<()> {
    let mut terminate_at = options.time.and_then(|time| started.checked_add(time));
    let (mut terminated, mut published) = (false, started);
    let (mut first_ended, mut told) = (None, false);
    while tree.step()? {
        let now = Instant::now();
        let asked = match options.stop.swap(0, SeqCst) as i32 {
            0 => None,
            libc::SIGINT => Some(now + INTERRUPT_GRACE),
            _ => Some(now),
        };
        terminate_at = terminate_at.into_iter().chain(asked).min();
        match terminate_at.and_then(|time| now.checked_duration_since(time)) {
            Some(late) if terminated && late > TERMINATE_GRACE => tree.signal(Signal::KILL),
            Some(_) if !terminated => {
                tree.signal(Signal::TERM);
                tree.signal(Signal::CONT);
                (terminated, terminate_at) = (true, Some(now));
            }
            _ => {}
        }
        if options.check && now - published > PUBLISH_EVERY {
            tree.publish(growth)?;
            published = now;
        }
        if tree.ending.is_some()
            && terminate_at.is_none()
            && !told
            && now - *first_ended.get_or_insert(now) > LINGER
        {
            (options.lingering)(tree.running());
            told = true;
        }
    }
    Ok(())
}

fn check_rest(
    recording: &Recording,
    first: Result<Outcome>,
    budget: Duration,
    cancelled: &dyn Fn() -> bool,
) -> Check {
    let (started, mut player) = (Instant::now(), Player::quiet(cancelled));
    let mut check = Check {
        faithful: 0,
        outcome: first,
    };
    let mut rest = recording.processes().iter().skip(1);
    while matches!(check.outcome, Ok(Outcome::Faithful)) {
        check.faithful += 1;
        match rest.next() {
            Some(process) if started.elapsed() < budget => {
                check.outcome = player.play(recording, process.number)
            }
            _ => break,
        }
    }
    check
}

/// Nanoseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_nanos() as u64)
}
