//! The C of the canary's programs sets off their bugs.

use std::path::Path;
use std::time::Duration;

use kbuild::{Kernel, Profile};
use trapline_kernel::standalone::{self, Binary, CONFIRMATION, End, Options};
use vm::{GuestOptions, Machine};

use crate::{NEVER, PATIENCE, compile, machine, parse, source};

/// For a binary that never ends.
const SHORT: Duration = Duration::from_secs(2);

/// With the title on its first line.
fn canary(name: &str, direct: bool) -> (Binary, String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../testkernel/canary/programs");
    let text = std::fs::read_to_string(folder.join(format!("{name}.prog"))).unwrap();
    let title = text.lines().next().unwrap().trim_start_matches("# ");
    let options = Options {
        title: Some(title.into()),
        direct,
        ..Options::default()
    };
    (compile(&source(&[parse(&text)], &options)), title.into())
}

fn each_gives_its_title(machine: &Machine, names: &[&str], direct: bool, limit: Duration) {
    for name in names {
        let (binary, title) = canary(name, direct);
        let outcome = standalone::run(machine, &binary, limit, &NEVER).unwrap();
        assert_eq!(outcome.title(), Some(&*title), "{}", outcome.console);
    }
}

#[test]
fn calls_that_a_worker_makes_give_their_titles() {
    let names = ["compat", "failed-allocation", "state-machine", "magic64"];
    each_gives_its_title(&machine(&GuestOptions::default()), &names, false, PATIENCE);
}

#[test]
fn direct_calls_give_their_titles() {
    let names = ["warn", "range", "sequence", "magic32", "nested"];
    each_gives_its_title(&machine(&GuestOptions::default()), &names, true, PATIENCE);
}

#[test]
fn a_hang_gives_its_title() {
    each_gives_its_title(&machine(&GuestOptions::default()), &["hang"], false, SHORT);
}

#[test]
fn a_soft_lockup_gives_its_title() {
    let machine = machine(&GuestOptions::default());
    each_gives_its_title(&machine, &["soft-lockup"], true, SHORT);
}

#[test]
fn kasan_reports_the_use_after_free() {
    let folder = kbuild::cached(Profile::Kasan).expect("`make test` builds this kernel");
    let machine = Machine::new(
        &Kernel::open(Some(&folder)).unwrap(),
        &GuestOptions::default(),
    );
    each_gives_its_title(&machine.unwrap(), &["use-after-free"], false, PATIENCE);
}

#[test]
fn without_the_confirming_argument_it_makes_no_call() {
    let (machine, (binary, _)) = (machine(&GuestOptions::default()), canary("warn", false));
    for arguments in [&[][..], &["--help"]] {
        let outcome = standalone::run_with(&machine, &binary, arguments, PATIENCE, &NEVER).unwrap();
        assert!(matches!(outcome.end, End::Exited(2)), "{}", outcome.console);
        assert!(outcome.output.contains(CONFIRMATION), "{}", outcome.output);
    }
}

#[test]
fn a_binary_that_only_blocks_is_no_finding() {
    let options = Options {
        direct: true,
        ..Options::default()
    };
    let binary = compile(&source(&[parse("pause()")], &options));
    let outcome = standalone::run(&machine(&GuestOptions::default()), &binary, SHORT, &NEVER);
    assert!(matches!(outcome.unwrap().end, End::TimedOut));
}
