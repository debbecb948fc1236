//! Keeping a base replay where it is wanted, and ordering mutants from it.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use env_protocol::control_block::{OUTPUT_BYTES, Reset};
use patch::Patch;

use super::control_block::{self, Order};
use super::{Outcome, Script, Settings, Snapshot, UNLIMITED};
use crate::error::Unfaithful;
use crate::probes::{Observed, Probes, Watch};
use crate::replay::process::{self, KILLED, Process, State};
use crate::shared::Workplace;
use crate::{Error, Result, error};

/// An event that no image has, so that a base replay sent there runs to its end.
const END: u32 = u32::MAX;

/// How many base replays in a row may be lost on the way to one place. The host's OOM killer can
/// take any of them, and that must neither end a run nor close a message.
const LOSSES: u32 = 8;

/// An image, and an event in it.
type Place = (usize, u32);

struct BaseReplay {
    process: Process,
    place: Place,
    orders: u32,
    has_run_mutants: bool,
}

/// It belongs to the thread that made it, with which its processes die.
pub struct Executor {
    base_replay: Option<BaseReplay>,
    workplace: Workplace,
    probes: Probes,
    script: Arc<Script>,
    settings: Settings,
    pub(super) reset: Reset,
    /// Whether mutants' output is only that of the standard streams, with labels.
    pub(super) labelled: bool,
    pub(super) gdb: Option<Vec<OsString>>,
}

impl Executor {
    pub fn new(script: Arc<Script>, mut settings: Settings) -> Result<Self> {
        let workplace =
            Workplace::new().map_err(error::system("share memory with the base replay"))?;
        settings.output = settings.output.min(OUTPUT_BYTES as u32);
        Ok(Self {
            base_replay: None,
            probes: Probes::attach(settings.plan.clone(), workplace.board()),
            workplace,
            script,
            reset: match settings.snapshot {
                Snapshot::Restore => Reset::Restore,
                Snapshot::Fork => Reset::Fork,
            },
            settings,
            labelled: false,
            gdb: None,
        })
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.settings.timeout = timeout;
    }

    pub fn set_depth(&mut self, depth: u32) {
        self.settings.depth = depth;
    }

    /// Ends the base replay, so that the next one starts from the beginning.
    pub fn restart(&mut self) {
        self.base_replay = None;
    }

    /// Moves the base replay to a message, or to the recording's end if there is no such message,
    /// and returns what it met on the way. Going back starts a new base replay.
    pub fn advance_to(&mut self, message: u64, watch: &Watch) -> Result<Observed> {
        let end = (self.script.images.len() - 1, END);
        let place = self.place_of(message).unwrap_or(end);
        self.probes.prepare(self.workplace.board(), watch);
        let ahead = self
            .base_replay
            .as_ref()
            .filter(|base_replay| base_replay.place <= place);
        for image in ahead.map_or(0, |base_replay| base_replay.place.0)..place.0 {
            self.go_to((image, END))?;
        }
        self.go_to(place)?;
        Ok(self.probes.base_replay(self.workplace.board()))
    }

    /// Runs a mutant for each patch. Those in a row that share a branch take one order.
    ///
    /// Branch zero stands for the first call of the last image, with no limit on the depth.
    pub fn run(&mut self, patches: &[Patch], watch: &Watch) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(patches.len());
        while let Some(first) = patches.get(outcomes.len()) {
            let rest = &patches[outcomes.len()..];
            let count = rest
                .iter()
                .take_while(|it| it.branch == first.branch)
                .count();
            let place = (self.place_of(first.branch))
                .filter(|_| {
                    rest[..count]
                        .iter()
                        .all(|it| it.process == self.script.process())
                })
                .ok_or_else(|| misfit("it belongs to another recording"))?;
            self.probes.prepare(self.workplace.board(), watch);
            self.go_to(place)?;
            self.run_here(place, &rest[..count], &mut outcomes)?;
        }
        Ok(outcomes)
    }

    fn place_of(&self, message: u64) -> Option<Place> {
        match message {
            0 => Some((
                self.script.images.len() - 1,
                self.script.images.last()?.first_call?,
            )),
            _ => self.script.message(message).map(|it| (it.image, it.event)),
        }
    }

    fn start(&self, image: usize) -> Result<BaseReplay> {
        let (shared, control_block) = (&self.workplace.shared, self.workplace.control_block());
        shared
            .free(0)
            .map_err(error::system("share memory with the base replay"))?;
        control_block.ordered.store(0, SeqCst);
        let (place, image) = ((image, 0), &self.script.images[image]);
        let base_replay = process::BaseReplay {
            reset: self.reset,
            script: image.file.descriptor(),
            script_lengths: image.file.lengths(),
            segments: self.workplace.segments(),
            memory: self.settings.memory,
            recorded_memory: image.memory,
        };
        Ok(BaseReplay {
            process: Process::start(&image.start, shared, self.gdb.as_deref(), Some(base_replay))?,
            place,
            orders: 0,
            has_run_mutants: false,
        })
    }

    fn go_to(&mut self, place: Place) -> Result<()> {
        for _ in 0..LOSSES {
            match self.try_to_go_to(place) {
                // A kill during the set-up fails whichever step is under way.
                Err(error) if error.is::<io::Error>() => {}
                Err(error)
                    if error
                        .cause_as()
                        .is_some_and(|it: &Unfaithful| it.0.ends_with(KILLED)) => {}
                done => return done,
            }
        }
        self.try_to_go_to(place)
    }

    fn try_to_go_to(&mut self, place: Place) -> Result<()> {
        match self
            .base_replay
            .as_ref()
            .map(|base_replay| base_replay.place)
        {
            Some(here) if here == place => return Ok(()),
            Some(here) if here.0 == place.0 && here < place => {}
            _ => {
                self.restart();
                self.base_replay = Some(self.start(place.0)?);
            }
        }
        let is_suspect = self
            .base_replay
            .as_ref()
            .is_some_and(|base_replay| base_replay.has_run_mutants);
        let state = self.order(place, 0, 0)?;
        let event = self.workplace.shared.channel(0).matched.load(SeqCst);
        let replayed = match state {
            State::Running => return Ok(()),
            State::Finished if place.1 == END => return Ok(()),
            State::Abandoned => return Err(Error::interrupted()),
            // A mutant's stray write may have damaged the snapshot.
            _ if is_suspect => return self.try_to_go_to(place),
            State::Killed => KILLED.to_owned(),
            State::Finished => "ended".to_owned(),
            State::Diverged(how) => how,
            State::Broken(how) => return Err(error::system("replay")(how)),
        };
        let image = &self.script.images[place.0];
        Err(image.divergence(event, &replayed))
    }

    /// Runs at least the first of the patches, where the base replay stands.
    fn run_here(
        &mut self,
        place: Place,
        patches: &[Patch],
        outcomes: &mut Vec<Outcome>,
    ) -> Result<()> {
        let room = self.settings.output;
        let count = control_block::write_patches(
            self.workplace.control_block(),
            &self.script,
            place.0,
            patches,
            room,
        );
        if count == 0 {
            return Err(misfit("it is too large"));
        }
        let depth = match patches[0].branch {
            0 => UNLIMITED,
            branch => {
                let lead = self.script.message(branch).map_or(0, |it| it.lead);
                self.settings.depth.saturating_add(lead)
            }
        };
        let state = self.order(place, count as u32, depth)?;
        let (control_block, board) = (self.workplace.control_block(), self.workplace.board());
        let finished = count.min(control_block.finished.load(SeqCst) as usize);
        outcomes.extend(control_block.reports[..finished].iter().enumerate().map(
            |(mutant, report)| {
                let observed = self.probes.observe(board, report.token.load(Relaxed));
                Outcome::new(
                    report,
                    control_block::output(control_block, mutant, room),
                    observed,
                )
            },
        ));
        let how = match state {
            _ if finished == count => return Ok(()),
            // The probes had no room for more.
            State::Running if finished > 0 => return Ok(()),
            State::Abandoned => return Err(Error::interrupted()),
            State::Running | State::Finished => "a mutant's report was lost".to_owned(),
            State::Diverged(how) => format!("the mutant's process {how}"),
            State::Killed => format!("the mutant's process {KILLED}"),
            State::Broken(how) => how.to_string(),
        };
        self.restart();
        outcomes.push(Outcome::own_fault(how));
        Ok(())
    }

    /// Waits for an order to be done. Unless the base replay is then still running, it is dropped.
    fn order(&mut self, place: Place, count: u32, depth: u32) -> Result<State> {
        let Some(mut base_replay) = self.base_replay.take() else {
            return Ok(State::Finished);
        };
        (base_replay.place, base_replay.orders) = (place, base_replay.orders.wrapping_add(1));
        base_replay.has_run_mutants |= count > 0;
        let order = Order {
            number: base_replay.orders,
            target: place.1,
            count,
            depth,
            output: self.settings.output,
            labelled: self.labelled,
            timeout: self
                .settings
                .timeout
                .as_nanos()
                .try_into()
                .unwrap_or(u64::MAX),
        };
        let (shared, control_block) = (&self.workplace.shared, self.workplace.control_block());
        let is_served = || control_block.served.load(SeqCst) == order.number;
        let mut bell = shared.bell();
        control_block::place(control_block, &order);
        let mut finished = u32::MAX;
        loop {
            if std::mem::replace(&mut finished, control_block.finished.load(SeqCst)) != finished {
                base_replay.process.note_progress();
            }
            base_replay.process.wait(shared, bell);
            bell = shared.bell();
            // Ctrl-C in a debugger is meant for the debugger.
            if self.settings.stop.load(Relaxed) && self.gdb.is_none() {
                return Err(Error::interrupted());
            }
            if is_served() {
                self.base_replay = Some(base_replay);
                return Ok(State::Running);
            }
            let expected = match count {
                0 => {
                    self.script.images[place.0].time_before(shared.channel(0).matched.load(SeqCst))
                }
                _ => order.timeout,
            };
            match base_replay.process.state(shared, Some(expected))? {
                State::Running => {}
                state => return Ok(state),
            }
        }
    }
}

fn misfit(reason: &str) -> Error {
    error::damaged("the patch", reason)
}
