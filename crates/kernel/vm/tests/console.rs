//! `logs/` holds the console of guests that ran the canary or LKDTM, from the moment that
//! the bug was set off. The first line of each is `# KIND: TITLE`, or `# none`.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_vm::crashlog::Scanner;

struct Log {
    name: String,
    expected: String,
    console: String,
}

fn logs() -> Vec<Log> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/logs");
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).unwrap();
        let (expected, console) = text.strip_prefix("# ").unwrap().split_once('\n').unwrap();
        let name = entry.file_name().into_string().unwrap();
        Log {
            name,
            expected: expected.to_owned(),
            console: console.to_owned(),
        }
    };
    let mut logs: Vec<Log> = fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .map(read)
        .collect();
    logs.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(!logs.is_empty());
    logs
}

fn log(name: &str) -> String {
    logs()
        .into_iter()
        .find(|log| log.name == name)
        .unwrap()
        .console
}

fn scan(console: impl AsRef<[u8]>) -> Scanner {
    let mut scanner = Scanner::new();
    scanner.feed(console.as_ref());
    scanner
}

fn verdict(scanner: &Scanner) -> String {
    let report = scanner.report();
    report.map_or("none".to_owned(), |report| {
        format!("{}: {}", report.kind.as_str(), report.title)
    })
}

#[test]
fn real_logs_get_their_titles_and_are_seen_to_end() {
    for log in logs() {
        let scanner = scan(&log.console);
        assert_eq!(verdict(&scanner), log.expected, "{}", log.name);
        assert_eq!(scanner.complete(), log.expected != "none", "{}", log.name);
        assert_eq!(scanner.log(), log.console, "{}", log.name);
    }
}

#[test]
fn timestamps_callers_and_carriage_returns_change_no_report() {
    for log in logs() {
        for prefix in [
            "[    1.234567] ",
            "[12345.000001][  T123] ",
            "[    C0] ",
            "<4>[    0.100000] ",
        ] {
            let console: String = log
                .console
                .lines()
                .flat_map(|line| [prefix, line, "\r\n"])
                .collect();
            assert_eq!(
                scan(console).report(),
                scan(&log.console).report(),
                "{}",
                log.name
            );
        }
    }
}

#[test]
fn the_first_report_wins() {
    let first = log("warn.log");
    assert_eq!(
        scan(first.clone() + &log("range.log")).report(),
        scan(first).report()
    );
}

#[test]
fn a_guest_that_dies_without_a_bug_says_why() {
    let fate = |name| {
        let scanner = scan(log(name) + &log("warn.log"));
        (
            scanner.out_of_memory(),
            scanner.agent_died(),
            scanner.started(),
        )
    };
    assert_eq!(fate("oom-panic.log"), (true, false, false));
    assert_eq!(fate("init-exit.log"), (false, true, false));
    assert_eq!(fate("oom-kill.log"), (false, false, true));
}

#[test]
fn lines_that_only_look_like_reports_are_none() {
    for line in [
        "WARNING: The mand mount option has been deprecated and is ignored by this kernel.",
        "warning: `worker' uses wireless extensions",
        "process 'WARNING: CPU: 0 PID: 1 at x' started with executable stack",
        "traps: worker[42] general protection fault ip:401000 sp:7ffc error:0",
        "worker: page allocation failure: order:9, mode:0xcc0(GFP_KERNEL)",
        "BUG: a name: page allocation failure: order:9, mode:0xcc0(GFP_KERNEL)",
        "BUG: a name invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
        "BUG: a name (42): /proc/42/oom_adj is deprecated",
        "BUG: MAX_LOCKDEP_CHAINS too low!",
        "DEBUG: on",
        "eth0: unregister_netdevice: waiting for a to become free",
        "sysfs: cannot create duplicate filename '/a'",
        "INFO: NMI handler (nmi_cpu_backtrace_handler) took too long to run: 1.2 msecs",
    ] {
        assert!(!scan(format!("{line}\n")).started(), "{line}");
    }
}

#[test]
fn rarer_reports_get_titles_without_addresses_or_tasks() {
    let trace = "Call Trace:\n <TASK>\n dump_stack_lvl+0x1/0x2\n ? stale+0x1/0x2\n \
                 guilty.isra.0.cold+0x1/0x2 [module]\n caller+0x1/0x2\n </TASK>\n";
    for (line, expected) in [
        (
            "BUG: scheduling while atomic: worker/42/0x00000002",
            "bug: BUG: scheduling while atomic in guilty",
        ),
        (
            "BUG: sleeping function called from invalid context at mm/a.c:1",
            "bug: BUG: sleeping function called from invalid context in guilty",
        ),
        (
            "BUG: Bad page state in process worker  pfn:01234",
            "bug: BUG: Bad page state in guilty",
        ),
        (
            "BUG: Bad rss-counter state mm:00000000deadbeef type:MM_ANONPAGES val:1",
            "bug: BUG: Bad rss-counter state",
        ),
        (
            "BUG: Dentry ffff888001234560{i=1a,n=name}  still in use (1) [unmount of tmpfs tmpfs]",
            "bug: BUG: Dentry still in use in guilty",
        ),
        (
            "WARNING: inconsistent lock state\n{SOFTIRQ-ON-W} state was registered at:\n  earlier+0x1/0x2",
            "lockdep: inconsistent lock state in guilty",
        ),
        (
            "INFO: task worker:42 blocked for more than 40 seconds.",
            "hang: INFO: task hung in guilty",
        ),
        (
            "BUG kmalloc-64 (Not tainted): Poison overwritten",
            "bug: BUG: slab corruption (Poison overwritten) in guilty",
        ),
        (
            "WARNING: a.c:7 at guilty+0x1/0x2, CPU#0: worker/42",
            "warning: WARNING in guilty",
        ),
        (
            "WARNING: [n > 1] a.c:7 at guilty+0x1/0x2 [module], CPU#0: worker/42",
            "warning: WARNING in guilty",
        ),
        (
            "unregister_netdevice: waiting for tap7 to become free. Usage count = 2",
            "hang: unregister_netdevice: waiting for DEV to become free",
        ),
        (
            "trapline: task outlived SIGKILL\n[<0>] msleep+0x1/0x2\n[<0>] netdev_run_todo+0x1/0x2",
            "hang: unregister_netdevice: waiting for DEV to become free",
        ),
        (
            "IPv4: Attempt to release TCP socket in state 1 00000000deadbeef",
            "bug: BUG: Attempt to release TCP socket",
        ),
        (
            "IPv6: Freeing alive inet6 address 00000000deadbeef",
            "bug: BUG: Freeing alive inet6 address",
        ),
        (
            "mm/pgtable-generic.c:54: bad pmd 00000000deadbeef(0000000000001067)",
            "bug: BUG: bad pmd",
        ),
        (
            "kobject: kobject 'a' (00000000deadbeef): tried to add an uninitialized object, something is",
            "bug: BUG: kobject: tried to add an uninitialized object in guilty",
        ),
        (
            "softirq: huh, entered softirq 3 NET_RX 00000000deadbeef with preempt_count 00000100, exited",
            "bug: BUG: softirq NET_RX changed preempt_count",
        ),
        (
            "stack segment: 0000 [#1] SMP",
            "oops: stack segment in guilty",
        ),
        (
            "WARNING: possible circular locking dependency detected\n-> #1 (a){+.+.}:\n       earlier+0x1/0x2",
            "lockdep: possible deadlock in guilty",
        ),
        (
            "WARNING: suspicious RCU usage",
            "lockdep: WARNING: suspicious RCU usage in guilty",
        ),
        (
            "Kernel panic - not syncing: bad inode 17 at ffff888001234560 in f.cold+0x1/0x2",
            "panic: kernel panic: bad inode N at N in f",
        ),
    ] {
        assert_eq!(verdict(&scan(format!("{line}\n{trace}"))), expected);
    }
}

#[test]
fn sanitizer_reports_name_the_access_and_the_caller_of_their_helpers() {
    let rule = "=".repeat(66);
    for (start, helper, end, expected) in [
        (
            "BUG: KASAN: slab-use-after-free in guilty+0x1/0x2\nRead of size 1 at addr ffff888001234560 by task worker/42",
            "__asan_report_load1_noabort",
            &*rule,
            "kasan: KASAN: slab-use-after-free Read in guilty",
        ),
        (
            "BUG: KASAN: slab-out-of-bounds in memcpy+0x1/0x2\nWrite of size 9 at addr ffff888001234560 by task worker/42",
            "memcpy",
            &rule,
            "kasan: KASAN: slab-out-of-bounds Write in guilty",
        ),
        (
            "BUG: KASAN: double-free in guilty+0x1/0x2\nFree of addr ffff888001234560 by task worker/42",
            "kfree",
            &rule,
            "kasan: KASAN: double-free in guilty",
        ),
        (
            "UBSAN: array-index-out-of-bounds in fs/a.c:1:2",
            "__ubsan_handle_out_of_bounds.cold",
            "---[ end trace ]---",
            "ubsan: UBSAN: array-index-out-of-bounds in guilty",
        ),
    ] {
        let mut scanner = scan(format!(
            "{start}\n\nCall Trace:\n <TASK>\n dump_stack_lvl+0x1/0x2\n {helper}+0x1/0x2\n \
             guilty+0x1/0x2\n </TASK>\n"
        ));
        assert!(!scanner.complete());
        scanner.feed(format!("{end}\n").as_bytes());
        assert!(scanner.complete());
        assert_eq!(verdict(&scanner), expected);
    }
}

#[test]
fn sanitizers_that_list_their_stacks_are_titled_by_them() {
    let rule = "=".repeat(53);
    for (report, expected) in [
        (
            "BUG: KMSAN: uninit-value in strlen+0x1/0x2\n strlen+0x1/0x2\n guilty+0x1/0x2",
            "bug: KMSAN: uninit-value in guilty",
        ),
        (
            "BUG: KFENCE: memory corruption in guilty+0x1/0x2\n\n guilty+0x1/0x2",
            "bug: BUG: KFENCE: memory corruption in guilty",
        ),
        (
            "BUG: KCSAN: data-race in one / other\n\n other+0x1/0x2",
            "bug: KCSAN: data-race in one / other",
        ),
    ] {
        let scanner = scan(format!("{report}\n{rule}\n"));
        assert!(scanner.complete());
        assert_eq!(verdict(&scanner), expected);
    }
}

fn race(headline: &str, sides: [&str; 2]) -> String {
    let stacks = sides.map(|stack| {
        let frames = String::from_iter(stack.split(' ').map(|it| format!(" {it}+0x1/0x2\n")));
        format!("write to 0xffff888001 of 8 bytes by task 7 on cpu 1:\n{frames}\n")
    });
    let (stacks, rule) = (stacks.concat(), "=".repeat(66));
    format!("BUG: KCSAN: data-race in {headline}\n\n{stacks}{rule}\n")
}

#[test]
fn a_race_has_one_title_whichever_side_notices_it() {
    for (headline, sides) in [
        ("one / other", ["one caller", "other"]),
        (
            "one.isra.0 [mine] / other.part.0",
            ["other.part.0", "one.isra.0"],
        ),
        ("memcpy / one", ["memcpy other", "one"]),
    ] {
        let scanner = scan(race(headline, sides));
        assert_eq!(verdict(&scanner), "bug: KCSAN: data-race in one / other");
    }
}

#[test]
fn what_follows_a_race_is_not_lost_when_the_guest_goes_on() {
    let races = race("a / b", ["a", "b"]) + "noise\n" + &race("c / d", ["c", "d"]);
    let mut scanner = scan(races + "Kernel panic - not syncing: later\n");
    for title in [
        "bug: KCSAN: data-race in a / b",
        "bug: KCSAN: data-race in c / d",
    ] {
        assert_eq!(verdict(&scanner), title);
        scanner.go_on();
    }
    assert_eq!(verdict(&scanner), "panic: kernel panic: later");
    assert_eq!(scanner.log().matches("BUG: KCSAN").count(), 2);
}

#[test]
fn a_rust_panic_is_titled_by_its_message_and_the_users_function() {
    let name = "long".repeat(35);
    for (start, hash) in [
        ("a.rs:7:9:\nthe len is 4 but the index is 9", "1a2B"),
        ("'the len is 4 but the index is 17', a.rs:7:9", "9z8Y"),
    ] {
        let scanner = scan(format!(
            "rust_kernel: panicked at {start}\n------------[ cut here ]------------\n\
             kernel BUG at rust/helpers/bug.c:7!\nRIP: 0010:rust_helper_BUG+0x1/0x2\nCall Trace:\n \
             rust_begin_unwind+0x1/0x2\n _RNvNtCs3c_4core9panicking9panic_fmt+0x1/0x2\n \
             _RNvCs{hash}_4mine140{name}+0x1/0x2 [mine]\n caller+0x1/0x2\n---[ end trace 0 ]---\n"
        ));
        assert!(scanner.complete());
        assert_eq!(
            verdict(&scanner),
            format!("panic: Rust panic: the len is N but the index is N in mine::{name}")
        );
        let text = trapline_vm::crashlog::annotate(&scanner.report().unwrap().text, |_| Vec::new());
        assert!(text.contains("\n core::panicking::panic_fmt+0x1/0x2\n"));
    }
}

#[test]
fn a_recursion_has_one_title_wherever_the_stack_ends() {
    for top in [
        "leaf+0x1/0x2\nCall Trace:",
        "even+0x1/0x2\nCall Trace:\n odd+0x1/0x2",
    ] {
        let cycle = " even+0x1/0x2\n odd+0x1/0x2\n".repeat(9);
        let scanner = scan(format!(
            "BUG: TASK stack guard page was hit at 1 (stack is 2..3)\nRIP: 0010:{top}\n{cycle}"
        ));
        assert_eq!(
            verdict(&scanner),
            "oops: BUG: stack guard page was hit in even"
        );
    }
}

#[test]
fn a_failed_check_keeps_its_reason_and_is_blamed_on_its_caller() {
    let scanner = scan(
        "noise\nskbuff: skb_over_panic: len:9\n------------[ cut here ]------------\n\
         kernel BUG at net/core/skbuff.c:1!\nRIP: 0010:skb_panic+0x1/0x2\nCall Trace:\n \
         skb_put.cold+0x1/0x2\n guilty+0x1/0x2\n",
    );
    assert_eq!(verdict(&scanner), "bug: kernel BUG in guilty");
    assert!(scanner.report().unwrap().text.starts_with("skbuff: "));
}

#[test]
fn a_lock_held_on_return_is_blamed_on_its_taker() {
    let scanner = scan(
        "WARNING: lock held when returning to user space!\n1 lock held by worker/42:\n \
         #0: ffff888001234560 (&a->lock){+.+.}-{3:3}, at: taker+0x1/0x2\n",
    );
    assert!(scanner.complete());
    assert_eq!(
        verdict(&scanner),
        "lockdep: WARNING: lock held when returning to user space in taker"
    );
}

#[test]
fn a_lockup_caught_inside_kcov_is_blamed_on_the_loop() {
    for mark in ["", "? "] {
        let scanner = scan(format!(
            "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [worker:42]\n\
             RIP: 0010:__sanitizer_cov_trace_pc+0x0/0x50\nCall Trace:\n <TASK>\n \
             {mark}looping+0x1/0x2\n caller+0x1/0x2\n </TASK>\n"
        ));
        assert_eq!(verdict(&scanner), "hang: BUG: soft lockup in looping");
    }
}

#[test]
fn a_task_that_outlived_sigkill_needs_no_stack() {
    let mut scanner = scan("trapline: task outlived SIGKILL\n");
    assert!(scanner.started() && !scanner.complete());
    scanner.feed(b"trapline: end of stack\n");
    assert!(scanner.complete());
    assert_eq!(verdict(&scanner), "hang: INFO: task hung");
}

#[test]
fn a_warning_keeps_its_message() {
    let scanner = scan(
        "noise\n------------[ cut here ]------------\nrefcount_t: underflow\n\
         WARNING: CPU: 0 PID: 1 at a.c:1 f+0x1/0x2\n",
    );
    assert!(
        scanner
            .report()
            .unwrap()
            .text
            .starts_with("refcount_t: underflow\nWARNING")
    );
}

#[test]
fn escapes_and_control_characters_are_removed() {
    assert_eq!(
        scan(b"\x1b[1;31mred\x1b[0m\x07\0\tand\x1bc \x9b\r\nlast").log(),
        "red and ?\nlast"
    );
}

#[test]
fn a_flood_is_capped_and_keeps_the_report() {
    let flood = format!("{}\n", "x".repeat(5000)).repeat(600);
    let scanner = scan(format!(
        "oldest\n{flood}latest\nkernel BUG at a.c:1!\n{flood}"
    ));
    let log = scanner.log();
    assert!(log.len() < 520 << 10 && log.lines().all(|line| line.len() <= 1024));
    assert!(log.contains("latest\nkernel BUG") && !log.contains("oldest"));
    assert!(scanner.complete() && scanner.report().unwrap().text.len() < 130 << 10);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_gives_printable_results_however_it_is_chunked(
        which: prop::sample::Index,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..200),
        sizes in prop::collection::vec(1..100_usize, 1..8),
    ) {
        let mut console = which.get(&logs()).console.clone().into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut console) = byte;
        }
        let whole = scan(&console);
        let mut chunked = Scanner::new();
        let mut rest = &console[..];
        for size in sizes.iter().cycle() {
            let Some((chunk, later)) = rest.split_at_checked(*size) else { break };
            chunked.feed(chunk);
            rest = later;
        }
        chunked.feed(rest);
        prop_assert_eq!(
            (chunked.report(), chunked.complete(), chunked.log()),
            (whole.report(), whole.complete(), whole.log())
        );
        prop_assert!(verdict(&whole).bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert!(whole.log().bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
    }

    #[test]
    fn a_headline_with_any_ending_gives_a_short_title(
        start in "(BUG: |Kernel panic - not syncing: |UBSAN: |BUG: KASAN: |Oops: )",
        garbage in prop::collection::vec(any::<u8>(), 0..2000),
    ) {
        let scanner = scan([start.as_bytes(), &garbage, b"\n"].concat());
        prop_assert!(verdict(&scanner).len() < 300);
    }
}
