//! Source lines for frames, and the stacks that an NMI brings.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_vm::crashlog::{Place, Scanner, Source, annotate};

fn look_up(place: Place<'_>) -> Vec<Source> {
    let source = |function: &str, line| Source {
        function: function.into(),
        file: format!("{}.c", place.module.unwrap_or("kernel")),
        line,
    };
    let own = source(
        place.symbol,
        place.offset as u32 - u32::from(place.is_return),
    );
    match place.symbol {
        "outer" => vec![source("inner", 1), own],
        "unknown" => Vec::new(),
        _ => vec![own],
    }
}

#[test]
fn frames_get_lines_and_everything_else_is_left_alone() {
    let untouched = "WARNING: CPU: 0 PID: 1 at a.c:1 f+0x9/0x20\n ? f+0x9/0x20\n \
                     unknown+0x9/0x20\nRIP: 0033:0x401000\n";
    assert_eq!(annotate(untouched, look_up), untouched);
    for (frame, expected) in [
        ("RIP: 0010:f+0x9/0x20", "RIP: 0010:f+0x9/0x20 kernel.c:9\n"),
        (
            " f.cold+0x9/0x20 [mine]",
            " f.cold+0x9/0x20 [mine] mine.c:8\n",
        ),
        ("[<0>] f+0x9/0x20", "[<0>] f+0x9/0x20 kernel.c:8\n"),
        (
            " #0: (a), at: f+0x9/0x20",
            " #0: (a), at: f+0x9/0x20 kernel.c:8\n",
        ),
        (
            " outer+0x9/0x20",
            " inner kernel.c:1 [inline]\n outer+0x9/0x20 kernel.c:8\n",
        ),
    ] {
        assert_eq!(annotate(frame, look_up), expected);
        assert_eq!(annotate(expected, look_up), expected);
    }
}

fn scan(console: &[u8]) -> Scanner {
    let mut scanner = Scanner::new();
    scanner.feed(console);
    scanner
}

#[test]
fn an_nmi_is_no_report_but_shows_where_a_processor_is() {
    let scanner = scan(include_bytes!("logs/nmi-spinning.log"));
    let dump = scanner.dump().unwrap();
    let lockup = dump.lockup(0, false, 0).unwrap();
    assert_eq!(lockup.title, "BUG: soft lockup in canary_spin");
    assert!(lockup.text.contains("canary_ioctl") && !lockup.text.contains("panic"));
    assert!(!scanner.started() && !dump.is_idle(0) && !dump.is_reclaiming());
    assert_eq!(
        (dump.lockup(7, false, 0), dump.blocked_init()),
        (None, None)
    );
}

#[test]
fn an_interrupt_that_the_nmi_caught_is_not_blamed() {
    let console = include_str!("logs/nmi-in-interrupt.log");
    let console = console.replace("asm_sysvec_apic_timer_interrupt", "tick_periodic");
    let scanner = scan(console.as_bytes());
    let stacks = console
        .lines()
        .filter_map(|line| line.strip_prefix("RSP: 0000:"));
    let titles = stacks.take(2).map(|rest| {
        let stack = u64::from_str_radix(&rest[..16], 16).unwrap();
        scanner
            .dump()
            .unwrap()
            .lockup(0, false, stack)
            .unwrap()
            .title
    });
    let expected = ["tick_periodic", "shmem_get_folio_gfp"];
    assert_eq!(
        Vec::from_iter(titles),
        expected.map(|it| format!("BUG: soft lockup in {it}"))
    );
}

#[test]
fn an_nmi_shows_where_pid_1_is_blocked() {
    let scanner = scan(include_bytes!("logs/nmi-blocked.log"));
    let report = scanner.dump().unwrap().blocked_init().unwrap();
    assert_eq!(report.title, "INFO: task hung in kernel_clone");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_dump_gives_short_titles_and_loses_no_line(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..60),
    ) {
        let mut console = include_bytes!("logs/nmi-blocked.log").to_vec();
        for (at, byte) in damage {
            *at.get_mut(&mut console) = byte;
        }
        let scanner = scan(&console);
        let reports = scanner.dump().map(|it| [it.lockup(0, true, 0), it.blocked_init()]);
        for report in reports.into_iter().flatten().flatten() {
            prop_assert!(report.title.len() < 300);
            prop_assert_eq!(annotate(&report.text, |_| Vec::new()), report.text);
        }
    }
}
