//! A recording, made ready for mutants to run on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use base::text::count;
use campaign::Update;
use env::adapt::{RECORD_AGAIN, Shortfall};
use env::execute::{Message, Script, Settings};
use env::probes::{self, Plan};
use env::recording::Recording;
use env::sources::Survey;
use patch::{Direction, Messages, Tokens};
use store::{Build, Finding};

use crate::choice::{Chooser, messages_of};
use crate::finding::Kept;
use crate::numbering::Numbering;
use crate::renewal::origin_of;
use crate::search::{Material, Process};
use crate::stored::code_of;
use crate::surveyed::Surveyed;
use crate::{Choice, Conditions, Error, Result};

pub const SOURCES_HELP: &str = "`trapline env show DIR --all` lists the sources";

/// [`Plan::new`] or [`Plan::for_faults`].
pub type Planner = fn(&Recording, &probes::Options) -> env::Result<Plan>;

/// The scripts that were used last are kept, up to this number. Each takes megabytes.
const SCRIPTS_KEPT: usize = 16;

#[derive(Clone)]
pub struct Stage {
    pub dir: PathBuf,
    /// As the present build runs it.
    pub recording: Arc<Recording>,
    pub survey: Arc<Survey>,
    pub numbering: Arc<Numbering>,
    /// Tells the present build from the one that the campaign began with, if it is another.
    pub code: Option<String>,
    pub settings: Settings,
    pub heap_guard: bool,
    /// The one that was used last comes last.
    scripts: Arc<Mutex<Vec<Arc<Script>>>>,
}

fn settings(
    recording: &Recording,
    conditions: &Conditions,
    plan: Planner,
    stop: &Arc<AtomicBool>,
) -> Result<Settings> {
    let options = probes::Options {
        libraries: conditions.libraries.clone(),
        heap_guard: conditions.heap_guard,
        wanted: conditions.wanted()?,
    };
    Ok(Settings {
        depth: conditions.depth,
        timeout: conditions.timeout(),
        stop: stop.clone(),
        ..Settings::new(Arc::new(plan(recording, &options)?))
    })
}

impl Stage {
    pub fn open(
        dir: &Path,
        conditions: &Conditions,
        plan: Planner,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let numbering = Numbering::of(dir, Recording::open(dir)?, stop)?;
        Self::new(dir, numbering, conditions, plan, stop)
    }

    pub fn new(
        dir: &Path,
        numbering: Numbering,
        conditions: &Conditions,
        plan: Planner,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let Surveyed {
            recording, survey, ..
        } = numbering.present().clone();
        Ok(Self {
            dir: dir.to_owned(),
            settings: settings(&recording, conditions, plan, stop)?,
            code: code_of(dir, &recording),
            recording,
            survey,
            numbering: Arc::new(numbering),
            heap_guard: conditions.heap_guard,
            scripts: Arc::default(),
        })
    }

    /// The same recording and scripts, under other conditions.
    pub fn under(&self, conditions: &Conditions, plan: Planner) -> Result<Self> {
        Ok(Self {
            settings: settings(&self.recording, conditions, plan, &self.settings.stop)?,
            heap_guard: conditions.heap_guard,
            ..self.clone()
        })
    }

    /// The stage for a finding, which may be from before the campaign's recording. It runs in the new
    /// recording if that is of the same command or another program, and otherwise in its own.
    pub fn for_finding(self, finding: &Finding, kept: &Kept) -> Result<Self> {
        let own = self.numbering.stored();
        let Some(name) = origin_of(finding).filter(|name| *name != own.recording.name()) else {
            return Ok(self);
        };
        let open = || Recording::open_earlier(&self.dir, &name);
        let earlier = Surveyed::new(open()?, None)?;
        let [then, now] = [&earlier, own].map(|it| &it.recording.processes()[0].command);
        let numbering = Numbering::new(&earlier, self.present());
        let fits = (numbering.carried(&kept.patch)?).is_some_and(|it| it.unread.is_none());
        if !fits || then != now && then.first() == now.first() {
            let stop = &self.settings.stop;
            let stage = Numbering::of(&self.dir, open()?, stop)
                .and_then(|it| Self::new(&self.dir, it, &kept.conditions, Plan::for_faults, stop));
            if let Some(stage) = stage
                .ok()
                .filter(|it| it.obstacle(kept.patch.process).is_none())
            {
                return Ok(stage);
            }
        }
        let numbering = Arc::new(numbering);
        Ok(Self { numbering, ..self })
    }

    pub fn present(&self) -> &Surveyed {
        self.numbering.present()
    }

    pub fn recording_is(&self, other: &Self) -> bool {
        self.present().is(other.present())
    }

    pub fn build(&self, conditions: &Conditions) -> Build {
        conditions.build(&self.command(), self.code.as_deref())
    }

    fn shortfalls(&self) -> &[Shortfall] {
        self.recording.adaptation().map_or(&[], |it| &it.shortfalls)
    }

    /// Why a process cannot run on the present build as it would in the real world.
    pub fn obstacle(&self, process: u32) -> Option<Error> {
        let parent = |number: &u32| {
            self.numbering
                .stored()
                .recording
                .process(*number)
                .ok()?
                .parent
        };
        let lineage = Vec::from_iter(std::iter::successors(Some(process), parent));
        // A parent that fails later has still started its child.
        let is_started = self.recording.process(process).is_ok();
        let concerned = if is_started { &lineage[..1] } else { &lineage };
        let mut fatal = self.shortfalls().iter().filter(|it| it.is_fatal);
        let found = fatal.find(|it| concerned.contains(&it.process))?;
        Some(Error::failed(&found.text).help(RECORD_AGAIN))
    }

    pub fn require_no_obstacle(&self) -> Result<()> {
        let mut all = self.shortfalls().iter();
        all.find_map(|it| self.obstacle(it.process))
            .map_or(Ok(()), Err)
    }

    /// Says what has changed since the recording, and what the present build does without.
    pub fn announce(&self, tell: &mut dyn FnMut(Update<'_>)) {
        if let Some(adaptation) = self.recording.adaptation() {
            tell(Update::Note(&adaptation.summary()));
            adaptation
                .warnings()
                .for_each(|text| tell(Update::Warning(&text)));
        }
    }

    pub fn command(&self) -> String {
        self.recording.processes()[0].command.join(" ")
    }

    fn check_stop(&self) -> Result<()> {
        match self.settings.stop.load(Ordering::Relaxed) {
            true => Err(Error::interrupted()),
            false => Ok(()),
        }
    }

    pub fn load(&self, process: u32) -> Result<Arc<Script>> {
        let mut scripts = self.scripts.lock().unwrap_or_else(PoisonError::into_inner);
        let script = match scripts.iter().position(|it| it.process() == process) {
            Some(index) => scripts.remove(index),
            None => {
                self.check_stop()?;
                Arc::new(self.present().scripts.script(&self.recording, process)?)
            }
        };
        if scripts.len() == SCRIPTS_KEPT {
            scripts.remove(0);
        }
        scripts.push(script.clone());
        Ok(script)
    }

    /// Finds the processes that have chosen messages, and gathers what their mutants are made of.
    pub fn choose(
        &self,
        choice: &Choice,
        dictionary: &Tokens,
        warnings: &mut Vec<String>,
        notes: &mut Vec<String>,
    ) -> Result<Material> {
        let numbers = match &choice.processes[..] {
            [] => Vec::from_iter(self.recording.processes().iter().map(|it| it.number)),
            numbers => numbers.to_vec(),
        };
        let survey = &self.survey;
        let mut chooser = Chooser::new(choice, survey);
        let (mut processes, mut programs) = (BTreeMap::new(), Vec::new());
        let (mut followed, mut unreached) = (None, None);
        for &number in &numbers {
            self.check_stop()?;
            if self.obstacle(number).is_some() {
                continue;
            }
            // A script takes megabytes, so those of a tree wait until the search gets to them.
            let script = match numbers.len() {
                1 => self.load(number),
                _ => self.present().outline(number).map(Arc::new),
            };
            let script = match script {
                Err(error) if error.is::<env::Unfuzzable>() && numbers.len() > 1 => {
                    warnings.push(error.to_string());
                    continue;
                }
                script => script?,
            };
            let is_storable = self.numbering.storable(number)?;
            let chooses = |it: &Message| is_storable(it.number) && chooser.chooses(it);
            let messages = messages_of(&script, survey, chooses);
            if !messages.all().iter().any(|message| message.chosen) {
                continue;
            }
            followed = followed.or(script.followed.map(|child| (number, child)));
            unreached = unreached.or_else(|| unreached_child(&script, &messages));
            let files = self.covered_files(number);
            let vocabulary = programs.iter().position(|it| *it == files);
            let vocabulary = vocabulary.unwrap_or_else(|| {
                programs.push(files);
                programs.len() - 1
            });
            let process = Process {
                messages,
                vocabulary,
            };
            processes.insert(number, process);
        }
        let mut messages = processes.values().flat_map(|it| it.messages.all());
        let has_input = messages.any(|it| it.direction == Direction::In && it.can_differ());
        if !has_input {
            self.require_no_obstacle()?;
        }
        let [only, ignore] = chooser.unused();
        if let Some(word) = only.first() {
            return Err(Error::bad_input(format!(
                "--only {word} names no source that can be fuzzed"
            ))
            .help(SOURCES_HELP));
        }
        self.check_start(has_input || !choice.only.is_empty(), warnings)?;
        if processes.is_empty() {
            return Err(Error::bad_input(format!(
                "there is no message to fuzz: the program read no input, or every source is ignored \
                 or left alone by default; it {}",
                self.first_ending()
            )).help(format!("{SOURCES_HELP}, and --only NAME chooses one")));
        }
        if !has_input && choice.only.is_empty() {
            warnings.push(format!(
                "the program read no input that is fuzzed, so mutants can only make its calls fail; \
                 it {}\n  help: {SOURCES_HELP}, and --only NAME chooses one",
                self.first_ending()
            ));
        }
        warnings.extend(
            ignore
                .iter()
                .map(|it| format!("--ignore {it} names no source")),
        );
        warnings.extend(unreached);
        notes.extend(followed.map(|(parent, child)| {
            format!("mutants of process {parent} go on as its child, process {child}")
        }));
        if !chooser.left_alone.is_empty() {
            let sources = count(chooser.left_alone.len() as u64, "source", "sources");
            notes.push(format!(
                "leaving {sources} alone, such as libraries; `trapline env show DIR --all` lists them"
            ));
        }
        let vocabulary = |files: Vec<_>| tokens_of(&files, dictionary.clone(), warnings);
        Ok(Material {
            changing_files: choice.changing_files,
            processes,
            vocabularies: programs.into_iter().map(vocabulary).collect(),
        })
    }

    /// Tells of programs that could not be started, and refuses if that leaves nothing to do.
    fn check_start(&self, has_work: bool, warnings: &mut Vec<String>) -> Result<()> {
        // A shell passes on the status of its child, which alone knows the cause.
        let mut processes = self.recording.processes().iter().rev();
        let Some(why) = processes.find_map(|it| self.survey.false_start(it)) else {
            return Ok(());
        };
        if !has_work {
            return Err(Error::bad_input(format!(
                "the recorded program never started, and read no input: {why}"
            ))
            .help("make the command work without trapline, and record it again in a new folder"));
        }
        warnings.push(format!(
            "a program of the recording seems never to have started: {why}"
        ));
        Ok(())
    }

    /// Completes "it ...".
    fn first_ending(&self) -> String {
        let first = &self.recording.processes()[0];
        match self.survey.complaint(first.number) {
            Some(line) => format!("{} after printing: {line}", first.ending),
            None => first.ending.to_string(),
        }
    }

    fn covered_files(&self, process: u32) -> Vec<(PathBuf, u64)> {
        let files = self.settings.plan.files(process);
        files.map(|(path, shift)| (path.into(), shift)).collect()
    }
}

/// A warning, if a child may use chosen input that its parent read, where no mutant gets to.
fn unreached_child(script: &Script, messages: &Messages) -> Option<String> {
    let inputs = (messages.all().iter()).filter(|it| it.chosen && it.direction == Direction::In);
    let mut children = script.unreached.iter();
    let (child, _) = children.find(|it| inputs.clone().any(|read| it.1.contains(&read.number)))?;
    Some(format!(
        "a change to what process {} reads before it forks does not reach its child, process \
         {child}, so bugs that it causes there are missed\n  \
         help: record the program with its option to stay in the foreground or in one process",
        script.process()
    ))
}

fn tokens_of(files: &[(PathBuf, u64)], mut tokens: Tokens, warnings: &mut Vec<String>) -> Tokens {
    for (path, shift) in files {
        let added = match std::fs::read(path) {
            Ok(bytes) => tokens
                .add_binary(&bytes, *shift)
                .map_err(|it| it.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Err(why) = added {
            warnings.push(format!("{} gives no tokens: {why}", path.display()));
        }
    }
    tokens
}
