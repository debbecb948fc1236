//! Calls that stop guests.

use vm::Cause;
use vm::crashlog::{Kind, Report};

use super::super::holds::Holds;
use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Described with constants, which the calls of the made-up kernel lack.
static DEVICE: LazyLock<Calls> = LazyLock::new(|| {
    let mut consts = Consts::default();
    for (name, number) in ["ioctl", "open", "close", "setsockopt", "prctl"]
        .iter()
        .zip(1..)
    {
        consts.insert_both(&format!("__NR_{name}"), Some(number), Some(number));
    }
    let source = Source {
        path: "device.txt".into(),
        text: "open$a(a int8)\nopen$b(a int8)\nclose(a int8)\n\
               ioctl$BAD(a int8, command const[1])\nioctl$GOOD(a int8, command const[2])\n\
               ioctl$any(a int8, command int32, argument int32)\nprctl(option int32, value int32)\n\
               setsockopt(a int8, level int32, option int32)\n"
            .into(),
    };
    Calls::new(syzlang::compile(&[source], &consts).unwrap())
});

struct Rig(Holds, Instant);

impl Rig {
    /// Each of these programs has crashed in its last call, or after it.
    fn after(programs: &[&str], returned: bool) -> Self {
        let mut rig = Self(Holds::default(), Instant::now());
        for text in programs {
            let program = Self::parse(text);
            let result = |index| CallResult {
                entered: true,
                result: (returned || index + 1 < program.calls.len()).then_some(0),
                ..CallResult::default()
            };
            let execution = Execution {
                calls: (0..program.calls.len()).map(result).collect(),
                ..Execution::default()
            };
            (rig.0).strike(&DEVICE.target, "bug", false, (&program, &execution), rig.1);
        }
        rig
    }

    fn parse(text: &str) -> Program {
        Program::parse(&DEVICE.target, &text.replace("; ", "\n")).unwrap()
    }

    fn barred(&self, text: &str) -> Vec<usize> {
        (self.0).barred(&DEVICE.target, &Self::parse(text), 0.9, self.1)
    }
}

const BAD: &str = "ioctl$BAD(0x0, 0x1)";
const DISGUISED: &str = "ioctl$GOOD(0x0, 0x1!)";

#[test]
fn a_call_is_held_from_its_third_crash_and_comes_back_with_time() {
    assert!(Rig::after(&[BAD; 2], false).barred(BAD).is_empty());
    let mut rig = Rig::after(&[BAD; 3], false);
    assert_eq!(rig.barred(&format!("close(0x0); {BAD}")), [1]);
    let one_in = |rig: &Rig| {
        rig.0
            .report(&DEVICE.target, rig.1)
            .pop()
            .map(|it| it.one_in)
    };
    assert_eq!(one_in(&rig), Some(64));
    rig.1 += 11 * MINUTE;
    assert_eq!(one_in(&rig), Some(16));
    rig.1 += 20 * MINUTE;
    assert!(one_in(&rig).is_none() && rig.barred(BAD).is_empty());
}

#[test]
fn a_command_is_held_under_any_name_and_its_disguise_is_spared() {
    for crashes in [[BAD; 3], [DISGUISED; 3], [DISGUISED, BAD, BAD]] {
        let program = format!("{BAD}; {DISGUISED}; ioctl$GOOD(0x0, 0x2); ioctl$BAD(0x0, 0x7!)");
        assert_eq!(Rig::after(&crashes, false).barred(&program), [0, 1]);
    }
}

#[test]
fn only_the_guilty_command_of_a_multiplexing_call_is_held() {
    for (guilty, same, neighbours, name) in [
        (
            "ioctl$any(0x0, 0x1, 0x5)",
            BAD,
            "ioctl$any(0x0, 0x9, 0x5); ioctl$GOOD(0x0, 0x2)",
            "ioctl$any(_, 0x1)",
        ),
        (
            "setsockopt(0x0, 0x6, 0x1)",
            "setsockopt(0x3, 0x6, 0x1)",
            "setsockopt(0x0, 0x6, 0x2); setsockopt(0x0, 0x7, 0x1)",
            "setsockopt(_, 0x6, 0x1)",
        ),
        (
            "prctl(0x4, 0x1)",
            "prctl(0x4, 0x2)",
            "prctl(0x5, 0x1)",
            "prctl(0x4)",
        ),
    ] {
        let rig = Rig::after(&[guilty; 3], false);
        let program = format!("{guilty}; {same}; {neighbours}");
        assert_eq!(rig.barred(&program), [0, 1], "{program}");
        assert_eq!(rig.0.report(&DEVICE.target, rig.1)[0].call, name);
    }
}

#[test]
fn commands_that_the_kernel_does_not_tell_apart_are_held_together() {
    let call = |command: u32| format!("ioctl$any(0x0, {command:#x}, 0x0)");
    let crashes = Vec::from_iter((0..9).map(|bit| call(0x100 << bit | 0x42)));
    let rig = Rig::after(&Vec::from_iter(crashes.iter().map(String::as_str)), false);
    let program = [0xff42, 0x143].map(call).join("; ");
    assert_eq!(rig.barred(&program), [0]);
    assert_eq!(rig.0.report(&DEVICE.target, rig.1)[0].crashes, 9);
}

#[test]
fn a_common_call_is_held_only_in_the_company_that_it_crashed_in() {
    let (plain, noisy) = (
        "open$a(0x0); close(0x0)",
        "open$b(0x0); open$a(0x0); close(0x0)",
    );
    let rig = Rig::after(&[noisy, plain, noisy], false);
    assert_eq!(rig.barred(plain), [1]);
    assert!(rig.barred("open$b(0x0); close(0x0)").is_empty());
    assert_eq!(rig.0.report(&DEVICE.target, rig.1)[0].beside, ["open$a"]);
}

#[test]
fn a_crash_with_a_failed_allocation_holds_only_that_form() {
    let failing = "close(0x0) (fail_nth: 1)";
    let rig = Rig::after(&[failing; 3], false);
    assert_eq!(rig.barred(&format!("close(0x0); {failing}")), [1]);
}

#[test]
fn a_crash_after_the_last_call_is_put_down_to_what_the_programs_share() {
    let programs = [
        "open$a(0x0)",
        "open$a(0x0); close(0x0)",
        "open$a(0x0); open$b(0x0)",
    ];
    let rig = Rig::after(&programs, true);
    assert_eq!(rig.barred("open$a(0x0); open$b(0x0); close(0x0)"), [0]);
}

/// Fuzzes a kernel that `idle` always crashes. Returns the crashes, and those that were told of.
fn crashes(options: &FuzzOptions) -> (u32, u32, Search<'_>) {
    let (mut search, mut kernel, mut until_reruns) = (search(options), Kernel::default(), 0);
    let cause = Cause::Report(Report {
        title: "WARNING in idle".into(),
        kind: Kind::Warning,
        text: String::new(),
    });
    let (mut crashes, mut told) = (0, 0);
    for _ in 0..5000 {
        let plan = search.plan(PLACE, &mut until_reruns).unwrap();
        let mut execution = kernel.run(&plan);
        let is_idle = |call: &program::Call| CALLS.target[call.id].plain_name() == "idle";
        match plan.program().calls.iter().position(is_idle) {
            None => drop(search.finished(plan, execution, 0)),
            Some(index) => {
                execution.calls.truncate(index + 1);
                execution.calls[index].result = None;
                crashes += 1;
                told += u32::from(search.stopped(&cause));
                search.lost(&plan, &execution, &cause);
            }
        }
    }
    (crashes, told, search)
}

#[test]
fn a_call_that_always_crashes_costs_few_guests() {
    let options = without(&[]);
    let (crashes, told, search) = crashes(&options);
    assert!((3..=8).contains(&crashes) && told == crashes, "{crashes}");
    assert_eq!(search.holds()[0].call, "idle");
    assert!(search.counters.programs_held_back > 100 && reached(&search, "fire", 1));
}

#[test]
fn an_ignored_finding_is_only_counted() {
    let mut options = without(&[]);
    options.ignored = vec![regex::Regex::new("in id").unwrap()];
    let (crashes, told, search) = crashes(&options);
    assert_eq!(told, 0);
    assert_eq!(
        search.counters.ignored["WARNING in idle"],
        u64::from(crashes)
    );
}
