//! Which reports are of one bug.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_vm::crashlog::{Catalogue, Site, Source, Statement, annotate};

const SOURCE: &str = "\
static long get(long n)
{
\tWARN_ON(n > 1); /* large */
\treturn 0;
}

static long set(long n)
{
\tWARN_ON(n > 1);
\tn++;
\tWARN_ON(n > 1);
\tWARN(n < 0,
\t     \"negative\");
\treturn 0;
}
";
const PLAIN: &str = "WARNING in ioctl";

/// `inlined` has the functions and lines within `ioctl`, from the innermost.
fn site(build: &str, report: &str, inlined: &[(&str, &str, u32)]) -> Site {
    let outermost = inlined.first().map(|_| &("ioctl", "a.c", 99));
    let sources = inlined.iter().chain(outermost).map(|it| Source {
        function: it.0.into(),
        file: it.1.into(),
        line: it.2,
    });
    let look_up = |frame: &str| annotate(frame, |_| sources.clone().collect());
    let (mut site, _) = Site::of("", report, look_up);
    site.build = build.into();
    site
}

/// With no debug information, and with the source unless that is empty.
fn warning(build: &str, source: &str, line: u32, offset: u32) -> Site {
    let frame = format!("ioctl+{offset:#x}/0x90 [mine]");
    let report =
        format!("WARNING: CPU: 0 PID: 1 at /{build}/a.c:{line} {frame}\nRIP: 0010:{frame}\n");
    let mut site = site(build, &report, &[]);
    site.statement = Statement::find(source, site.line);
    site
}

fn names<const N: usize>(catalogue: &mut Catalogue, sites: [Site; N]) -> [String; N] {
    sites.map(|site| catalogue.name(&site))
}

#[test]
fn assertions_are_told_apart_and_known_again_after_edits() {
    let mut catalogue = Catalogue::default();
    let first = [3, 9, 11, 12].map(|line| warning("one", SOURCE, line, line));
    let titles = names(&mut catalogue, first);
    assert_eq!(
        titles,
        [
            PLAIN,
            "WARNING in ioctl (set, WARN_ON(n > 1))",
            "WARNING in ioctl (set, WARN_ON(n > 1)) #2",
            "WARNING in ioctl (set, WARN(n < 0, \"negative\"))",
        ]
    );
    assert_eq!(catalogue.name(&warning("one", SOURCE, 3, 70)), PLAIN);

    // The second and third now stand where the third and fourth did, or near.
    let moved = format!("/* New. */\n\n{}", SOURCE.replace('\t', "  "));
    let later = [14, 13, 11, 5].map(|line| warning("two", &moved, line, line - 2));
    let mut later = names(&mut catalogue, later);
    later.reverse();
    assert_eq!(later, titles);

    let fixed = SOURCE.replace("\tWARN_ON(n > 1);\n\tn++;", "\tn++;");
    assert_eq!(catalogue.name(&warning("three", &fixed, 10, 9)), titles[2]);
}

#[test]
fn without_the_source_a_bug_is_known_by_its_code_or_else_its_line() {
    let mut catalogue = Catalogue::default();
    let first = [(3, 1), (9, 2)].map(|(line, offset)| warning("one", "", line, offset));
    let titles = names(&mut catalogue, first);
    assert_eq!(titles, [PLAIN, "WARNING in ioctl (a.c:9)"]);
    assert_eq!(catalogue.find(&warning("moved", "", 9, 1)), Some(PLAIN));
    assert_eq!(
        catalogue.find(&warning("clang", "", 9, 7)),
        Some(&*titles[1])
    );
    let unknown = warning("rewritten", "", 20, 7);
    assert_eq!(catalogue.find(&unknown), None);
    catalogue.expect(PLAIN);
    assert_eq!(catalogue.find(&unknown), Some(PLAIN));
    assert_eq!(catalogue.find(&warning("one", "", 20, 7)), None);
}

#[test]
fn faults_are_told_apart_by_their_access_and_the_users_inlined_function() {
    let fault = |access: &str, offset: u32, inlined: &[_]| {
        let report = format!(
            "BUG: unable to handle page fault for address: 8\n\
             #PF: supervisor {access} access in kernel mode\nRIP: 0010:ioctl+{offset:#x}/0x90\n"
        );
        site("one", &report, inlined)
    };
    let list = ("list_del", "include/linux/list.h", 5);
    let sites = [
        fault("read", 1, &[list, ("get", "a.c", 3)]),
        fault("read", 2, &[list, ("set", "a.c", 9)]),
        fault("write", 3, &[list, ("set", "a.c", 9)]),
        fault("read", 4, &[("get", "a.c", 3)]),
        fault("read", 5, &[]),
        fault("read", 2, &[]),
    ];
    let titles = names(&mut Catalogue::default(), sites);
    let start = "BUG: unable to handle kernel paging request in ioctl";
    assert_eq!(
        titles.map(|it| it.replace(start, "")),
        [
            "",
            " (set, read, a.c:9)",
            " (set, write, a.c:9)",
            "",
            " (read, +0x5)",
            " (set, read, a.c:9)"
        ]
    );
}

#[test]
fn a_helpers_assertion_is_placed_at_its_caller() {
    let underflow = |offset: u32| {
        let report = format!(
            "WARNING: lib/refcount.c:28 at refcount_warn_saturate+0x1/0x2, CPU#0: a/1\n\
             RIP: 0010:refcount_warn_saturate+0x1/0x2\nCall Trace:\n ioctl+{offset:#x}/0x90\n"
        );
        site("one", &report, &[])
    };
    let titles = names(&mut Catalogue::default(), [1, 2, 1].map(underflow));
    assert_eq!(titles, [PLAIN, "WARNING in ioctl (+0x2)", PLAIN]);
}

#[test]
fn a_loop_is_one_bug_wherever_it_is_caught_and_whoever_notices() {
    let lockup = |headline: &str, top: &str, command: u32| {
        let report = format!(
            "{headline}\nRIP: 0010:{top}+0x1/0x2\nCall Trace:\n ioctl+0x1/0x2\n \
             __x64_sys_ioctl+0x1/0x2\nRIP: 0033:0x1\nRSP: 002b:1 ORIG_RAX: 0000000000000010\n\
             RDX: 0000000000000000 RSI: {command:016x} RDI: 0000000000000003\n"
        );
        site("one", &report, &[])
    };
    let soft = "watchdog: BUG: soft lockup - CPU#0 stuck for 22s!";
    let sites = [
        lockup(soft, "step", 1),
        lockup(soft, "other_step", 1),
        lockup("rcu: INFO: rcu_sched self-detected stall on CPU", "step", 1),
        lockup(soft, "spin", 2),
    ];
    assert_eq!(
        names(&mut Catalogue::default(), sites),
        ["step", "step", "step", "spin"].map(|it| format!("BUG: soft lockup in {it}"))
    );
}

#[test]
fn a_peer_that_met_the_bugs_in_another_order_is_understood() {
    let (get, set) = (warning("one", SOURCE, 3, 1), warning("one", SOURCE, 9, 2));
    let mut catalogue = Catalogue::default();
    catalogue.name(&get);
    let title = catalogue.adopt(PLAIN, std::slice::from_ref(&set));
    assert_eq!((&title, &title), (&set.full_title(), &catalogue.name(&set)));
    assert_eq!(catalogue.adopt(&get.full_title(), &[get]), PLAIN);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_report_and_source_give_a_printable_title_that_lasts(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..60),
        line in 0..20_u32,
    ) {
        let mut texts = [include_str!("logs/use-after-free.log"), SOURCE].map(Vec::from);
        for (at, byte) in damage {
            *at.get_mut(&mut texts[usize::from(byte % 2)]) = byte;
        }
        let [report, source] = texts.map(|it| String::from_utf8_lossy(&it).into_owned());
        let mut site = site("one", &report, &[]);
        site.statement = Statement::find(&source, line);
        prop_assert!(site.full_title().bytes().all(|it| matches!(it, b' '..=b'~')));
        let mut catalogue = Catalogue::default();
        prop_assert_eq!(catalogue.name(&site), catalogue.name(&site));
    }
}
