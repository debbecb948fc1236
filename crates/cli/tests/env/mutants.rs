//! How mutants end, and that each starts from the very state of the branch.

use std::sync::Arc;
use std::time::Duration;

use env::execute::{self, Ending, Executor, Outcome, Script, Settings, Snapshot, View};
use env::probes::{Options, Plan, Watch};
use env::recording::Recording;
use env::replay::Shown;
use env::sources::Direction;
use patch::{Edit, Patch, Step};

use crate::harness::Scene;

pub const BOTH_WAYS: [Snapshot; 2] = [Snapshot::Restore, Snapshot::Fork];

/// A recorded process, ready to be mutated.
pub struct Subject {
    pub script: Arc<Script>,
    pub settings: Settings,
}

impl Subject {
    pub fn of(scene: &Scene) -> Self {
        Self::of_process(scene, 1)
    }

    pub fn of_process(scene: &Scene, process: u32) -> Self {
        let recording = Recording::open(&scene.campaign).unwrap();
        let plan = Plan::new(&recording, &Options::default()).unwrap();
        Self {
            script: Arc::new(Script::new(&recording, process).unwrap()),
            settings: Settings {
                timeout: Duration::from_secs(20),
                memory: 256 << 20,
                ..Settings::new(Arc::new(plan))
            },
        }
    }

    pub fn recorded(scene: &Scene, name: &str, flags: &[&str], args: &[&str]) -> Self {
        let program = scene.compile(name, flags);
        scene
            .record(&[&[&*program], args].concat())
            .code(0)
            .checked();
        Self::of(scene)
    }

    pub fn executor(&self, snapshot: Snapshot) -> Executor {
        let settings = Settings {
            snapshot,
            ..self.settings.clone()
        };
        Executor::new(self.script.clone(), settings).unwrap()
    }

    /// The number of the first message that starts with these bytes.
    pub fn message(&self, direction: Direction, start: &str) -> u64 {
        let mut messages = self.script.messages().iter();
        let found = messages.find(|message| {
            message.direction == direction
                && self.script.bytes(message).starts_with(start.as_bytes())
        });
        found.unwrap().number
    }

    pub fn replacing(&self, recorded: &str, steps: &[Step]) -> Patch {
        edit(self.message(Direction::In, recorded), steps)
    }

    /// Runs the patches both ways, and requires the same outcomes.
    #[track_caller]
    pub fn run(&self, patches: &[Patch]) -> Vec<Outcome> {
        let [restored, forked] =
            BOTH_WAYS.map(|way| self.executor(way).run(patches, &Watch::All).unwrap());
        assert_eq!(restored.len(), patches.len());
        for ((restored, forked), patch) in restored.iter().zip(forked).zip(patches) {
            assert_eq!(text(restored), text(&forked), "{patch:?}");
            assert_eq!(*restored, forked, "{patch:?}");
        }
        restored
    }
}

pub fn edit(message: u64, steps: &[Step]) -> Patch {
    Patch {
        edits: vec![Edit {
            message,
            steps: steps.to_vec(),
        }],
        ..Patch::new(1, message)
    }
}

pub fn data(text: &str) -> Step {
    Step::Data(text.into())
}

pub fn text(outcome: &Outcome) -> String {
    String::from_utf8_lossy(&outcome.output).into_owned()
}

pub fn obedient(flags: &[&str]) -> (Scene, Subject) {
    let scene = Scene::new();
    let mut subject = Subject::recorded(&scene, "obey", &[flags, &["-lm"]].concat(), &[]);
    subject.settings.depth = 50;
    (scene, subject)
}

pub fn order(subject: &Subject, word: &str) -> Patch {
    subject.replacing("hello", &[data(word)])
}

#[test]
fn what_a_mutant_adds_to_the_heap_is_gone_for_the_next() {
    let (_scene, subject) = obedient(&[]);
    let mut executor = subject.executor(Snapshot::Restore);
    let (exit, fault) = (Ending::Exit(0), Ending::Signal(11));
    for (way, ending) in [
        ("fill", &exit),
        ("fill far", &exit),
        ("fill from below", &exit),
        ("fill and protect", &exit),
        ("fill and unmap", &exit),
        ("fill and map", &exit),
        ("fill and stray", &fault),
    ] {
        let patches = [way, "stray", "fill"].map(|word| order(&subject, word));
        let outcomes = executor.run(&patches, &Watch::New).unwrap();
        let endings = Vec::from_iter(outcomes.iter().map(|it| &it.ending));
        assert_eq!(endings, [ending, &fault, &exit], "{way}");
    }
}

/// Orders that change the program's state, each with the start of the state that follows.
const CHANGES: [(&str, &str); 14] = [
    ("write", "1 2 600 5 10 0 0"),
    ("round", "0 1 300 5 9 2048 0"),
    ("signal", "10 1 300 5 9 0 1"),
    ("replace", "0 1 204 5"),
    ("discard", "0 1 99 5"),
    ("unprotect", "0 1 300 6"),
    ("move", "0 1 301 5"),
    ("grow", "1 1 300"),
    ("regrow", "1 1 300"),
    ("join", "100 1 300"),
    ("thread", "200 1 300"),
    ("fork", "1 1 300"),
    ("sleep", "3 1 300"),
    ("nothing", "0 1 300 5 9 0 0"),
];

const ENDINGS: [(&str, Ending); 13] = [
    ("exit", Ending::Exit(3)),
    ("exit in thread", Ending::Exit(7)),
    ("fault", Ending::Signal(11)),
    ("unmap", Ending::Signal(11)),
    ("protect", Ending::Signal(11)),
    ("stray", Ending::Signal(11)),
    ("abort", Ending::Signal(6)),
    ("calls", Ending::Calls),
    ("messages", Ending::Depth),
    ("wait", Ending::Idle),
    ("unemulated", Ending::Unemulated(101)),
    ("execute", Ending::Executed),
    ("greed", Ending::Memory),
];

/// Runs every order a few times over, so that each also follows the others and itself.
fn obey_all(subject: &Subject) -> Vec<(&'static str, Outcome)> {
    let words = CHANGES
        .iter()
        .map(|it| it.0)
        .chain(ENDINGS.iter().map(|it| it.0));
    let words: Vec<_> = words
        .clone()
        .chain(words.rev().flat_map(|word| [word; 2]))
        .collect();
    let patches: Vec<_> = words.iter().map(|word| order(subject, word)).collect();
    let outcomes = subject.run(&patches);
    let first_line = |outcome| text(outcome).lines().next().unwrap().to_owned();
    assert!(first_line(&outcomes[0]).starts_with("0 1 300 5 9 0 0 "));
    for (word, outcome) in words.iter().zip(&outcomes) {
        assert_eq!(first_line(outcome), first_line(&outcomes[0]), "{word}");
        if let Some((_, state)) = CHANGES.iter().find(|it| it.0 == *word) {
            let text = text(outcome);
            assert_eq!(outcome.ending, Ending::Exit(0), "{word}: {text}");
            assert!(
                text.lines().nth(1).unwrap().starts_with(state),
                "{word}: {text}"
            );
        }
    }
    words.into_iter().zip(outcomes).collect()
}

#[test]
fn restore_and_fork_give_the_same_outcomes() {
    for flags in [&[][..], &["-static"]] {
        for (word, outcome) in obey_all(&obedient(flags).1) {
            if let Some((_, ending)) = ENDINGS.iter().find(|it| it.0 == word) {
                assert_eq!(outcome.ending, *ending, "{word}");
            }
        }
    }
}

#[test]
fn the_shadow_of_address_sanitizer_is_restored() {
    let outcomes = obey_all(&obedient(&["-fsanitize=address"]).1);
    let mut faults = outcomes.iter().filter(|(word, _)| *word == "fault");
    assert!(faults.all(|(_, outcome)| outcome.observed.fault.is_some()));
}

#[test]
fn pages_that_have_been_forgotten_are_learned_again() {
    let (_scene, subject) = obedient(&[]);
    let patches: Vec<_> = (0..900)
        .map(|run| order(&subject, if run % 300 < 3 { "write" } else { "nothing" }))
        .collect();
    let outcomes = subject
        .executor(Snapshot::Restore)
        .run(&patches, &Watch::New)
        .unwrap();
    for (run, outcome) in outcomes.iter().enumerate() {
        assert_eq!(text(outcome), text(&outcomes[run % 300]), "{run}");
        assert!(text(outcome).starts_with("0 1 300 5 9 "), "{run}");
    }
}

#[test]
fn the_limits_are_those_of_the_settings() {
    let (_scene, mut subject) = obedient(&[]);
    (subject.settings.depth, subject.settings.output) = (20, 100);
    let outcomes = subject.run(&["messages", "calls"].map(|word| order(&subject, word)));
    assert_eq!((outcomes[0].messages, outcomes[0].output.len()), (20, 100));
    assert_eq!(outcomes[1].calls, 160);
}

#[test]
fn the_base_replay_outlives_a_hang_and_a_wrecked_runtime() {
    let (_scene, mut subject) = obedient(&[]);
    subject.settings.timeout = Duration::from_millis(200);
    let patches = ["spin", "exit", "wreck code", "exit"].map(|word| order(&subject, word));
    for way in BOTH_WAYS {
        let outcomes = subject.executor(way).run(&patches, &Watch::New).unwrap();
        let endings: Vec<_> = outcomes.iter().map(|outcome| &outcome.ending).collect();
        use Ending::{Exit, OwnFault, Timeout};
        assert!(
            matches!(endings[..], [Timeout, Exit(3), OwnFault(_), Exit(3)]),
            "{endings:?}"
        );
        assert!(outcomes[2].observed.fault.is_none());
    }
}

#[test]
fn a_base_replay_whose_snapshot_was_damaged_is_replaced() {
    let (_scene, subject) = obedient(&[]);
    let mut executor = subject.executor(Snapshot::Restore);
    executor
        .run(&[order(&subject, "wreck snapshot")], &Watch::New)
        .unwrap();
    executor.advance_to(u64::MAX, &Watch::New).unwrap();
}

#[test]
fn a_fresh_process_shows_all_that_it_printed() {
    let (_scene, subject) = obedient(&[]);
    let mut printed = Vec::new();
    let mut show = |shown: Shown| {
        if let Shown::Output { bytes, .. } = shown {
            printed.extend_from_slice(bytes);
        }
        Ok(())
    };
    let view = View {
        show: Some(&mut show),
        gdb: None,
    };
    let patch = order(&subject, "abort");
    let outcome = execute::once(
        &subject.script,
        &subject.settings,
        &patch,
        &Watch::New,
        view,
    )
    .unwrap();
    assert_eq!(outcome.ending, Ending::Signal(6));
    assert!(
        printed.starts_with(b"ready\n0 1 300 "),
        "{}",
        printed.escape_ascii()
    );
}
