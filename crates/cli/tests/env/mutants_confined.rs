//! The processes that run mutants are confined, and do not outlive those that started them.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use env::execute::{Ending, Snapshot};
use env::probes::Watch;
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::wait_for;
use crate::mutants::{obedient, order};

fn child_of(task: &str) -> Option<String> {
    let children = fs::read_to_string(format!("/proc/{task}/task/{task}/children")).ok()?;
    children.split_whitespace().next().map(str::to_owned)
}

fn own_task() -> String {
    let link = fs::read_link("/proc/thread-self").unwrap();
    link.file_name().unwrap().to_str().unwrap().to_owned()
}

fn status(pid: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default()
}

fn wait_for_death(pid: &str) {
    wait_for("a process to die", || {
        let status = status(pid);
        (status.is_empty() || status.contains("State:\tZ")).then_some(())
    });
}

fn filters(pid: &str) -> Option<u32> {
    let status = status(pid);
    let count = status
        .lines()
        .find_map(|line| line.strip_prefix("Seccomp_filters:"))?;
    count.trim().parse().ok()
}

#[test]
fn a_forked_mutant_is_confined_and_dies_with_its_base_replay() {
    let (_scene, subject) = obedient(&[]);
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let mut executor = subject.executor(Snapshot::Fork);
            let patches = ["spin", "exit"].map(|word| order(&subject, word));
            executor.advance_to(patches[0].branch, &Watch::New).unwrap();
            sender.send(child_of(&own_task()).unwrap()).unwrap();
            executor.run(&patches, &Watch::New).unwrap()
        });
        let base_replay = receiver.recv().unwrap();
        let inherited = filters(&own_task()).unwrap();
        let mutant = wait_for("a confined mutant", || {
            child_of(&base_replay).filter(|child| filters(child) == Some(inherited + 2))
        });
        let limits = fs::read_to_string(format!("/proc/{mutant}/limits")).unwrap();
        let data = limits
            .lines()
            .find(|line| line.starts_with("Max data size"));
        assert!(!data.unwrap().contains("unlimited"), "{limits}");
        kill_process(
            Pid::from_raw(base_replay.parse().unwrap()).unwrap(),
            Signal::KILL,
        )
        .unwrap();
        wait_for_death(&mutant);
        let outcomes = worker.join().unwrap();
        assert!(matches!(outcomes[0].ending, Ending::OwnFault(_)));
        assert_eq!(outcomes[1].ending, Ending::Exit(3));
    });
}

#[test]
fn a_base_replay_dies_with_the_thread_that_started_it() {
    let (_scene, subject) = obedient(&[]);
    let abandon = move || {
        let mut executor = subject.executor(Snapshot::Restore);
        executor
            .run(&[order(&subject, "exit")], &Watch::New)
            .unwrap();
        std::mem::forget(executor);
        child_of(&own_task()).unwrap()
    };
    wait_for_death(&std::thread::spawn(abandon).join().unwrap());
}

#[test]
fn a_stop_ends_a_mutant_that_hangs() {
    let (_scene, subject) = obedient(&[]);
    let mut executor = subject.executor(Snapshot::Restore);
    let patch = order(&subject, "spin");
    executor.advance_to(patch.branch, &Watch::New).unwrap();
    let base_replay = child_of(&own_task()).unwrap();
    subject.settings.stop.store(true, SeqCst);
    assert!(matches!(
        executor.run(&[patch], &Watch::New),
        Err(error) if error.is_interrupted()
    ));
    assert_eq!(status(&base_replay), "");
}

#[test]
fn a_base_replay_that_is_killed_on_its_way_is_started_again() {
    let (_scene, subject) = obedient(&[]);
    let mut executor = subject.executor(Snapshot::Restore);
    let (patch, task) = (order(&subject, "exit"), own_task());
    // The delays spread the kills over the set-up and the replay.
    for delay in (0..60).map(|step| Duration::from_micros(50 * step)) {
        executor.restart();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let start = Instant::now();
                let base_replay = std::iter::repeat_with(|| child_of(&task))
                    .take_while(|_| start.elapsed().as_secs() < 60)
                    .find_map(|base_replay| Pid::from_raw(base_replay?.parse().ok()?));
                std::thread::sleep(delay);
                kill_process(base_replay.unwrap(), Signal::KILL).unwrap();
            });
            executor.advance_to(patch.branch, &Watch::New).unwrap();
        });
    }
    executor.restart();
    let outcomes = executor.run(&[patch], &Watch::New).unwrap();
    assert_eq!(outcomes[0].ending, Ending::Exit(3));
}
