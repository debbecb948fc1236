//! A simulated program, which reads each of its messages whole, and the search's set-up for it.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use engine::Engine;
use env::fault::{Kind, Report};
use env::probes::{Comparison, Probing, Watch};
use patch::{Direction, Message, Messages, Patch, Tokens};

use crate::search::{Material, PatchSearch, Process, Rules, Shared, Worker};
use crate::target::{End, Fault, Run, Target};
use crate::{Error, Result};

pub const TIMEOUT: Duration = Duration::from_millis(50);
const RECORDED: &[u8] = b"recorded";

/// What a program sees of one run, and what it makes of it.
pub struct Execution {
    pub inputs: Vec<Vec<u8>>,
    pub branch: u64,
    pub changed: bool,
    pub fresh: bool,
    /// Counts all runs.
    pub number: usize,
    pub timeout: Duration,
    pub blocks: Vec<u64>,
    pub output: Vec<u8>,
    pub end: End,
    fault: Option<Fault>,
}

impl Execution {
    pub fn misuse_heap(&mut self, key: u64) {
        self.fail(Kind::Crash, key);
        self.fault = self.fault.map(|it| Fault {
            is_misuse: true,
            ..it
        });
    }

    pub fn fail(&mut self, kind: Kind, key: u64) {
        self.fault = Some(Fault {
            kind,
            key,
            is_misuse: false,
        });
        self.end = match kind {
            Kind::Hang => End::Timeout,
            _ => End::Crash,
        };
    }
}

#[derive(Default)]
pub struct Log {
    /// Of each run.
    pub branches: Vec<u64>,
    seen: HashSet<u64>,
}

pub struct Ended {
    pub search: PatchSearch,
    pub log: Log,
}

impl Ended {
    pub fn titles(&self) -> Vec<&str> {
        let confirmed = self.search.suspects.confirmed.iter();
        confirmed.map(|it| &*it.report.title).collect()
    }
}

pub struct Rig {
    messages: u64,
    rules: Rules,
    jobs: u32,
    until_found: bool,
    passes: u64,
    reaches: u64,
    /// The last message at which a run that asks for signal works.
    reruns_reach: u64,
}

impl Rig {
    pub fn new(messages: u64, executions: u64) -> Self {
        Self {
            messages,
            rules: Rules {
                seed: 1,
                depth: env::execute::UNLIMITED,
                timeout: TIMEOUT,
                blackbox: false,
                max_executions: Some(executions),
                needs_verdict: false,
            },
            jobs: 1,
            until_found: false,
            passes: u64::MAX,
            reaches: u64::MAX,
            reruns_reach: u64::MAX,
        }
    }

    pub fn blackbox(mut self) -> Self {
        self.rules.blackbox = true;
        self
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.rules.seed = seed;
        self
    }

    pub fn jobs(self, jobs: u32) -> Self {
        Self { jobs, ..self }
    }

    pub fn until_found(mut self) -> Self {
        self.until_found = true;
        self
    }

    pub fn passes(self, passes: u64) -> Self {
        Self { passes, ..self }
    }

    pub fn diverging_at(mut self, message: u64) -> Self {
        self.reaches = message - 1;
        self
    }

    pub fn reruns_diverging_at(mut self, message: u64) -> Self {
        self.reruns_reach = message - 1;
        self
    }

    pub fn run(&self, program: &(dyn Fn(&mut Execution) + Sync)) -> Ended {
        let message = |number| Message {
            number,
            source: format!("source {number}").into(),
            kind: patch::Kind::File,
            descriptor: patch::Descriptor::File,
            direction: Direction::In,
            call: "read".into(),
            bytes: RECORDED.into(),
            chosen: true,
            start: 0,
        };
        let process = Process {
            messages: Messages::new(1, (1..=self.messages).map(message).collect()),
            vocabulary: 0,
        };
        let material = Material {
            changing_files: false,
            processes: [(1, process)].into(),
            vocabularies: vec![Tokens::default()],
        };
        let shared = Shared {
            material: &material,
            rules: self.rules,
            search: Mutex::new(PatchSearch::new(&material, Engine::new(Default::default()))),
            halt: AtomicBool::new(false),
        };
        let log = Mutex::default();
        let worker = |number| {
            let target = Simulated {
                rig: self,
                shared: &shared,
                program,
                log: &log,
            };
            Worker::new(&shared, target, number)
        };
        worker(0).replay_whole().unwrap();
        std::thread::scope(|scope| {
            for number in 0..self.jobs {
                scope.spawn(move || worker(number).work().unwrap());
            }
        });
        Ended {
            log: log.into_inner().unwrap(),
            search: shared.search.into_inner().unwrap(),
        }
    }
}

struct Simulated<'a> {
    rig: &'a Rig,
    shared: &'a Shared<'a>,
    program: &'a (dyn Fn(&mut Execution) + Sync),
    log: &'a Mutex<Log>,
}

impl Simulated<'_> {
    fn execute(&self, patch: &Patch, timeout: Duration, fresh: bool) -> Execution {
        let bytes = |step: &patch::Step| match step {
            patch::Step::Data(bytes) => bytes.clone(),
            patch::Step::Recorded => RECORDED.into(),
            _ => Vec::new(),
        };
        let input = |number| match patch.steps(number) {
            Some(steps) => steps.iter().flat_map(bytes).collect(),
            None => RECORDED.into(),
        };
        let mut step = Execution {
            inputs: (1..=self.rig.messages).map(input).collect(),
            branch: patch.branch,
            changed: !patch.is_empty(),
            fresh,
            number: self.log.lock().unwrap().branches.len(),
            timeout,
            blocks: vec![1],
            output: Vec::new(),
            end: End::Exit(0),
            fault: None,
        };
        (self.program)(&mut step);
        step
    }
}

fn divergence() -> Error {
    Error::of(base::Kind::Failed, env::Unfaithful("it diverges".into()))
}

impl Target for Simulated<'_> {
    fn restart(&mut self) {}

    fn set_probing(&mut self, _: &Probing) {}

    fn new_comparisons(&mut self) -> Vec<Comparison> {
        Vec::new()
    }

    fn may_fail(&self, _: u32) -> bool {
        true
    }

    fn advance(&mut self, _: u32, message: u64, _: Watch) -> Result<Vec<u64>> {
        if self.shared.search().counters.passes >= self.rig.passes {
            self.shared.halt.store(true, Ordering::Relaxed);
        }
        if message > self.rig.reaches {
            Err(divergence())
        } else {
            Ok(Vec::new())
        }
    }

    fn run(
        &mut self,
        patches: &[Patch],
        watch: Watch,
        _: u32,
        timeout: Duration,
    ) -> Result<Vec<Run>> {
        let is_rerun = matches!(&watch, Watch::These(watched) if !watched.is_empty());
        if is_rerun && patches[0].branch > self.rig.reruns_reach {
            return Err(divergence());
        }
        let run = |patch: &Patch| {
            let mut step = self.execute(patch, timeout, false);
            let mut log = self.log.lock().unwrap();
            log.branches.push(patch.branch);
            step.blocks.retain(|block| match &watch {
                Watch::These(watched) => watched.contains(block),
                _ => log.seen.insert(*block),
            });
            Run {
                end: step.end,
                fault: step.fault,
                reported: Vec::new(),
                output: step.output,
                signal: step.blocks,
                compared: Vec::new(),
                calls: 1,
                differs: step.changed,
            }
        };
        Ok(patches.iter().map(run).collect())
    }

    fn confirm(&mut self, patch: &Patch, _: u64, timeout: Duration) -> Result<Option<Report>> {
        let fault = self.execute(patch, timeout, true).fault;
        if fault.is_some() && self.rig.until_found {
            self.shared.halt.store(true, Ordering::Relaxed);
        }
        Ok(fault.map(|Fault { kind, key, .. }| Report {
            kind,
            title: format!("{} {key}", kind.name()),
            exact_title: format!("{} {key}", kind.name()),
            text: String::new(),
        }))
    }

    fn revive(&mut self, elements: &[u64]) {
        let seen = &mut self.log.lock().unwrap().seen;
        seen.retain(|element| !elements.contains(element));
    }
}
