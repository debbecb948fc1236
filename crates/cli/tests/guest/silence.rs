//! A guest that stops with no report is diagnosed.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Scratch, canary_program, kasan_kernel};
use crate::modules::make;

/// Stays behind in the guest, and does what a program writes to `/act` before that can go on.
const SABOTEUR: &str = r#"
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/reboot.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static void stop_agent(void) {
    ptrace(PTRACE_ATTACH, 1, 0, 0);
    kill(-1, SIGKILL);
    waitpid(1, 0, __WALL);
}

/* Makes it wait in vfork for a child that never ends. */
static void block_agent(void) {
    static const char code[16] = "\xb8\x3a\0\0\0\x0f\x05\xb8\x22\0\0\0\x0f\x05\xeb\xf7";
    struct user_regs_struct regs;
    long words[2];
    stop_agent();
    ptrace(PTRACE_GETREGS, 1, 0, &regs);
    memcpy(words, code, sizeof(words));
    ptrace(PTRACE_POKETEXT, 1, regs.rip, words[0]);
    ptrace(PTRACE_POKETEXT, 1, regs.rip + 8, words[1]);
    regs.orig_rax = -1;
    ptrace(PTRACE_SETREGS, 1, 0, &regs);
    ptrace(PTRACE_DETACH, 1, 0, 0);
}

int main(void) {
    mkfifo("/act", 0666);
    int orders = open("/act", O_RDWR);
    if (fork())
        return 0;
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    write(open("/proc/self/oom_score_adj", O_WRONLY), "-1000", 5);
    for (char order; read(orders, &order, 1) == 1;) {
        if (order == 'r')
            reboot(RB_AUTOBOOT);
        if (order == 'l')
            sleep(1);
        if (order == 's' || order == 'l')
            stop_agent();
        if (order == 'b')
            block_agent();
        if (order == 'm') {
            stop_agent();
            /* Nearly all that is free becomes the kernel's reserve. */
            struct sysinfo info;
            sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
            sysinfo(&info);
            dprintf(open("/proc/sys/vm/min_free_kbytes", O_WRONLY), "%lu",
                    info.freeram * info.mem_unit / 1024);
        }
        while (order == 'm')
            memset(shmat(shmget(IPC_PRIVATE, 1 << 20, 0600), 0, 0), 1, 1 << 20);
    }
}
"#;

const OPTIONS: &str = "--setup setup --descriptions act.txt --hang-timeout 2s --memory 128M";

fn sabotaged() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("setup", SABOTEUR);
    scratch.write(
        "act.txt",
        "resource fd_act[fd]\n\
         open$act(path ptr[in, string[\"/act\"]], flags const[2]) fd_act\n\
         write$act(fd fd_act, order ptr[in, stringnoz[\"s\"]], length const[1])\n",
    );
    scratch
}

#[test]
fn a_reset_a_dead_agent_a_lack_of_memory_and_a_blocked_agent_are_told_apart() {
    let scratch = sabotaged();
    for order in ["r", "s", "m", "b"] {
        let open = "r0 = open$act(&AUTO='/act\\x00', 0x2)";
        scratch.write(order, &format!("{open}\nwrite(r0, &AUTO='{order}', 0x1)\n"));
    }
    let runs = scratch.list(&format!("kernel run r s m b {OPTIONS}"));
    let diagnoses = Vec::from_iter(runs.iter().map(|run| run["diagnosis"].as_str()));
    let expected = [Some("reset"), Some("agent"), Some("memory"), None];
    assert_eq!(diagnoses, expected, "{runs:#?}");
    assert!(runs[..3].iter().all(|run| run["finding"].is_null()));
    assert_eq!(
        runs[3]["finding"]["title"],
        "INFO: task hung in kernel_clone"
    );
}

#[test]
fn a_guest_that_freezes_during_the_last_wait_is_not_called_clean() {
    let scratch = sabotaged();
    scratch.write(
        "late",
        "# trapline reproducer 1\n# wait-ms: 4000\n\
         r0 = open$act(&AUTO='/act\\x00', 0x2)\nwrite(r0, &AUTO='l', 0x1)\n",
    );
    let outcome = scratch.run(&format!(
        "kernel run --expect-clean late --repeat 1 {OPTIONS}"
    ));
    assert_eq!(outcome.code, Some(1), "{}{}", outcome.out, outcome.err);
    assert!(outcome.out.contains("agent"), "{}", outcome.out);
}

#[test]
fn a_campaign_counts_its_lost_guests_and_keeps_the_evidence() {
    let scratch = sabotaged();
    let options = format!("{OPTIONS} --enable write$act --arch 64 --seed 1");
    scratch.fuzz_until(&options, &[("/run/guest_restarts", 0)]);
    let status = scratch.json("status c");
    assert!(
        status["run"]["guests_lost"]["agent"].as_u64() > Some(0),
        "{status}"
    );
    assert_eq!(status["findings"], 0);
    assert!(scratch.ok("status c").out.contains("guests lost agent"));
    let log = scratch.read("c/lost-guest.log");
    for part in [
        "The guest lost its agent",
        "Call Trace:",
        "RIP=",
        "write$act",
    ] {
        assert!(log.contains(part), "{part}\n{log}");
    }
}

fn spin(options: &str) -> (Value, String) {
    let (scratch, (text, title)) = (Scratch::new(), canary_program("soft-lockup"));
    scratch.write("spin", &text);
    let line = format!("kernel run spin --append nosoftlockup {options}");
    (scratch.list(&line)[0]["finding"].clone(), title)
}

#[test]
fn an_nmi_gives_a_lockup_the_title_that_the_kernel_would() {
    // The loop gets nowhere, so the limit plays no part.
    let (finding, title) = spin("--hang-timeout 1h");
    assert_eq!(finding["title"], title);
    assert_eq!(finding["kind"], "hang");
    let report = finding["report"].as_str().unwrap();
    assert!(
        report.contains("was sent an NMI") && report.contains("canary.c:"),
        "{report}"
    );
}

#[test]
fn a_lockup_has_the_same_title_with_a_second_processor() {
    let (finding, title) = spin("--cpus 2 --hang-timeout 2s");
    assert_eq!(finding["title"], title);
}

#[test]
fn a_call_that_sleeps_or_spins_for_a_few_seconds_is_no_finding() {
    let scratch = Scratch::new();
    scratch.write("slow.c", include_str!("module/slow.c"));
    scratch.write("Kbuild", "obj-m += slow.o\n");
    make(&scratch);
    scratch.write(
        "slow.txt",
        "open$slow(path ptr[in, string], flags const[2]) fd\nioctl$slow(file fd, command int32)\n",
    );
    for command in ["0xf301", "0xf302", "0xf303"] {
        let open = "r0 = open$slow(&AUTO='/dev/slow\\x00', 0x2)";
        scratch.write(command, &format!("{open}\nioctl$slow(r0, {command})\n"));
    }
    let runs = scratch.list(&format!(
        "kernel run 0xf301 0xf302 0xf303 --kernel {} --module slow.ko --descriptions slow.txt",
        kasan_kernel()
    ));
    assert_eq!(runs.len(), 3);
    for run in &runs {
        assert!(run["calls"][0]["result"].as_i64() > Some(0), "{run}");
        assert!(
            run["finding"].is_null() && run["diagnosis"].is_null(),
            "{run}"
        );
    }
}

#[test]
fn a_blocked_guest_that_was_set_aside_gives_its_hang_and_its_program() {
    let scratch = Scratch::new();
    let arguments = "fd fd_canary, cmd const[CANARY_SLEEP], value const[0xdd5ee9a]";
    scratch.write("hang.txt", &format!("ioctl$hang({arguments})\n"));
    let mut fuzzing = scratch.start(
        "kernel fuzz c --canary --descriptions hang.txt --enable ioctl$hang --without hints \
         --arch 64 --repro-share 0",
    );
    let title = canary_program("hang").1;
    fuzzing.until(|| scratch.run("findings c").out.contains(&title));
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    let findings = scratch.list("findings c");
    let hang = findings.iter().find(|it| it["title"] == title).unwrap();
    let read = |name| {
        scratch.read(&format!(
            "c/findings/{}/{name}",
            hang["id"].as_str().unwrap()
        ))
    };
    assert!(read("console-1.log").contains("trapline: task is blocked"));
    let programs = read("programs-1.txt");
    let running = programs.split_once("# running").unwrap().1;
    assert!(running.contains("ioctl$hang"), "{running}");
}
