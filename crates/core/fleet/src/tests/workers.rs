//! Campaigns that share, each with a link and its thread.

use std::fs;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use store::{Batch, Build, Campaign, Finding, Generation, Mode, Occurrence};
use store::{Program, Reader, Reproduced, Status, SyncRun};
use tempfile::TempDir;

use super::*;
use crate::{Files, Gathered, Half, ImportProgress, Link, News, Options, Unpacked, gather};

/// Only ends a test that would otherwise never end.
const PATIENCE: Duration = Duration::from_secs(120);
const TICK: Duration = Duration::from_millis(5);

struct Plain;

impl Half for Plain {
    fn mode(&self) -> Mode {
        Mode::Kernel
    }

    fn space(&self) -> Space {
        Space::kernel()
    }

    fn is_program(&self, text: &str) -> bool {
        text != "nonsense"
    }

    fn pack(&self, _: &Finding, is_news: bool) -> Files {
        Files::from_iter(is_news.then(|| ("log".into(), "a log".into())))
    }

    fn unpack(&self, mut files: Files) -> Option<Unpacked> {
        Some(Unpacked {
            files: Vec::from_iter(files.remove("log").map(|text| ("log", text))),
            reproducer: None,
        })
    }
}

/// Unless it is stalled, its search admits every program that it is given.
struct Worker {
    link: Option<Link>,
    campaign: Campaign,
    dir: TempDir,
    storage: Storage,
    usable: &'static [&'static str],
    is_stalled: bool,
    sends: bool,
    waiting: Vec<(u64, String)>,
    /// In this run.
    delivered: Vec<String>,
    news: Vec<News>,
}

impl Worker {
    fn new(memory: &Memory) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut worker = Self {
            link: None,
            campaign: Campaign::create_new(dir.path(), Mode::Kernel).unwrap(),
            dir,
            storage: memory.storage(),
            usable: &["read"],
            is_stalled: false,
            sends: true,
            waiting: Vec::new(),
            delivered: Vec::new(),
            news: Vec::new(),
        };
        worker.start(Generation::Latest);
        worker
    }

    /// A run that has not finished is killed.
    fn start(&mut self, generation: Generation) {
        self.link = None;
        self.waiting.clear();
        self.delivered.clear();
        (self.campaign.use_build(&Build::default(), generation)).unwrap();
        let options = Options {
            storage: self.storage.clone(),
            interval: TICK,
            sends: self.sends,
        };
        let (campaign, dir) = (&mut self.campaign, self.dir.path());
        let link = Link::start(&options, Arc::new(Plain), campaign, dir, Some(self.usable));
        self.link = Some(link.unwrap());
    }

    fn finish(&mut self, grace: Duration) {
        let link = self.link.take().unwrap();
        let news = link.finish_within(grace, &mut self.campaign, Status::default());
        self.news.extend(news.unwrap());
    }

    fn program(&mut self, text: impl ToString) -> Program {
        Program {
            id: self.campaign.next_id(),
            text: text.to_string(),
            ..Program::default()
        }
    }

    fn find(&mut self, texts: impl IntoIterator<Item = impl ToString>) {
        let batch = Batch {
            programs: texts.into_iter().map(|it| self.program(it)).collect(),
            ..Batch::default()
        };
        self.campaign.save(&batch).unwrap();
    }

    fn crash(&mut self, report: &str) -> Finding {
        let occurrence = Occurrence {
            title: "a bug",
            kind: "crash",
            report,
            ..Occurrence::default()
        };
        self.campaign.record_finding(&occurrence).unwrap()
    }

    fn step(&mut self) {
        let mut link = self.link.take().unwrap();
        for delivery in link.receive(&mut self.campaign).unwrap() {
            self.delivered.extend(delivery.programs.clone());
            let programs = delivery.programs.into_iter();
            (self.waiting).extend(programs.map(|text| (delivery.number, text)));
        }
        let mut batch = Batch {
            status: Some(Status::default()),
            ..Batch::default()
        };
        if !self.is_stalled {
            for (_, text) in std::mem::take(&mut self.waiting) {
                batch.programs.push(self.program(text));
            }
        }
        let progress = ImportProgress {
            waiting: self.waiting.iter().map(|it| it.0).collect(),
            on_trial: Vec::new(),
            admitted: batch.programs.iter().map(|it| it.id).collect(),
        };
        link.save(&progress, &mut batch);
        self.campaign.save(&batch).unwrap();
        self.news.extend(link.take_news());
        self.link = Some(link);
    }

    #[track_caller]
    fn until(&mut self, reached: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        self.step();
        while !reached(self) {
            assert!(began.elapsed() < PATIENCE, "{:?}", self.figures());
            std::thread::sleep(TICK);
            self.step();
        }
    }

    /// Goes on until a whole sync has begun and ended.
    fn sync(&mut self) {
        self.step();
        let syncs = self.figures().syncs;
        self.until(|it| it.figures().syncs >= syncs + 2);
        self.step();
    }

    fn reader(&self) -> Reader {
        Reader::open(self.dir.path()).unwrap()
    }

    fn figures(&self) -> SyncRun {
        self.reader().status().unwrap().run.sync.unwrap()
    }

    fn finding(&self) -> Option<Finding> {
        self.reader().findings().unwrap().pop()
    }

    fn was_told(&self, part: &str) -> usize {
        let tells = |(News::Note(text) | News::Warning(text)): &&News| text.contains(part);
        self.news.iter().filter(tells).count()
    }
}

fn stored(memory: &Memory) -> Vec<String> {
    Follower::new(&memory.storage(), Cursor::default()).news()
}

#[test]
fn a_worker_that_only_receives_sends_nothing_until_it_may() {
    let memory = Memory::default();
    let mut worker = Worker::new(&memory);
    worker.finish(PATIENCE);
    worker.sends = false;
    worker.start(Generation::Latest);
    write(&memory.storage(), ["b"]);
    worker.find(["a"]);
    worker.crash("a report");
    worker.until(|it| it.figures().programs_received == 1);
    worker.sync();
    worker.finish(PATIENCE);
    assert_eq!(stored(&memory), ["b"]);
    assert_eq!(worker.figures().bytes_sent, 0);

    worker.sends = true;
    worker.start(Generation::Latest);
    worker.finish(PATIENCE);
    assert_eq!(stored(&memory), ["a", "b"]);
}

#[test]
fn programs_go_both_ways_and_nothing_comes_back_or_comes_twice() {
    let memory = Memory::default();
    let (mut a, mut b) = (Worker::new(&memory), Worker::new(&memory));
    write(&memory.storage(), ["nonsense"]);
    a.find(["a"]);
    b.find(["b"]);
    for worker in [&mut a, &mut b] {
        worker.until(|it| it.figures().programs_received == 2);
        worker.finish(PATIENCE);
        let figures = worker.figures();
        assert_eq!((figures.programs_sent, figures.programs_admitted), (1, 1));
        assert_eq!((figures.programs_refused, figures.error), (1, None));
    }
    assert_eq!([&a.delivered[..], &b.delivered].concat(), ["b", "a"]);

    a.start(Generation::Latest);
    a.sync();
    assert!(a.delivered.is_empty() && a.news.is_empty());
    assert_eq!(stored(&memory), ["a", "b", "nonsense"]);

    // Another build may have a use for what this one had none for.
    a.start(Generation::Fresh);
    a.until(|it| it.figures().programs_received == 2);
    assert_eq!(a.delivered, ["b"]);
}

#[test]
fn what_is_found_during_an_outage_is_sent_after_it_or_by_the_next_run() {
    let memory = Memory::default();
    memory.contents().is_down = true;
    let mut worker = Worker::new(&memory);
    worker.find(0..2500);
    worker.until(|it| it.figures().failures >= 3);
    assert_eq!(worker.figures().error.unwrap(), "it is down");
    memory.contents().is_down = false;
    worker.until(|it| it.figures().programs_sent == 2500 && it.was_told("works again") == 1);
    assert_eq!(worker.was_told("cannot sync"), 1);
    assert_eq!(memory.contents().objects.len(), 3);

    memory.contents().is_down = true;
    worker.find(["late"]);
    worker.finish(PATIENCE);
    assert_eq!(worker.was_told("may not have reached"), 1);
    memory.contents().is_down = false;
    worker.start(Generation::Latest);
    worker.finish(PATIENCE);
    assert_eq!(worker.figures().programs_sent, 1);
    assert_eq!(stored(&memory).len(), 2501);
}

#[test]
fn a_storage_that_hangs_holds_up_neither_saving_nor_the_end() {
    let memory = Memory::default();
    let (entered, has_entered) = mpsc::channel();
    let (_release, released) = mpsc::channel::<()>();
    memory.contents().before_put = Some(Box::new(move || {
        entered.send(()).unwrap();
        let _ = released.recv();
    }));
    let mut worker = Worker::new(&memory);
    worker.find(["stuck"]);
    has_entered.recv_timeout(PATIENCE).unwrap();
    worker.step();
    worker.finish(TICK);
    assert_eq!(worker.was_told("no answer within"), 1);
    worker.start(Generation::Latest);
    worker.until(|it| it.figures().programs_sent == 1);
}

#[test]
fn a_worker_that_may_not_write_still_reads() {
    let memory = Memory::default();
    write(&memory.storage(), ["theirs"]);
    let theirs = std::mem::take(&mut memory.contents().objects);
    memory.contents().is_read_only = true;
    let mut worker = Worker::new(&memory);
    worker.find(["ours"]);
    worker.until(|it| it.figures().failures > 0);
    memory.contents().objects = theirs;
    worker.until(|it| it.delivered == ["theirs"]);
    assert_eq!(worker.figures().error.unwrap(), "it is read-only");
}

#[test]
fn programs_that_were_never_run_come_again_after_a_kill_and_only_so_many_wait() {
    let memory = Memory::default();
    let mut sender = Worker::new(&memory);
    sender.find(0..6000);
    sender.finish(PATIENCE);

    let mut worker = Worker::new(&memory);
    worker.is_stalled = true;
    worker.until(|it| it.delivered.len() >= 4096);
    worker.sync();
    assert!(worker.delivered.len() < 4096 + 1024);
    let waiting = worker.figures().programs_waiting;
    assert_eq!(waiting, worker.delivered.len() as u64);

    worker.start(Generation::Latest);
    worker.is_stalled = false;
    worker.until(|it| it.delivered.len() == 6000);
    worker.start(Generation::Latest);
    worker.sync();
    assert!(worker.delivered.is_empty());
}

#[test]
fn a_storage_that_was_emptied_is_filled_again() {
    let memory = Memory::default();
    let mut worker = Worker::new(&memory);
    worker.find(["one", "two"]);
    worker.finish(PATIENCE);
    memory.contents().objects.clear();
    worker.start(Generation::Latest);
    worker.finish(PATIENCE);
    assert_eq!(worker.was_told("sending it again"), 1);
    assert_eq!(stored(&memory), ["one", "two"]);

    worker.start(Generation::Latest);
    worker.sync();
    memory.contents().objects.clear();
    worker.find(["three"]);
    worker.finish(PATIENCE);
    assert_eq!(stored(&memory), ["one", "three", "two"]);
}

#[test]
fn a_run_with_other_calls_gets_the_programs_again() {
    let memory = Memory::default();
    write(&memory.storage(), ["one"]);
    let mut worker = Worker::new(&memory);
    for (usable, delivered) in [(&["write"][..], 1), (&["write"], 0), (&["open"], 1)] {
        worker.usable = usable;
        worker.start(Generation::Latest);
        worker.sync();
        worker.finish(PATIENCE);
        assert_eq!(worker.delivered.len(), delivered);
    }
}

#[test]
fn each_storage_gets_a_findings_logs_once() {
    let (memory, other) = (Memory::default(), Memory::default());
    let (mut a, mut b) = (Worker::new(&memory), Worker::new(&memory));
    a.crash("");
    b.until(|it| it.finding().is_some());
    b.crash("");
    b.finish(PATIENCE);
    b.storage = Storage {
        identity: "other".into(),
        ..other.storage()
    };
    b.start(Generation::Latest);
    b.finish(PATIENCE);
    let logs = |memory: &Memory| {
        let objects = memory.contents().objects.clone().into_values();
        let findings = objects.flat_map(|it| Space::kernel().decode(&it).unwrap().findings);
        let mut counts = Vec::from_iter(findings.map(|it| it.files.len()));
        counts.sort_unstable();
        counts
    };
    assert_eq!((logs(&memory), logs(&other)), (vec![0, 1], vec![1]));
}

#[test]
fn gathering_gets_past_bundles_that_the_server_withholds() {
    let (memory, root) = (Memory::default(), tempfile::tempdir().unwrap());
    let dir = root.path().join("all");
    let mut paths = write(&memory.storage(), 0..crate::shelves::CAPACITY + 9);
    paths.sort();
    memory.contents().forbidden.extend(paths.drain(..3));
    let corpus = || Reader::open(&dir).unwrap().status().unwrap().corpus;
    // What is owed comes in a random order, which can put the three together again.
    let is_whole = (0..20).any(|_| {
        assert!(gather(&memory.storage(), &Plain, &dir, &|_| {}).is_err());
        corpus() == paths.len() as u64
    });
    assert!(is_whole, "{}", corpus());
}

#[test]
fn findings_add_up_across_workers_and_runs() {
    let memory = Memory::default();
    let (mut a, mut b) = (Worker::new(&memory), Worker::new(&memory));
    a.crash("seen by a\x1b[2J");
    b.until(|it| it.finding().is_some());
    let theirs = b.finding().unwrap();
    assert_eq!((theirs.count, theirs.count_here()), (1, 0));
    assert!(
        theirs
            .report()
            .unwrap()
            .unwrap()
            .contains("seen by a\\u{1b}")
    );
    assert_eq!(theirs.attachment("log").unwrap().unwrap(), "a log");
    assert_eq!(b.was_told("a peer's finding"), 1);

    for _ in 1..6 {
        a.crash("");
        a.sync();
    }
    a.finish(PATIENCE);
    // At counts of 1, 2 and 4, and at the end.
    assert_eq!(a.figures().findings_sent, 4);
    a.start(Generation::Latest);
    let reproduced = Reproduced { hits: 9, tries: 10 };
    a.crash("").note_reproduced(reproduced).unwrap();
    let own = b.crash("seen by b");
    assert!(own.report().unwrap().unwrap().contains("seen by b"));
    let is_told = |it: Finding| it.count == 8 && it.reproduced == Some(reproduced);
    for (worker, here) in [(&mut a, 7), (&mut b, 1)] {
        worker.until(|it| it.finding().is_some_and(is_told));
        // Reading everything again changes no count.
        worker.finish(PATIENCE);
        worker.start(Generation::Fresh);
        worker.sync();
        let finding = worker.finding().unwrap();
        assert_eq!((finding.count, finding.count_here()), (8, here));
    }
}

#[test]
fn gathering_takes_what_is_new_sends_nothing_and_names_what_is_damaged() {
    let (memory, root) = (Memory::default(), tempfile::tempdir().unwrap());
    let dir = root.path().join("all");
    let run = || gather(&memory.storage(), &Plain, &dir, &|_| {});
    assert!(run().unwrap_err().is_bad_input());
    memory.contents().is_down = true;
    assert!(!run().unwrap_err().is_bad_input() && !fs::exists(&dir).unwrap());
    memory.contents().is_down = false;

    let mut worker = Worker::new(&memory);
    worker.find(["one", "two"]);
    worker.crash("");
    worker.finish(PATIENCE);
    let path = write(&memory.storage(), ["damaged", "one", "nonsense"]).remove(0);
    let sound = memory.contents().objects.insert(path.clone(), vec![]);
    let objects = memory.contents().objects.clone();
    let first = run().unwrap();
    assert_eq!((first.programs, first.duplicates, first.refused), (2, 1, 1));
    assert_eq!((first.findings, first.damaged.len()), (1, 1));
    assert_eq!(memory.contents().objects, objects);

    memory.contents().objects.insert(path, sound.unwrap());
    let expected = Gathered {
        storage: "memory".into(),
        bundles: 1,
        programs: 1,
        ..Gathered::default()
    };
    assert_eq!(run().unwrap(), expected);
    let status = Reader::open(&dir).unwrap().status().unwrap();
    assert_eq!((status.corpus, status.findings), (3, 1));
}
