//! What is run to set a bug off: programs, and the conditions that they need.

use std::time::Duration;

use program::{ParseError, Program};
use serde_json::Value;
use syzlang::Target;
use vm::GuestOptions;

use super::options;

pub(super) const SEPARATOR: &str = "# next program";
/// The most programs that one trial runs, over all its rounds.
const MOST_RUNS: u32 = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Case {
    /// In the order in which they run.
    pub programs: Vec<Program>,
    pub needs: Needs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needs {
    /// The accelerator and the console's log belong to the host, and are ignored here.
    pub guest: GuestOptions,
    /// How often all the programs are run, unless the guest stops first.
    pub rounds: u32,
    /// The programs share a worker, as exploring ones do. Otherwise each starts clean.
    pub one_worker: bool,
    /// How long a report may take to begin after the last program.
    pub wait: Duration,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            guest: GuestOptions::default(),
            rounds: 1,
            one_worker: false,
            wait: Duration::ZERO,
        }
    }
}

impl Needs {
    /// Its lines in a reproducer's header: only what differs from the default.
    pub(super) fn lines(&self) -> Vec<String> {
        let (guest, wait) = (options::changes(&self.guest), self.wait.as_millis());
        let lines = [
            (!guest.is_empty()).then(|| format!("guest: {}", Value::Object(guest))),
            self.one_worker.then(|| "worker: shared".into()),
            (self.rounds > 1).then(|| format!("rounds: {}", self.rounds)),
            (wait > 0).then(|| format!("wait-ms: {wait}")),
        ];
        lines.into_iter().flatten().collect()
    }

    /// What differs from one plain run in a default guest. Each phrase completes "it needs ...".
    pub fn phrases(&self) -> Vec<String> {
        let mut phrases = options::phrases(&self.guest);
        if self.one_worker {
            phrases.push("one process for all its programs".into());
        }
        if self.rounds > 1 {
            phrases.push(format!("up to {} rounds", self.rounds));
        }
        if !self.wait.is_zero() {
            phrases.push(format!("up to {:.1?} for the report", self.wait));
        }
        phrases
    }
}

impl Case {
    /// One run of one program.
    pub fn plain(program: Program, guest: GuestOptions) -> Self {
        let needs = Needs {
            guest,
            ..Needs::default()
        };
        Self {
            programs: vec![program],
            needs,
        }
    }

    /// Reads the programs of a reproducer's file. Errors count lines from the top of `text`.
    pub fn parse(target: &Target, text: &str, needs: Needs) -> Result<Self, ParseError> {
        let lines = Vec::from_iter(text.lines());
        let (mut programs, mut before) = (Vec::new(), 0);
        for part in lines.split(|line| line.trim() == SEPARATOR) {
            let program = Program::parse(target, &part.join("\n"));
            programs.push(program.map_err(|error| ParseError {
                line: error.line + before,
                ..error
            })?);
            before += part.len() + 1;
        }
        Ok(Self { programs, needs })
    }

    /// The programs alone.
    pub fn to_text(&self, target: &Target) -> String {
        let texts = self.programs.iter().map(|program| program.to_text(target));
        Vec::from_iter(texts).join(&format!("{SEPARATOR}\n"))
    }

    pub fn calls(&self) -> usize {
        self.programs.iter().map(|it| it.calls.len()).sum()
    }

    /// The name of a call that the agent cannot make.
    pub fn pseudo_call<'t>(&self, target: &'t Target) -> Option<&'t str> {
        let calls = self.programs.iter().flat_map(|program| &program.calls);
        let mut described = calls.map(|call| &target[call.id]);
        Some(&described.find(|call| crate::calls::is_unknown(call))?.name)
    }

    /// Such as "3 calls", or "5 calls in 2 programs".
    pub fn size(&self) -> String {
        match (self.calls(), self.programs.len()) {
            (1, _) => "1 call".into(),
            (calls, 1) => format!("{calls} calls"),
            (calls, programs) => format!("{calls} calls in {programs} programs"),
        }
    }

    /// The same with `rounds`, or as many as one trial can take.
    pub(crate) fn with_rounds(&self, rounds: u32) -> Self {
        let (mut case, most) = (self.clone(), MOST_RUNS / self.programs.len().max(1) as u32);
        case.needs.rounds = rounds.min(most).max(1);
        case
    }

    /// Tells cases apart, in every release alike.
    pub(super) fn key(&self, target: &Target) -> u64 {
        key_of(format!("{:?}{}", self.needs.lines(), self.to_text(target)).as_bytes())
    }
}

pub(super) fn key_of(bytes: &[u8]) -> u64 {
    let hash = blake3::hash(bytes);
    u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
}
