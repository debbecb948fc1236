//! Fuzzes a scene's recording, and reads its campaign.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Outcome, Scene, run};

/// A search is given up after this many runs of so many mutants each.
pub const ROUNDS: u32 = 60;
const ROUND: &str = "4000";

pub struct Found {
    pub id: String,
    pub json: Value,
}

impl Found {
    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }

    fn folder(&self) -> &Path {
        Path::new(self.json["path"].as_str().unwrap())
    }

    /// Makes its patch deliver this in the place of the message at which it branches.
    pub fn set_data(&self, data: &str) {
        let text = self.file("patch.txt");
        let mut lines = text.lines();
        let branch = lines.find_map(|it| it.strip_prefix("branch ")).unwrap();
        let head = format!("trapline patch 1\nprocess 1\nbranch {branch}\nmessage {branch}");
        let patch = format!("{head}\n data \"{data}\"\n");
        fs::write(self.folder().join("patch.txt"), patch).unwrap();
    }
}

impl Scene {
    /// Builds and records `programs/planted_NAME.c`, which must succeed.
    pub fn planted(name: &str, args: &[&str], files: &[(&str, &str)]) -> Self {
        let scene = Self::new();
        files
            .iter()
            .for_each(|(name, text)| scene.write(name, text));
        let program = scene.compile(&format!("planted_{name}"), &[]);
        scene.record(&[&[&*program], args].concat()).code(0);
        scene
    }

    pub fn configured() -> Self {
        let settings = include_str!("programs/planted_config.conf");
        Self::planted("config", &["settings"], &[("settings", settings)])
    }

    pub fn fuzz(&self, args: &[&str]) -> Outcome {
        run(&mut self.env("fuzz", args))
    }

    /// `trapline WORDS DIR ARGS`.
    pub fn on_campaign(&self, words: &str, args: &[&str]) -> Outcome {
        let mut command = self.command(&self.trapline);
        run(command
            .args(words.split(' '))
            .arg(&self.campaign)
            .args(args))
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_slice(&self.on_campaign(words, &["--json"]).code(0).bytes).unwrap()
    }

    pub fn figure(&self, pointer: &str) -> u64 {
        let figure = self.json("status").pointer(pointer).and_then(Value::as_u64);
        figure.unwrap_or_default()
    }

    /// Fuzzes for one round, and says whether that met a finding.
    #[track_caller]
    pub fn meets_one(&self, seed: u32, args: &[&str]) -> bool {
        let seed = seed.to_string();
        let flags = ["--max-execs", ROUND, "--fail-on-finding", "--seed", &seed];
        let outcome = self.fuzz(&[&flags, args].concat());
        assert!(matches!(outcome.status.code(), Some(0 | 3)), "{outcome:?}");
        !outcome.status.success()
    }

    /// Fuzzes until there is a finding, which must be the only one.
    #[track_caller]
    pub fn find(&self, kind: &str, function: &str, args: &[&str]) -> Found {
        let is_met = (1..=ROUNDS).any(|seed| self.meets_one(seed, args));
        assert!(is_met, "{}", self.json("status"));
        self.only_finding(kind, function)
    }

    #[track_caller]
    pub fn only_finding(&self, kind: &str, function: &str) -> Found {
        let findings = self.json("findings");
        let [json] = findings.as_array().unwrap().as_slice() else {
            panic!("not just one finding: {findings:#}");
        };
        let title = json["title"].as_str().unwrap();
        assert!(json["kind"] == kind && title.contains(function), "{json}");
        Found {
            id: json["id"].as_str().unwrap().into(),
            json: json.clone(),
        }
    }

    #[track_caller]
    pub fn recurs(&self, found: &Found, times: usize) {
        for _ in 0..times {
            let replayed = self.replay(&[&found.id]);
            replayed.code(0).says("the finding recurred");
        }
    }

    pub fn repro(&self, found: &Found) -> Outcome {
        self.on_campaign("repro", &[&found.id])
    }
}
