//! Finding out what a finding can do without, by running it without that.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use env::execute::{self, Script, Settings, View};
use env::fault::Report;
use env::probes::Plan;
use env::recording::Recording;
use env::sources::Dealings;
use patch::{Direction, Flow, Kind, MAX_DATA, Patch};
use store::Finding;

use crate::Result;
use crate::finding::{Kept, Reproducer, recurrence};
use crate::numbering::{Numbering, is_of_launch};
use crate::renewal::origin_of;
use crate::replayer::{Replayer, unwatched};
use crate::stage::Stage;
use crate::surveyed::Surveyed;
use crate::target::WHOLE;

/// For shrinking the patch, and again for leaving recorded data out.
const TIME: Duration = Duration::from_secs(15);
/// Loaders, sanitizers and other processes read these, and no mutant shows that.
const ALWAYS_KEPT: [&str; 6] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "ASAN_OPTIONS",
    "UBSAN_OPTIONS",
    "LSAN_OPTIONS",
];

pub struct Needs {
    pub recording: Surveyed,
    /// It also empties what is not needed.
    pub patch: Patch,
    /// With only the variables that are needed.
    pub dealings: Dealings,
    pub doubt: Option<String>,
}

struct Trials<'a> {
    reproducer: &'a Reproducer,
    first: Report,
    patch: Patch,
    deadline: Instant,
}

fn name_of(variable: &OsString) -> &[u8] {
    variable
        .as_bytes()
        .split(|byte| *byte == b'=')
        .next()
        .unwrap_or_default()
}

fn is_always_kept(variable: &OsString) -> bool {
    ALWAYS_KEPT
        .iter()
        .any(|name| name.as_bytes() == name_of(variable))
}

fn dealings(recording: &Surveyed, patch: &Patch) -> Result<Dealings> {
    let script = recording.outline(patch.process)?;
    let image = script
        .message(patch.branch)
        .map_or(usize::MAX, |it| it.image);
    Dealings::of(
        &recording.recording,
        &recording.survey,
        patch.process,
        image,
    )
}

impl Needs {
    /// A recording that has to be adapted goes to `scratch`.
    pub fn find(
        dir: &Path,
        scratch: &Path,
        finding: &Finding,
        kept: Kept,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let patch = kept.patch.clone();
        let tried = Numbering::of(scratch, Recording::open(dir)?, stop)
            .and_then(|it| Stage::new(dir, it, &kept.conditions, Plan::for_faults, stop))
            .and_then(|stage| Self::by_trial(&Reproducer::new(stage, finding.clone(), kept)?));
        let why = match tried {
            Ok(Some(needs)) => return Ok(needs),
            Ok(None) => "it does not recur on the present build".to_owned(),
            Err(error) if error.is_interrupted() => return Err(error),
            Err(error) => error.to_string().lines().take(1).collect(),
        };
        let own = Recording::open(dir)?;
        let origin = origin_of(finding).filter(|name| *name != own.name());
        let recording = origin.map_or(Ok(own), |name| Recording::open_earlier(dir, &name))?;
        let recording = Surveyed::new(recording, None)?;
        let messages = recording.messages(patch.process)?;
        patch.check(&messages).map_err(crate::Error::bad_input)?;
        let mut dealings = dealings(&recording, &patch)?;
        // A program that asks for a variable holds its name.
        let program = std::fs::read(&dealings.invocation.program).unwrap_or_default();
        dealings.invocation.environment.retain(|variable| {
            let mut strings = program.split(|byte| *byte == 0);
            is_always_kept(variable) || strings.any(|string| string == name_of(variable))
        });
        Ok(Self {
            patch: patch.with_steady_files(&messages),
            recording,
            dealings,
            doubt: Some(format!(
                "what the finding needs could not be tried out, so all its process's inputs are \
                 included: {why}"
            )),
        })
    }

    fn by_trial(reproducer: &Reproducer) -> Result<Option<Self>> {
        let reports = reproducer.run(&reproducer.patch)?;
        let Some(first) = recurrence(&reproducer.finding, &reports) else {
            return Ok(None);
        };
        let (shrunk, _) = reproducer.shrink(&first, TIME, &|_| {})?;
        let recording = reproducer.stage.present().clone();
        let mut trials = Trials {
            reproducer,
            first,
            patch: reproducer.patch.clone(),
            deadline: Instant::now() + TIME,
        };
        trials.adopt(shrunk)?;
        let mut dealings = dealings(&recording, &trials.patch)?;
        // From the program's start, any input may be taken away.
        let mut from_start = trials.patch.clone();
        from_start.branch = WHOLE;
        trials.adopt(from_start)?;
        let all = std::mem::take(&mut dealings.invocation.environment);
        let candidates = Vec::from_iter(all.iter().filter(|it| !is_always_kept(it)).cloned());
        let mut hidden = Vec::new();
        trials.hide(&candidates, &mut hidden)?;
        let needed = all.into_iter().filter(|it| !hidden.contains(it));
        dealings.invocation.environment = needed.collect();
        if trials.patch.branch == WHOLE {
            trials.empty_inputs()?;
        }
        let doubt = "the time ran out before all that the finding can do without was left out";
        Ok(Some(Self {
            doubt: (Instant::now() > trials.deadline).then(|| doubt.into()),
            patch: trials.patch,
            recording,
            dealings,
        }))
    }
}

impl Trials<'_> {
    fn shows(&self, script: &Arc<Script>, patch: &Patch) -> Result<bool> {
        if Instant::now() > self.deadline {
            return Ok(false);
        }
        let stage = &self.reproducer.stage;
        let settings = Settings {
            timeout: self.reproducer.timeout,
            depth: execute::UNLIMITED,
            ..stage.settings.clone()
        };
        match execute::once(script, &settings, patch, &unwatched(), View::default()) {
            Err(error) if error.is::<env::Unfaithful>() || error.is_bad_input() => Ok(false),
            outcome => outcome.map(|outcome| {
                let reports = Replayer::new(stage).reports(&outcome);
                outcome.wrong_guess.is_none() && self.reproducer.is_kept(&self.first, &reports)
            }),
        }
    }

    /// Goes on with a patch if it still shows the finding.
    fn adopt(&mut self, patch: Patch) -> Result<bool> {
        let script = self.reproducer.stage.load(patch.process)?;
        let shows = patch == self.patch || self.shows(&script, &patch)?;
        if shows {
            self.patch = patch;
        }
        Ok(shows)
    }

    /// Adds to `hidden` those variables that it can do without too.
    fn hide(&self, variables: &[OsString], hidden: &mut Vec<OsString>) -> Result<()> {
        let (all, present) = (
            [hidden, variables].concat(),
            self.reproducer.stage.present(),
        );
        let script = (present.scripts).without(&present.recording, self.patch.process, &all)?;
        if self.shows(&Arc::new(script), &self.patch)? {
            *hidden = all;
        } else if variables.len() > 1 {
            let (first, second) = variables.split_at(variables.len() / 2);
            self.hide(first, hidden)?;
            self.hide(second, hidden)?;
        }
        Ok(())
    }

    fn give(&mut self, flow: &Flow, bytes: &[u8]) -> Result<bool> {
        let mut patch = self.patch.clone();
        flow.set_bytes(&mut patch, &self.reproducer.messages, bytes);
        self.adopt(patch)
    }

    fn empty_inputs(&mut self) -> Result<()> {
        let (messages, stage) = (&self.reproducer.messages, &self.reproducer.stage);
        let (script, mut needed) = (stage.load(self.patch.process)?, Vec::new());
        for flow in messages.flows().into_iter().rev() {
            let is_input = flow.messages(messages).all(|message| {
                let own = script.message(message.number);
                message.direction == Direction::In
                    && message.kind != Kind::Other
                    && !is_of_launch(message)
                    && own.is_some_and(|it| !it.library && !it.internal)
            });
            if is_input && stage.survey.owner(&flow.source).is_none() && !self.give(&flow, b"")? {
                needed.push(flow);
            }
        }
        needed.iter().try_for_each(|flow| self.shorten(flow))
    }

    /// Finds the least length at which a patch that `cut` makes still shows the finding.
    fn cut(&mut self, mut enough: usize, cut: impl Fn(&Patch, usize) -> Patch) -> Result<()> {
        let mut too_few = 0;
        while too_few + 1 < enough {
            let middle = too_few.midpoint(enough);
            match self.adopt(cut(&self.patch, middle))? {
                true => enough = middle,
                false => too_few = middle,
            }
        }
        Ok(())
    }

    /// Drops whole messages, joins the rest of a pipe if it can, and then cuts off the end.
    fn shorten(&mut self, flow: &Flow) -> Result<()> {
        let messages = &self.reproducer.messages;
        let (own, mut last) = (Vec::from_iter(flow.messages(messages)), None);
        for message in own.iter().rev().filter(|_| !flow.is_file) {
            if !self.adopt(self.patch.cut(message, messages, 0))? {
                last.get_or_insert(message);
            }
        }
        if flow.size(&self.patch, messages) > MAX_DATA as u64 {
            return Ok(());
        }
        let bytes = flow.bytes(&self.patch, messages);
        if (flow.is_file || own[0].kind == Kind::Pipe) && self.give(flow, &bytes)? {
            return self.cut(bytes.len(), |patch, length| {
                let mut patch = patch.clone();
                flow.set_bytes(&mut patch, messages, &bytes[..length]);
                patch
            });
        }
        last.map_or(Ok(()), |message| {
            self.cut(bytes.len(), |patch, length| {
                patch.cut(message, messages, length)
            })
        })
    }
}
