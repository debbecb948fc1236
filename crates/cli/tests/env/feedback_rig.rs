//! Runs chosen mutants of `programs/misbehave.c`, with no search.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use env::execute::{Executor, Outcome, Script, Settings, Snapshot};
use env::fault::{Fault, Report};
use env::probes::{Options, Plan, Watch};
use env::recording::Recording;
use patch::{Edit, Patch, Step};

use crate::harness::{Scene, run};

/// Builds `programs/NAME.c`, bugs and all, and so without warnings.
pub fn build(scene: &Scene, compiler: &str, name: &str, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/env/programs/{name}.c"));
    let (program, mut command) = (scene.path(name), scene.command(compiler));
    command.env("AFL_DONT_OPTIMIZE", "1");
    command.args(["-O0", "-g", "-w", "-fomit-frame-pointer", "-o"]);
    run(command.args([&program, &source]).args(flags)).code(0);
    program.canonicalize().unwrap()
}

pub struct Rig {
    pub executor: Executor,
    pub plan: Arc<Plan>,
    pub program: PathBuf,
    pub scene: Scene,
    script: Arc<Script>,
    settings: Settings,
}

impl Rig {
    pub fn new(compiler: &str, flags: &[&str]) -> Self {
        Self::with(compiler, flags, Snapshot::Restore, false)
    }

    pub fn with(compiler: &str, flags: &[&str], snapshot: Snapshot, heap_guard: bool) -> Self {
        let scene = Scene::new();
        let program = build(&scene, compiler, "misbehave", flags);
        scene.record(&[program.to_str().unwrap()]).code(0).checked();
        let recording = Recording::open(&scene.campaign).unwrap();
        let options = Options {
            heap_guard,
            ..Options::default()
        };
        let plan = Arc::new(Plan::new(&recording, &options).unwrap());
        let script = Arc::new(Script::new(&recording, 1).unwrap());
        let settings = Settings {
            snapshot,
            ..Settings::new(plan.clone())
        };
        Self {
            executor: Executor::new(script.clone(), settings.clone()).unwrap(),
            plan,
            program,
            scene,
            script,
            settings,
        }
    }

    pub fn another_executor(&self) -> Executor {
        let settings = Settings {
            plan: self.plan.clone(),
            ..self.settings.clone()
        };
        Executor::new(self.script.clone(), settings).unwrap()
    }

    /// Runs the mutant that reads `input`.
    pub fn run(&mut self, input: &str, watch: &Watch) -> Outcome {
        let mut messages = self.script.messages().iter();
        let message = messages.find(|it| &*it.source == "stdin").unwrap().number;
        let patch = Patch {
            edits: vec![Edit {
                message,
                steps: vec![Step::Data(input.into())],
            }],
            ..Patch::new(1, message)
        };
        // Only the input that loops for ever should meet its timeout.
        let milliseconds = if input.starts_with('l') { 30 } else { 30_000 };
        (self.executor).set_timeout(Duration::from_millis(milliseconds));
        self.executor.run(&[patch], watch).unwrap().remove(0)
    }

    pub fn signal(&mut self, input: &str, watch: &Watch) -> Vec<u64> {
        self.run(input, watch).observed.signal
    }

    #[track_caller]
    pub fn fault(&mut self, input: &str) -> Fault {
        let outcome = self.run(input, &Watch::New);
        let ending = outcome.ending;
        let found = outcome.observed.fault;
        found.unwrap_or_else(|| panic!("{input} ended with {ending:?}, and no fault"))
    }

    #[track_caller]
    pub fn report(&mut self, input: &str) -> Report {
        let fault = self.fault(input);
        self.plan.explain(&fault)
    }
}
