//! Pseudo-calls in real guests, under the agent and as C.

mod cases;
mod hostile;
mod inputs;
mod network;
mod replies;
mod volumes;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use kbuild::{Kernel, Profile};
use program::Program;
use trapline_kernel::standalone::{self, End, Options};
use trapline_kernel::{Calls, Choice, Runner, Selection};
use vm::{CallResult, GuestOptions, Machine, Sandbox};

use crate::cases::{Case, SUCCESS};

/// Only ends a test that would otherwise never end.
const PATIENCE: Duration = Duration::from_secs(300);
static NEVER: AtomicBool = AtomicBool::new(false);

fn calls() -> Calls {
    let own = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/pseudo/calls.txt");
    Calls::new(syzlang::descriptions::load_alone(&[own]).unwrap_or_else(|error| panic!("{error}")))
}

fn folder(profile: Profile) -> PathBuf {
    kbuild::cached(profile).expect("`make test` builds this kernel")
}

fn machine(profile: Profile) -> Machine {
    sandboxed(profile, Sandbox::None)
}

fn sandboxed(profile: Profile, sandbox: Sandbox) -> Machine {
    let kernel = Kernel::open(Some(&folder(profile))).unwrap();
    let options = GuestOptions {
        sandbox,
        ..GuestOptions::default()
    };
    Machine::new(&kernel, &options).unwrap()
}

fn parse(calls: &Calls, text: &str) -> Program {
    let program = Program::parse(&calls.target, text);
    program.unwrap_or_else(|error| panic!("{:.2000}", error.render("test", text)))
}

fn all_cases() -> Vec<Case> {
    let mut all = vec![
        cases::ext4(),
        cases::settings(),
        cases::cleared(),
        cases::datagram(),
        cases::connection(false, 1),
        cases::connection(true, 2),
        cases::first_network(),
        cases::netlink(),
    ];
    all.extend(network::cases());
    all.extend(cases::opening());
    all.extend(cases::memory());
    all.extend(cases::processes());
    all.extend(cases::rings());
    all.extend(cases::other_images());
    all.extend(volumes::cases());
    all.extend(replies::all());
    all
}

/// Names every case that has gone wrong.
#[track_caller]
fn assert_results(cases: &[Case], results: &[Vec<Option<i64>>]) {
    assert_eq!(cases.len(), results.len());
    let mut wrong = String::new();
    for (case, results) in cases.iter().zip(results) {
        for (index, (line, &expected)) in case.text.lines().zip(&case.results).enumerate() {
            let result = results.get(index).copied().flatten();
            if !result.is_some_and(|it| it == expected || (expected == SUCCESS && it >= 0)) {
                wrong += &format!("{line:.150}\n  gave {result:?}, not {expected}\n");
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

/// As the search explores: in whatever worker there is.
#[track_caller]
fn run(runner: &mut Runner<'_>, calls: &Calls, cases: &[Case]) -> Vec<Vec<CallResult>> {
    let request = |case: &Case| calls.request(&parse(calls, &case.text), false);
    let (requests, mut runs) = (Vec::from_iter(cases.iter().map(request)), Vec::new());
    let ran = runner.run(
        requests.len(),
        |at| &requests[at],
        |_, run, stop| {
            assert!(stop.is_none(), "{}", stop.unwrap().console);
            runs.push(run.calls);
        },
    );
    ran.unwrap();
    let results = |run: &Vec<CallResult>| run.iter().map(|it| Some(it.result? as i64)).collect();
    assert_results(cases, &Vec::from_iter(runs.iter().map(results)));
    runs
}

fn reaches(call: &CallResult, function: &str) -> bool {
    let map = std::fs::read_to_string(folder(Profile::Kasan).join("System.map")).unwrap();
    let mut lines = map.lines().skip_while(|line| &line[19..] != function);
    let mut address = || u32::from_str_radix(&lines.next().unwrap()[8..16], 16).unwrap();
    let range = address()..address();
    call.signal
        .iter()
        .any(|&edge| range.contains(&(edge as u32)))
}

/// Each call is followed by why it is disabled, or by nothing.
#[track_caller]
fn assert_reasons(runner: &mut Runner<'_>, calls: &Calls, expected: &[(&str, &str)]) {
    let mut selection = Selection::new(&calls.target, &Choice::default()).unwrap();
    assert!(selection.probe(calls, runner).unwrap().is_empty());
    let reasons = selection.reasons();
    for (name, expected) in expected {
        let reason = &reasons[calls.target.call_named(name).unwrap().0 as usize];
        assert_eq!(reason.as_deref().unwrap_or_default(), *expected, "{name}");
    }
}

#[test]
fn the_agent_makes_traces_and_undoes_each_of_them() {
    let (calls, machine) = (calls(), machine(Profile::Kasan));
    let mut runner = Runner::new(&machine, &NEVER);
    let mut cases = all_cases();
    // The device is attached again once the kernel has seen its carrier go.
    cases.extend([cases::pause(), cases::connection(false, 3)]);
    cases.push(cases::configuring_the_first_network());
    let runs = run(&mut runner, &calls, &cases);
    assert!(reaches(&runs[0][0], "ext4_fill_super"));
    assert!(!reaches(&runs[0][0], "__x64_sys_memfd_create"));
    assert!(reaches(&runs[3][2], "udp_rcv"));
    let mut rejections = runs.iter().flatten().filter_map(|it| it.rejection.as_ref());
    let unending = rejections.next().unwrap();
    assert_eq!((unending.length, unending.bad_offset), (32, Some(20)));
    assert!(unending.message.as_ref().unwrap().contains("policy"));

    let expected = [
        ("syz_emit_ethernet", ""),
        ("syz_net_tap$wire", ""),
        ("syz_net_tap$port", "the kernel lacks what it sets up"),
        ("syz_net_control$queues", "the kernel lacks what it sets up"),
        ("syz_open_dev$loop", ""),
        ("syz_mount_image$ext4", ""),
        ("syz_mount_ext4$named", ""),
        (
            "syz_mount_overlay$named",
            "the kernel lacks the file system overlay",
        ),
        ("syz_open_uhid", "the guest has no /dev/uhid"),
        (
            "syz_mount_image$xfs",
            "the kernel lacks the file system xfs",
        ),
    ];
    assert_reasons(&mut runner, &calls, &expected);
}

#[test]
fn those_that_need_no_real_root_work_in_a_sandbox() {
    let calls = calls();
    for sandbox in [Sandbox::User, Sandbox::Namespace] {
        let mut cases = [cases::memory(), cases::processes(), cases::rings()].concat();
        cases.push(cases::netlink());
        if sandbox == Sandbox::Namespace {
            cases.extend([cases::datagram(), cases::connection(false, 1)]);
        }
        let machine = sandboxed(Profile::Kasan, sandbox);
        run(&mut Runner::new(&machine, &NEVER), &calls, &cases);
    }
}

#[test]
fn the_c_makes_each_of_them_as_the_agent_does() {
    let (calls, cases) = (calls(), all_cases());
    let programs = Vec::from_iter(cases.iter().map(|case| parse(&calls, &case.text)));
    let options = Options {
        print_results: true,
        ..Options::default()
    };
    let source = standalone::source(&calls, &programs, &options).unwrap();
    for (_, definition) in kernel_protocol::pseudo::ALL {
        let name = definition.function;
        assert!(
            source.contains(&format!("pseudo({name})")),
            "no case has {name}"
        );
    }
    let binary = standalone::compile(&source).unwrap_or_else(|error| panic!("{error}"));
    assert!(binary.warnings.is_empty(), "{}", binary.warnings);
    let outcome = standalone::run(&machine(Profile::Kasan), &binary, PATIENCE, &NEVER).unwrap();
    assert!(matches!(outcome.end, End::Exited(0)), "{}", outcome.console);
    let mut results = Vec::<Vec<_>>::new();
    for line in outcome.output.lines() {
        if line.contains(" #0 ") {
            results.push(Vec::new());
        }
        let result = line.split_once(" = ").map(|it| it.1.parse().unwrap());
        results.last_mut().unwrap().push(result);
    }
    assert_results(&cases, &results);
}

#[test]
fn each_compiles_alone_with_just_the_support_code_that_it_uses() {
    let (calls, folder) = (calls(), tempfile::tempdir().unwrap());
    let mut gcc = std::process::Command::new("gcc");
    gcc.args(["-S", "-Wall", "-Werror"]).current_dir(&folder);
    let mut refused = Vec::new();
    for id in (calls.target.call_ids()).filter(|&id| calls.target[id].number.is_none()) {
        let options = Options {
            direct: id.0 % 2 == 0,
            ..Options::default()
        };
        match standalone::source(&calls, &[Program::minimal(&calls.target, id)], &options) {
            Ok(source) => {
                std::fs::write(folder.path().join(format!("{}.c", id.0)), source).unwrap();
                gcc.arg(format!("{}.c", id.0));
            }
            Err(error) => refused.push(error.to_string()),
        }
    }
    let output = gcc.output().unwrap();
    assert!(
        output.status.success(),
        "{:.6000}",
        String::from_utf8_lossy(&output.stderr)
    );
    let why = |name| format!("{name} cannot be written as C: trapline has no such pseudo-call");
    assert_eq!(refused, ["syz_open_pts$short", "syz_usb_connect"].map(why));
}

#[test]
fn a_guest_says_what_its_kernel_lacks_and_which_files_match_a_glob() {
    let (calls, machine) = (calls(), machine(Profile::Fast));
    let expected = [
        ("syz_usb_connect", "the agent has no such pseudo-call"),
        (
            "syz_open_pts$short",
            "the agent's pseudo-call of this name takes other arguments",
        ),
        ("syz_emit_ethernet", "the guest has no /dev/net/tun"),
        ("syz_mount_image", "the guest has no /dev/loop-control"),
        ("syz_open_dev$loop", "the guest has no /dev/loop0"),
        ("syz_open_dev$screen", "the guest has no /sys/dev/char/4:1"),
        ("syz_open_dev$second_serial", ""),
        ("syz_genetlink_get_family_id$control", ""),
        (
            "syz_genetlink_get_family_id$wireless",
            "the kernel lacks the generic netlink family nl80211",
        ),
        (
            "syz_init_net_socket$nfc",
            "the kernel lacks this kind of socket",
        ),
        ("syz_io_uring_setup", ""),
    ];
    assert_reasons(&mut Runner::new(&machine, &NEVER), &calls, &expected);

    let paths = calls.target.globs[0].paths();
    let has = |path: &str| paths.contains(&path.as_bytes().to_vec());
    assert!(has("/dev/zero") && has("/sys/kernel/notes"));
    assert!(
        !has("/dev/null") && !has("/dev/pts") && !has("/dev/console") && !has("/sys/class/net")
    );
    let old_terminals = paths.iter().filter(|path| path.starts_with(b"/dev/pty"));
    assert_eq!(old_terminals.count(), 256);
}
