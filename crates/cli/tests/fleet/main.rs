//! Two workers, their guests and a real S3 server. `setup`, in this folder, installs the server.

mod server;
mod worker;

use std::time::{Duration, Instant};

use self::server::{BUCKET, KEY_ID, SECRET, Server};
use self::worker::{Worker, trapline};

/// Only ends a test that would otherwise never end. No test depends on speed.
const PATIENCE: Duration = Duration::from_secs(600);
const GOAL: f64 = 0.95;

const CORPORA: [[&str; 5]; 2] = [
    [
        "/proc/meminfo",
        "/proc/zoneinfo",
        "/proc/self/status",
        "/proc/self/smaps",
        "/proc/self/mountinfo",
    ],
    [
        "/proc/net/dev",
        "/proc/net/snmp",
        "/proc/net/fib_trie",
        "/proc/cpuinfo",
        "/sys/class/net/lo/uevent",
    ],
];

#[track_caller]
fn wait_until(what: &str, mut reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !reached() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Each one's part of their joint coverage.
fn shares(workers: [&Worker; 2]) -> [f64; 2] {
    let [a, b] = workers.map(Worker::coverage);
    let joint = a.union(&b).count().max(1);
    [a, b].map(|own| own.len() as f64 / joint as f64)
}

fn is_level(workers: [&Worker; 2]) -> bool {
    shares(workers).iter().all(|&share| share >= GOAL)
}

#[test]
fn two_workers_reach_their_joint_coverage_through_an_outage_and_two_without_sync_do_not() {
    let (root, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let pair = |name: &str| {
        [0, 1].map(|at| Worker::new(&root.path().join(format!("{name}-{at}")), &CORPORA[at]))
    };
    let url = format!("s3://{BUCKET}/team/nightly");
    let options = ["--sync", &url, "--sync-interval", "500ms"];
    let [mut a, mut b] = pair("synced");
    a.start(&server, &options);
    a.until("its corpus to be sent", |it| it.sync().programs_sent >= 5);

    server.kill();
    b.start(&server, &options);
    for worker in [&mut a, &mut b] {
        worker.until("a sync to fail", |it| it.sync().error.is_some());
        let executions = worker.status().run.executions;
        worker.until("fuzzing to go on", |it| {
            let run = it.status().run;
            run.executions > executions + 100 && run.backlog.retriage == 0
        });
    }
    assert_eq!(a.sync().programs_received + b.sync().programs_received, 0);
    assert!(!is_level([&a, &b]));

    server.start();
    let mut executions = [0; 2];
    // Either may find something in its last moments, and then they need another run.
    for run in 1.. {
        a.until("both to catch up", |a| is_level([a, &b]));
        a.interrupt();
        b.interrupt();
        for (worker, total) in [&mut a, &mut b].into_iter().zip(&mut executions) {
            worker.wait();
            *total += worker.status().run.executions;
            let log = worker.log();
            assert!(!log.contains(SECRET) && !log.contains(KEY_ID), "{log}");
            assert!(run > 1 || log.contains("works again"), "{log}");
            assert!(run > 1 || worker.sync().programs_admitted > 0, "{log}");
            println!("{:?}", worker.sync());
        }
        if is_level([&a, &b]) {
            break;
        }
        assert!(run < 5, "{:?}", shares([&a, &b]));
        a.start(&server, &options);
        b.start(&server, &options);
    }

    let mut controls = pair("alone");
    for (control, executions) in controls.iter_mut().zip(executions) {
        control.start(&server, &["--max-execs", &executions.to_string()]);
    }
    controls.iter_mut().for_each(Worker::wait);
    let (synced, alone) = (shares([&a, &b]), shares(controls.each_ref()));
    println!("after {executions:?} programs: {synced:.3?} with --sync, and {alone:.3?} without");
    assert!(alone.iter().all(|&share| share > 0.0 && share < GOAL));

    let all = root.path().join("all");
    let gather = |secret: &str| {
        let mut command = trapline(&server);
        command.args(["corpus", "import"]).arg(&all).arg(&url);
        let output = command.env("AWS_SECRET_ACCESS_KEY", secret).output();
        let output = output.unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (code, errors) = gather("a-wrong-secret");
    assert!(code == Some(1) && errors.contains("403"), "{errors}");
    assert!(!errors.contains("a-wrong-secret") && !errors.contains(KEY_ID));
    assert_eq!(gather(SECRET).0, Some(0));
    let gathered = store::Reader::open(&all).unwrap();
    for file in CORPORA.as_flattened() {
        let programs = gathered.ids_containing(file).unwrap();
        assert!(!programs.is_empty(), "{file}");
    }
}
