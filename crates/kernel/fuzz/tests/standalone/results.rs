//! Calls return in the C what they return under the agent.

use std::process::Command;

use program::Program;
use trapline_kernel::standalone::Options;
use trapline_kernel::{Choice, Runner, Selection};
use vm::{GuestOptions, Machine, Sandbox};

use crate::{CALLS, NEVER, generated, machine, output, parse, source};

/// Of each call that was made. `None` if it did not return.
type Results = Vec<Option<i64>>;

const CANARY: &str = "r0 = openat$canary(0xffffffffffffff9c, &AUTO='/dev/canary\\x00', 0x2, 0x0)";
const PIPE: &str = "pipe2(&AUTO={<r0=>0x0, <r1=>0x0}, 0x0)";

fn under_agent(
    machine: &Machine,
    programs: &[Program],
    rounds: usize,
    clean: bool,
) -> Vec<Results> {
    let mut all = Vec::new();
    let request = |index: usize| CALLS.request(&programs[index % programs.len()], clean);
    let mut runner = Runner::new(machine, &NEVER);
    let ran = runner.run(rounds * programs.len(), request, |_, execution, stop| {
        assert!(stop.is_none(), "{}", stop.unwrap().console);
        let made = execution.calls.iter().filter(|call| call.entered);
        all.push(made.map(|call| call.result.map(|it| it as i64)).collect());
    });
    ran.unwrap();
    all
}

fn in_c(machine: &Machine, programs: &[Program], options: Options) -> Vec<Results> {
    let options = Options {
        sandbox: trapline_kernel::standalone::sandbox_of(machine.options.sandbox),
        print_results: true,
        ..options
    };
    let mut all = Vec::<Results>::new();
    for line in output(machine, &source(programs, &options)).lines() {
        if line.contains(" #0 ") {
            all.push(Vec::new());
        }
        let result = line.split_once(" = ").map(|it| it.1.parse().unwrap());
        all.last_mut().unwrap().push(result);
    }
    all
}

/// Runs the programs both ways. Each comes with what it must return, where [`ANY`] stands for
/// whatever the agent got.
#[track_caller]
fn agree(guest: GuestOptions, options: Options, cases: &[(&str, &[i64])]) {
    let (machine, rounds) = (machine(&guest), options.rounds as usize);
    let programs = Vec::from_iter(cases.iter().map(|case| parse(case.0)));
    let agent = under_agent(&machine, &programs, rounds, !options.one_worker);
    let c = in_c(&machine, &programs, options);
    assert_eq!(c.len(), rounds * cases.len());
    for ((text, expected), (agent, c)) in cases.iter().cycle().zip(agent.iter().zip(&c)) {
        assert_eq!(agent, c, "{text}");
        let known = expected.iter().zip(c).filter(|it| *it.0 != ANY);
        assert!(c.len() == expected.len(), "{text}\n{c:?}");
        assert!(
            known.into_iter().all(|it| Some(*it.0) == *it.1),
            "{text}\n{c:?}"
        );
    }
}

const ANY: i64 = i64::MIN;
const EPERM: i64 = -libc::EPERM as i64;
const EINTR: i64 = -libc::EINTR as i64;

#[test]
fn every_property_of_call_agrees() {
    let cases: &[(&str, &[i64])] = &[
        // It blocks, and then raises SIGPIPE.
        (
            &format!(
                "{PIPE}\nread$t(r0, &AUTO=\"\"/1, AUTO)\nclose(r0)\nwrite$t(r1, &AUTO='a', AUTO)"
            ),
            &[0, EINTR, 0, -libc::EPIPE as i64],
        ),
        (
            &format!(
                "{PIPE}\nread$t(r0, &AUTO=\"\"/9, AUTO) (async)\nwrite$t(r1, &AUTO='abc', AUTO)"
            ),
            &[0, 3, 3],
        ),
        (
            &format!("{PIPE}\nread$t(r0, &AUTO=\"\"/9, AUTO) (async)\ngetuid()"),
            &[0, EINTR, 0],
        ),
        (
            &format!(
                "{PIPE}\nwrite$t(r1, &AUTO='ab', AUTO) (rerun: 4)\nread$t(r0, &AUTO=\"\"/99, AUTO)"
            ),
            &[0, 2, 10],
        ),
        (
            &format!(
                "{CANARY}\nioctl$CANARY_ALLOC(r0, AUTO) (fail_nth: 1)\n\
                 ioctl$CANARY_ALLOC(r0, AUTO) (fail_nth: 2)\neventfd2$t(0x0, 0x0)"
            ),
            &[3, -libc::ENOMEM as i64, 0, 4],
        ),
        (
            "mmap$t(0x90000000, 0x1000, 0x3, 0x32, 0xffffffff, 0x1000) (arch: 32)\nclose$t(0x63) (arch: 32)",
            &[0x9000_0000, -libc::EBADF as i64],
        ),
        (
            "r0 = eventfd2$t(0x0, 0x0)\numask(r0 or 0x7)\nr1 = close$t(0x63)\numask(r1 or 0x5)\numask(0x0)",
            &[3, 0o22, ANY, 3, 5],
        ),
        (
            "ioctl$t(0x0, 0x541d, 0x0)\numask(0x6)\nr0 = umask(0x0)\nsyslog$t(r0 or 0x0, 0x0, 0x0)",
            &[EPERM, 0o22, 6, EPERM],
        ),
        // Its memory goes away.
        (
            "munmap(&(0x7f0000000000/0x1000)=nil, 0x1000)\nopen$t(&(0x7f0000000000)='/dev/null\\x00', 0x0, 0x0)",
            &[0, -libc::EFAULT as i64],
        ),
        // No other program's files, objects or interfaces are left.
        (
            "mkdir$t(&AUTO='./a\\x00', 0x1ff)\nmsgget$t(0x7, 0x600)",
            &[0, 0],
        ),
        (
            "r0 = socket$t(0x2, 0x2, 0x0)\nioctl$SIOCSIFNAME_t(r0, AUTO, &AUTO='lo')",
            &[3, ANY],
        ),
        ("write$t(0x1, &AUTO='unseen', AUTO)", &[6]),
    ];
    let twice = Options {
        rounds: 2,
        ..Options::default()
    };
    agree(GuestOptions::default(), twice, cases);
}

#[test]
fn programs_of_one_worker_share_its_state_but_not_their_descriptors_or_files() {
    let options = Options {
        one_worker: true,
        rounds: 2,
        ..Options::default()
    };
    let making = "eventfd2$t(0x0, 0x0)\nmkdir$t(&AUTO='./a\\x00', 0x1ff)\numask(0x7)";
    let cases: &[(&str, &[i64])] = &[(making, &[3, 0, ANY]), ("umask(0x1)", &[7])];
    agree(GuestOptions::default(), options, cases);
}

#[test]
fn sandboxes_and_threads_on_two_processors_agree() {
    let (mounted, denied) = ([0, 0], [0, EPERM]);
    for (sandbox, user, mounting) in [
        (Sandbox::User, 65534, denied),
        (Sandbox::Namespace, 0, mounted),
    ] {
        let mount = "mkdir$t(&AUTO='./a\\x00', 0x1ff)\n\
            mount$t(&AUTO='x\\x00', &AUTO='./a\\x00', &AUTO='tmpfs\\x00', 0x0, 0x0)";
        let racing =
            format!("{PIPE}\nread$t(r0, &AUTO=\"\"/9, AUTO) (async)\ngetuid() (async, rerun: 9)");
        let cases: &[(&str, &[i64])] = &[
            ("getuid()", &[user]),
            (mount, &mounting),
            (
                "open$t(&AUTO='/proc/sys/kernel/panic\\x00', 0x1, 0x0)",
                &[-libc::EACCES as i64],
            ),
            (&racing, &[0, EINTR, user]),
        ];
        let guest = GuestOptions {
            sandbox,
            cpus: 2,
            ..GuestOptions::default()
        };
        agree(guest, Options::default(), cases);
    }
}

#[test]
fn a_forked_child_makes_no_calls_and_no_other_process_can_be_named() {
    let program = parse("fork()\nvfork()\nkill(0xffffffff, 0x9)\ngetppid()\neventfd2$t(0x0, 0x0)");
    let c = in_c(
        &machine(&GuestOptions::default()),
        &[program],
        Options::default(),
    );
    assert_eq!(c, [[3, 4, 0, 1, 3].map(Some)]);
}

#[test]
fn results_are_printed_after_a_call_limits_the_keepers_files() {
    let program = parse("r0 = getpgrp()\nprlimit64(r0, 0x1, &AUTO={0x0, 0xffffffffffffffff}, 0x0)");
    let c = in_c(
        &machine(&GuestOptions::default()),
        &[program],
        Options::default(),
    );
    assert_eq!(c, [[1, 0].map(Some)]);
}

#[test]
fn missing_file_systems_are_mounted() {
    let folder = tempfile::tempdir().unwrap();
    let unmounting = r#"int umount2(const char *, int);
        int main(void) { return umount2("/dev/pts", 2) | umount2("/sys/kernel/debug", 2); }"#;
    std::fs::write(folder.path().join("setup.c"), unmounting).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-static", "-o", "setup", "setup.c"]);
    assert!(gcc.current_dir(&folder).status().unwrap().success());
    let machine = machine(&GuestOptions {
        setup: Some(folder.path().join("setup")),
        ..GuestOptions::default()
    });
    let program = parse(
        "open$t(&AUTO='/dev/pts/ptmx\\x00', 0x2, 0x0)
         open$t(&AUTO='/sys/kernel/debug/kcov\\x00', 0x2, 0x0)",
    );
    let c = in_c(&machine, &[program], Options::default());
    assert_eq!(c, [[Some(3), Some(4)]]);
}

/// Without what depends on the process that asks: addresses, ids, its folder and /proc's files.
fn comparable(program: &Program, results: &Results) -> Results {
    let target = &CALLS.target;
    let made = (program.calls.iter()).flat_map(|call| &target[call.id].produces);
    let mut made = made.flat_map(|&id| target.lineage(id));
    let text = program.to_text(target);
    let is_personal = made.any(|id| target[id].name == "pid")
        || ["'/proc/", "fork", "clone", "getcwd"]
            .iter()
            .any(|word| text.contains(word));
    let most = if is_personal { 0 } else { 1 << 24 };
    results.iter().map(|it| it.map(|it| it.min(most))).collect()
}

#[test]
fn generated_programs_agree() {
    let selection = Selection::new(&CALLS.target, &Choice::default()).unwrap();
    let enabled = selection.enabled().unwrap();
    let is_enabled = |name: &str| enabled.iter().any(|&id| CALLS.target[id].name == name);
    let is_built_in = |group: &str| !["calls", "odd"].contains(&group);
    let programs = generated(7, 150, |call| {
        is_built_in(&call.group) && is_enabled(&call.name)
    });
    let machine = machine(&GuestOptions::default());
    let agent = under_agent(&machine, &programs, 2, true);
    let c = in_c(&machine, &programs, Options::default());
    let is_shifted = |&at: &usize| c.get(at).is_none_or(|own| own.len() != agent[at].len());
    let first_odd = (0..programs.len())
        .find(is_shifted)
        .map(|at| programs[at].to_text(&CALLS.target));
    assert_eq!(c.len(), programs.len(), "{first_odd:?}");
    // Times and the like differ from run to run under the agent too.
    let (mut steady, mut differing) = (0, Vec::new());
    for (index, program) in programs.iter().enumerate() {
        let (first, second) = (&agent[index], &agent[programs.len() + index]);
        let [first, second, own] = [first, second, &c[index]].map(|it| comparable(program, it));
        if first == second {
            steady += 1;
            if first != own {
                let text = program.to_text(&CALLS.target);
                differing.push(format!(
                    "{text:.3000}agent: {first:?}\nC:     {:?}\n",
                    c[index]
                ));
            }
        }
    }
    // A timer or a child may or may not come before the next call.
    let report = differing.join("\n");
    println!(
        "{} of {steady} steady programs differ\n{report}",
        differing.len()
    );
    assert!(steady > 100 && differing.len() <= steady / 25);
}
