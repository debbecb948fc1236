//! What must never stop a campaign, lose its work or pass for a kernel bug.

use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, Rlimit, Signal, kill_process, prlimit};

use crate::harness::{SMALL, Scratch, parent_of_living, wait_until};

/// Fuzzes only these calls, and checks that the run gets to its end with nothing found.
fn endures(scratch: Scratch, descriptions: &str, executions: u64, options: &str) -> Scratch {
    scratch.write("rough.txt", descriptions);
    let only = "--descriptions rough.txt --enable rough --fail-on-finding --seed 1";
    let outcome = scratch.run(&format!(
        "kernel fuzz c {only} --max-execs {executions} {options}"
    ));
    let lost_all = outcome.err.contains("every guest was lost");
    assert_eq!(outcome.code, Some(lost_all.into()), "{}", outcome.err);
    assert!(!lost_all || scratch.figure("/run/guest_restarts") > 0);
    scratch.write("err", &outcome.err);
    assert_eq!(scratch.figure("/run/executions"), executions);
    assert_eq!(scratch.figure("/findings"), 0);
    scratch
}

#[test]
fn blocked_calls_are_interrupted() {
    let scratch = endures(Scratch::new(), "pause$rough()\n", 100, "");
    assert_eq!(
        scratch.figure("/run/calls_blocked"),
        scratch.figure("/run/calls")
    );
    assert!(scratch.figure("/run/calls") > 200);
    assert_eq!(scratch.figure("/run/guest_restarts"), 0);
}

#[test]
fn workers_that_are_killed_stopped_or_deaf_are_replaced() {
    let descriptions = "\
        kill$own_group(pid const[0], signal const[9])\n\
        kill$stop(pid const[0], signal const[19])\n\
        kill$everyone(pid const[-1], signal const[9])\n\
        munmap$everything(start const[0], length const[0x7ffffffff000])\n\
        rt_sigsuspend$deaf(mask ptr[in, const[-1, int64]], size const[8])\n";
    assert_eq!(
        endures(Scratch::new(), descriptions, 60, "").figure("/run/guest_restarts"),
        0
    );
}

#[test]
fn a_task_with_no_time_to_exit_in_is_no_hang() {
    let scratch = Scratch::new();
    // 0.1 ms in every 4 s, for the keeper and then for the worker.
    let budget = "&AUTO={0x38, 0x6, 0x1, 0x0, 0x0, 0x186a0, 0x186a0, 0xee6b2800}";
    let throttle = |pid| format!("sched_setattr$deadline({pid}, {budget}, 0x0)\n");
    scratch.write("throttle", &(throttle("0x1") + &throttle("0x0")));
    // With one processor, pinning a task does not bar it from the deadline class.
    let runs = scratch.list("kernel run throttle --cpus 1");
    assert_eq!(runs[0]["calls"][0]["result"], 0);
    assert!(
        runs[0]["finding"].is_null() && runs[0]["guest_lost"].is_null(),
        "{runs:?}"
    );
}

#[test]
fn a_guest_out_of_memory_is_no_finding() {
    // Shared, anonymous and populated.
    let hog = "mmap$hog(at const[0], size const[0x4000000], access const[3], flags const[0x8021], \
               fd const[-1], offset const[0])\n";
    // Little is left to take, so the worker runs out before any time limit can end it.
    let scratch = Scratch::new();
    scratch.compile(
        "setup",
        "#include <sys/shm.h>\n#include <sys/sysinfo.h>\n#include <string.h>\n\
         int main(void) {\n\
           for (struct sysinfo i; sysinfo(&i), i.freeram * i.mem_unit > 7 << 20;)\n\
             memset(shmat(shmget(IPC_PRIVATE, 1 << 20, 0600), 0, 0), 1, 1 << 20);\n\
         }\n",
    );
    let scratch = endures(
        scratch,
        hog,
        3,
        "--memory 128M --setup setup --console-log console",
    );
    assert!(scratch.read("console").contains("Out of memory"));
}

#[test]
fn garbage_in_shared_memory_only_costs_the_guest() {
    let spoiler = "getrandom$mailbox(at const[0x10000000], size const[8192], flags const[0])\n";
    let scratch = endures(Scratch::new(), spoiler, 2, "");
    assert!(
        scratch
            .read("err")
            .contains("overwrote the memory that it shares")
    );
    assert!(
        scratch
            .read("c/lost-guest.log")
            .contains("getrandom$mailbox")
    );
}

#[test]
fn guests_that_never_get_to_a_program_end_the_run() {
    let scratch = Scratch::new();
    // No keeper can be forked, and a child of the set-up program soon resets the guest.
    scratch.compile(
        "setup",
        "#include <stdio.h>\n#include <sys/reboot.h>\n#include <unistd.h>\n\
         int main(void) {\n\
           if (fork() == 0) { sleep(2); reboot(RB_AUTOBOOT); }\n\
           return fputs(\"0\", fopen(\"/proc/sys/user/max_pid_namespaces\", \"w\")) < 0;\n\
         }\n",
    );
    let outcome = scratch.run("kernel fuzz c --setup setup --time 1s");
    assert_eq!(outcome.code, Some(1));
    assert!(
        outcome.err.contains("stopped before they ran a program"),
        "{}",
        outcome.err
    );
}

#[test]
fn a_killed_guest_is_replaced_and_ctrl_c_leaves_none() {
    let scratch = Scratch::new();
    let mut fuzzing = scratch.start(&format!("kernel fuzz c {SMALL} --jobs 2"));
    fuzzing.until(|| scratch.figure("/corpus") > 5);
    assert_eq!(scratch.json("status c")["live"], true);
    scratch.refused("kernel fuzz c", "another");

    let first = fuzzing.guests();
    assert!(!first.is_empty());
    for &guest in &first {
        // A restore may have ended it meanwhile.
        let _ = kill_process(guest, Signal::KILL);
    }
    fuzzing.until(|| scratch.figure("/run/guest_restarts") >= 1);
    let executions = scratch.figure("/run/executions");
    fuzzing.until(|| scratch.figure("/run/executions") > executions + 500);

    let second = fuzzing.guests();
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    assert!(
        !second.is_empty()
            && second
                .iter()
                .all(|&guest| parent_of_living(guest).is_none())
    );
    assert_eq!(scratch.figure("/findings"), 0);
    assert!(scratch.figure("/run/guests_lost/killed") > 0);
    assert!(
        !scratch.read("err").contains('\x1b'),
        "{}",
        scratch.read("err")
    );
}

#[test]
fn a_guest_that_is_killed_while_it_boots_is_started_again() {
    let scratch = Scratch::new();
    scratch.write("pid.prog", "getpid()\n");
    let running = scratch.start("kernel run pid.prog --accel tcg");
    let mut guests = Vec::new();
    wait_until(|| {
        guests = running.guests();
        !guests.is_empty()
    });
    kill_process(guests[0], Signal::KILL).unwrap();
    assert_eq!(running.wait(), Some(0), "{}", scratch.read("err"));
}

#[test]
fn kill_9_loses_nothing_that_was_saved_and_leaves_no_guest() {
    let scratch = Scratch::new();
    let mut rng = program::Rng::seed_from_u64(1);
    for _ in 0..4 {
        let before = scratch.figure("/corpus");
        let mut fuzzing = scratch.start("kernel fuzz c");
        fuzzing.until(|| scratch.figure("/corpus") > before);
        std::thread::sleep(std::time::Duration::from_millis(rng.random_range(0..1000)));
        let (saved, guests) = (scratch.ids(), fuzzing.guests());
        assert_eq!(fuzzing.end_with(Signal::KILL), None);
        assert!(!guests.is_empty());
        wait_until(|| guests.iter().all(|&it| parent_of_living(it).is_none()));
        assert!(scratch.ids().starts_with(&saved));
        scratch.ok("corpus check c");
    }
}

#[test]
fn a_full_disk_stops_the_run_cleanly() {
    let scratch = Scratch::new();
    let mut fuzzing = scratch.start("kernel fuzz c");
    fuzzing.until(|| scratch.figure("/corpus") > 0);
    let (saved, guests) = (scratch.ids(), fuzzing.guests());
    let limit = Rlimit {
        current: Some(64 << 10),
        maximum: Some(64 << 10),
    };
    prlimit(Some(fuzzing.pid()), Resource::Fsize, limit).unwrap();
    assert_eq!(fuzzing.wait(), Some(1));
    assert!(
        scratch.read("err").contains("full"),
        "{}",
        scratch.read("err")
    );
    assert!(!guests.is_empty() && guests.iter().all(|&it| parent_of_living(it).is_none()));
    assert!(scratch.ids().starts_with(&saved));
    scratch.ok("corpus check c");
}
