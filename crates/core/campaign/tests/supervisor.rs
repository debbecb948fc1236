//! The run loop, with a search that only does what each test tells it to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::{Error, Result};
use engine::{Engine, Input};
use fleet::Delivery;
use store::{Build, Campaign, Finding, Generation, Mode, Occurrence, Reader};
use tempfile::TempDir;
use trapline_campaign::{
    Checkpoint, Due, Fuzzer, Job, Options, Rechecked, Storable, Supervisor, Verdict,
};

#[derive(Clone)]
struct Word;

impl Input for Word {
    fn kinds(&self) -> impl ExactSizeIterator<Item = u32> {
        [0].into_iter()
    }

    fn simplify(&self, _: usize) -> Option<Self> {
        None
    }
}

impl Storable for Word {
    fn text(&self) -> String {
        "word".into()
    }

    fn delivery(&self) -> Option<u64> {
        None
    }
}

/// It has one entry to give, at the last save. A stored finding's title says how its recheck goes.
#[derive(Default)]
struct Fake {
    fails_to_save: bool,
    checkpoints: u32,
}

impl Fuzzer for Fake {
    type Input = Word;

    const MEMORY_INTERVAL: Duration = Duration::MAX;

    fn recheck(&mut self, finding: &Finding, supervisor: &mut Supervisor<'_>) -> Result<Rechecked> {
        match finding.title.as_str() {
            "unclear" => return Ok(Rechecked::Unclear),
            "open" => supervisor.meet(finding),
            _ => {}
        }
        Ok(Rechecked::Settled)
    }

    fn began(&self) -> Option<Instant> {
        Some(Instant::now())
    }

    fn import(&mut self, _: &Delivery) -> usize {
        0
    }

    fn checkpoint(&mut self, due: Due, _: &mut Supervisor<'_>) -> Result<Checkpoint<Word>> {
        self.checkpoints += 1;
        if self.fails_to_save {
            return Err(Error::failed("the disk is full"));
        }
        let mut engine = Engine::new(engine::Config::default());
        if due.is_last {
            engine.adopt(Word);
        }
        Ok(Checkpoint::take(&mut engine, due, None, &[].into()))
    }

    fn doubt(&self, unclear_findings: u64) -> Option<Error> {
        (unclear_findings > 0).then(|| Error::failed("unclear"))
    }
}

#[derive(Default)]
struct Scene {
    fake: Fake,
    stored_titles: &'static [&'static str],
    is_check: bool,
    time: Option<Duration>,
    stop: AtomicBool,
}

impl Scene {
    /// Beside `job`, if there is one, runs another that ends only when it is halted.
    fn run(&mut self, job: Option<Job<'static>>) -> (Result<Verdict>, u64) {
        let dir = TempDir::new().unwrap();
        let mut campaign = Campaign::create_new(dir.path(), Mode::Kernel).unwrap();
        (campaign.use_build(&Build::default(), Generation::Latest)).unwrap();
        for &title in self.stored_titles {
            let occurrence = Occurrence {
                title,
                ..Occurrence::default()
            };
            campaign.record_finding(&occurrence).unwrap();
        }
        let options = Options {
            dir: dir.path().into(),
            jobs: 2,
            seed: 1,
            time: self.time,
            max_executions: None,
            is_check: self.is_check,
            sync: None,
            launched: Instant::now(),
        };
        let halt = AtomicBool::new(false);
        let mut jobs: Vec<Job<'_>> = vec![Box::new(|| {
            while !halt.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(Error::interrupted())
        })];
        jobs.extend(job.map(|job| job as Job<'_>));
        let tell = &mut |_: trapline_campaign::Update<'_>| {};
        let supervisor = Supervisor::new(campaign, &options, Duration::ZERO, tell).unwrap();
        let verdict = supervisor.run(&mut self.fake, jobs, &self.stop, &halt);
        let status = Reader::open(dir.path()).unwrap().status().unwrap();
        (verdict, status.corpus)
    }
}

#[test]
fn a_job_that_fails_or_panics_ends_the_others_and_the_corpus_is_saved() {
    let jobs: [(Job<'_>, _); 2] = [
        (Box::new(|| Err(Error::failed("no guest"))), "no guest"),
        (Box::new(|| panic!("a bug")), "a bug in trapline"),
    ];
    for (job, words) in jobs {
        let (verdict, saved) = Scene::default().run(Some(job));
        assert!(verdict.unwrap_err().to_string().contains(words));
        assert_eq!(saved, 1);
    }
}

#[test]
fn no_save_follows_one_that_failed() {
    let mut scene = Scene::default();
    scene.fake.fails_to_save = true;
    let (verdict, _) = scene.run(None);
    assert_eq!(verdict.unwrap_err().to_string(), "the disk is full");
    assert_eq!(scene.fake.checkpoints, 1);
}

#[test]
fn the_verdict_counts_stored_findings_and_ctrl_c_passes_no_check() {
    for (stored_titles, is_check, is_stopped, expected) in [
        (&["gone"][..], true, false, "Passed"),
        (&["unclear", "open"], true, false, "Findings"),
        (&["open"], false, false, "Passed"),
        (&["unclear"], true, true, "Unproven"),
        (&["unclear"], false, false, "Unproven"),
        (&["unclear"], false, true, "Passed"),
    ] {
        let mut scene = Scene {
            stored_titles,
            is_check,
            time: (!is_stopped).then_some(Duration::ZERO),
            stop: is_stopped.into(),
            ..Scene::default()
        };
        let verdict = format!("{:?}", scene.run(None).0.unwrap());
        assert!(
            verdict.starts_with(expected),
            "{stored_titles:?}: {verdict}"
        );
    }
}
