//! A recording, made ready for mutants to run on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use base::text::count;
use env::execute::{Script, Settings};
use env::probes::{self, Plan};
use env::recording::Recording;
use env::sources::Survey;
use patch::{Direction, Messages, Tokens};

use crate::choice::{Chooser, messages_of};
use crate::search::{Material, Process};
use crate::{Choice, Conditions, Error, Result};

const SOURCES_HELP: &str = "`trapline env show DIR --all` lists the sources";

/// [`Plan::new`] or [`Plan::for_faults`].
pub type Planner = fn(&Recording, &probes::Options) -> env::Result<Plan>;

pub struct Stage {
    pub recording: Recording,
    pub survey: Survey,
    pub settings: Settings,
    pub heap_guard: bool,
    /// By process, for those that are loaded.
    pub scripts: Arc<Mutex<BTreeMap<u32, Arc<Script>>>>,
}

impl Stage {
    pub fn open(
        dir: &Path,
        conditions: &Conditions,
        plan: Planner,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let recording = Recording::open(dir)?;
        let options = probes::Options {
            libraries: conditions.libraries.clone(),
            heap_guard: conditions.heap_guard,
            wanted: conditions.wanted()?,
        };
        let settings = Settings {
            depth: conditions.depth,
            timeout: conditions.timeout(),
            stop: stop.clone(),
            ..Settings::new(Arc::new(plan(&recording, &options)?))
        };
        Ok(Self {
            survey: Survey::new(&recording)?,
            recording,
            settings,
            heap_guard: conditions.heap_guard,
            scripts: Arc::default(),
        })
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
        if let Some(script) = scripts.get(&process) {
            return Ok(script.clone());
        }
        self.check_stop()?;
        let script = Arc::new(Script::new(&self.recording, process)?);
        scripts.insert(process, script.clone());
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
        // A script takes megabytes, so those of a tree wait until the search gets to them.
        let outliner = (numbers.len() > 1).then(|| Script::outliner(&self.recording));
        let mut outliner = outliner.transpose()?;
        let (mut followed, mut unreached) = (None, None);
        for &number in &numbers {
            self.check_stop()?;
            let script = match &mut outliner {
                Some(outline) => outline(number).map(Arc::new),
                None => self.load(number),
            };
            let script = match script {
                Err(error) if error.is::<env::Unfuzzable>() && numbers.len() > 1 => {
                    warnings.push(error.to_string());
                    continue;
                }
                script => script?,
            };
            let messages = messages_of(&script, survey, |message| chooser.chooses(message));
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
        let [only, ignore] = chooser.unused();
        if let Some(word) = only.first() {
            return Err(Error::bad_input(format!(
                "--only {word} names no source that can be fuzzed"
            ))
            .help(SOURCES_HELP));
        }
        let mut messages = processes.values().flat_map(|it| it.messages.all());
        let has_input = messages.any(|it| it.direction == Direction::In && it.can_differ());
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
