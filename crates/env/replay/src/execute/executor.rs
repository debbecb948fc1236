//! Keeping a base replay where it is wanted, and ordering mutants from it.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use env_protocol::control_block::{OUTPUT_BYTES, Order, Reset};
use patch::Patch;

use super::{Outcome, Script, Settings, Snapshot, UNLIMITED, control_block};
use crate::error::Unfaithful;
use crate::probes::{Observed, Probes, Probing, Watch};
use crate::replay::process::{KILLED, Process, State};
use crate::shared::BaseMemory;
use crate::{Error, Result, error};

/// An event that no image has, so that a base replay sent there runs to its end.
const END: u32 = u32::MAX;

/// How many base replays in a row may be lost on the way to one place. The host's OOM killer can
/// take any of them, and that must neither end a run nor close a message.
const LOSSES: u32 = 8;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Place {
    image: usize,
    event: u32,
}

impl Place {
    fn end_of(image: usize) -> Self {
        Self { image, event: END }
    }
}

struct BaseReplay {
    process: Process,
    place: Place,
    orders: u32,
    has_run_mutants: bool,
}

/// It belongs to the thread that made it, with which its processes die.
pub struct Executor {
    base_replay: Option<BaseReplay>,
    memory: BaseMemory,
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
        let memory =
            BaseMemory::new().map_err(error::system("share memory with the base replay"))?;
        settings.output = settings.output.min(OUTPUT_BYTES as u32);
        Ok(Self {
            base_replay: None,
            probes: Probes::attach(settings.plan.clone(), &memory.board),
            memory,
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

    pub fn set_probing(&mut self, probing: &Probing) {
        self.probes.set_probing(&self.memory.board, probing);
    }

    /// Ends the base replay, so that the next one starts from the beginning.
    pub fn restart(&mut self) {
        self.base_replay = None;
    }

    /// Moves the base replay to a message, or to the recording's end if there is no such message,
    /// and returns what it met on the way. Going back starts a new base replay.
    pub fn advance_to(&mut self, message: u64, watch: &Watch) -> Result<Observed> {
        let end = Place::end_of(self.script.images.len() - 1);
        let place = self.place_of(message).unwrap_or(end);
        self.probes.prepare(&self.memory.board, watch);
        let ahead = self
            .base_replay
            .as_ref()
            .filter(|base_replay| base_replay.place <= place);
        for image in ahead.map_or(0, |base_replay| base_replay.place.image)..place.image {
            self.go_to(Place::end_of(image))?;
        }
        self.go_to(place)?;
        Ok(self.probes.base_replay(&self.memory.board))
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
            let is_ours = rest[..count]
                .iter()
                .all(|it| it.process == self.script.process());
            let place = self.place_of(first.branch).filter(|_| is_ours);
            let place = place.ok_or_else(|| misfit("it belongs to another recording"))?;
            self.probes.prepare(&self.memory.board, watch);
            self.go_to(place)?;
            self.run_here(place, &rest[..count], &mut outcomes)?;
        }
        Ok(outcomes)
    }

    fn place_of(&self, message: u64) -> Option<Place> {
        let (image, event) = match message {
            0 => (
                self.script.images.len() - 1,
                self.script.images.last()?.first_call?,
            ),
            _ => self
                .script
                .message(message)
                .map(|it| (it.image, it.event))?,
        };
        Some(Place { image, event })
    }

    fn start(&self, image: usize) -> Result<BaseReplay> {
        let (shared, control_block) = (&self.memory.shared, &self.memory.control_block);
        shared
            .free(0)
            .map_err(error::system("share memory with the base replay"))?;
        control_block.ordered.store(0, SeqCst);
        let (place, image) = (Place { image, event: 0 }, &self.script.images[image]);
        let setup = env_protocol::BaseReplay {
            reset: self.reset as u64,
            memory: self.settings.memory,
            ..image.setup(&self.memory)
        };
        Ok(BaseReplay {
            process: Process::start(&image.start, shared, self.gdb.as_deref(), Some(setup))?,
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
            Some(here) if here.image == place.image && here < place => {}
            _ => {
                self.restart();
                self.base_replay = Some(self.start(place.image)?);
            }
        }
        let is_suspect = self
            .base_replay
            .as_ref()
            .is_some_and(|base_replay| base_replay.has_run_mutants);
        let state = self.order(place, 0, 0)?;
        let event = self.memory.shared.channel(0).matched.load(SeqCst);
        let replayed = match state {
            State::Running => return Ok(()),
            State::Finished if place.event == END => return Ok(()),
            State::Abandoned => return Err(Error::interrupted()),
            // A mutant's stray write may have damaged the snapshot.
            _ if is_suspect => return self.try_to_go_to(place),
            State::Killed => KILLED.to_owned(),
            State::Finished => "ended".to_owned(),
            State::Diverged(how) => how,
            State::Broken(how) => return Err(error::system("replay")(how)),
        };
        let image = &self.script.images[place.image];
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
            &self.memory.control_block,
            &self.script,
            place.image,
            patches,
            room,
        );
        if count == 0 {
            return Err(misfit("it is too large"));
        }
        let depth = match patches[0].branch {
            0 => UNLIMITED,
            branch => {
                let depth_before = self.script.message(branch).map_or(0, |it| it.depth_before);
                self.settings.depth.saturating_add(depth_before)
            }
        };
        let state = self.order(place, count as u32, depth)?;
        let (control_block, board) = (&self.memory.control_block, &self.memory.board);
        let finished = count.min(control_block.finished.load(SeqCst) as usize);
        for (mutant, report) in control_block.reports[..finished].iter().enumerate() {
            let report = report.get();
            let output = control_block::output(control_block, mutant, report.output, room);
            let observed = self.probes.observe(board, report.entries);
            let guesses = control_block::guesses(control_block, mutant, report.guesses, count);
            outcomes.push(Outcome::new(&report, output, observed, &guesses));
        }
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
            target: place.event,
            count,
            depth,
            output: self.settings.output,
            labelled: self.labelled.into(),
            timeout: self
                .settings
                .timeout
                .as_nanos()
                .try_into()
                .unwrap_or(u64::MAX),
        };
        let (shared, control_block) = (&self.memory.shared, &self.memory.control_block);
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
                0 => self.script.images[place.image]
                    .time_before(shared.channel(0).matched.load(SeqCst)),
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
