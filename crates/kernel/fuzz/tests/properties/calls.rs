//! The 32-bit entry, faults, reruns and concurrent calls.

use vm::GuestOptions;

use crate::rig::{CANARY, function, reaches, request, results, with_guest};

const EPERM: i64 = -1;
const EINTR: i64 = -4;
const EBADF: i64 = -9;
const EAGAIN: i64 = -11;
const ENOMEM: i64 = -12;
const ENODEV: i64 = -19;
const EINVAL: i64 = -22;
const ENOTTY: i64 = -25;

#[test]
fn the_32_bit_entry_takes_six_arguments_and_tells_errors_from_addresses() {
    with_guest(GuestOptions::default(), |rig| {
        let compat = function("canary_compat_ioctl");
        let calls = rig.run(&format!(
            "{CANARY}ioctl$t(r0, 0x1, 0x0) (arch: 32)\nioctl$t(r0, 0x1, 0x0)\n"
        ));
        assert_eq!(results(&calls), [3, ENOTTY, ENOTTY]);
        assert!(reaches(&calls[1], &compat) && !reaches(&calls[2], &compat));

        let mapped = rig.results("mmap$t(0x0, 0x1000, 0x3, 0x22, 0xffffffff, 0x0) (arch: 32)\n");
        assert!((1 << 31..1 << 32).contains(&mapped[0]), "{mapped:?}");

        // The sixth argument is the size of the mask, which is looked at before the descriptor.
        let wait = |size: &str| {
            format!("epoll_pwait$t(0x63, 0x0, 0x1, 0x0, &AUTO=0x0, {size}) (arch: 32)\n")
        };
        assert_eq!(rig.results(&(wait("0x8") + &wait("0x7"))), [EBADF, EINVAL]);

        let forked = rig.results("fork() (arch: 32)\nvfork() (arch: 32)\ngetuid()\n");
        assert!(
            forked[0] > 0 && forked[1] > forked[0] && forked[2] == 0,
            "{forked:?}"
        );
    });
}

#[test]
fn without_a_32_bit_entry_only_the_worker_is_lost() {
    let options = GuestOptions {
        append: vec!["ia32_emulation=0".into()],
        ..GuestOptions::default()
    };
    with_guest(options, |rig| {
        let calls = rig.run("getuid() (arch: 32)\n");
        assert!(calls[0].entered && calls[0].result.is_none());
        assert_eq!(rig.results("getuid()\n"), [0]);
    });
}

#[test]
fn a_fault_hits_the_allocation_and_the_call_that_it_names() {
    with_guest(GuestOptions::default(), |rig| {
        assert!(rig.abilities().faults);
        let mut allocate = |properties: &str| {
            let call = "ioctl$CANARY_ALLOC(r0, AUTO)";
            let calls = rig.run(&format!(
                "{CANARY}{call} {properties}\neventfd2$t(0x0, 0x0)\n"
            ));
            let injected: Vec<_> = calls.iter().map(|call| call.fault_injected).collect();
            (results(&calls), injected)
        };
        for properties in [
            "(fail_nth: 1)",
            "(fail_nth: 1, async)",
            "(fail_nth: 1, arch: 32)",
        ] {
            assert_eq!(
                allocate(properties),
                (vec![3, ENOMEM, 4], vec![false, true, false])
            );
        }
        // It allocates once, and the rest of the countdown must not reach the next call.
        for properties in ["", "(fail_nth: 2)"] {
            assert_eq!(allocate(properties), (vec![3, 0, 4], vec![false; 3]));
        }
        let closes_the_countdown = "close$t(0x3a) (fail_nth: 1)\neventfd2$t(0x0, 0x0)\n";
        assert_eq!(rig.results(closes_the_countdown)[1], 3);
        assert_eq!(rig.results("eventfd2$t(0x0, 0x0) (fail_nth: 99)\n"), [3]);
    });
}

#[test]
fn a_rerun_makes_the_call_that_many_more_times() {
    with_guest(GuestOptions::default(), |rig| {
        for (properties, next) in [("", 4), ("(rerun: 5)", 9)] {
            let open = "eventfd2$t(0x0, 0x0)";
            assert_eq!(
                rig.results(&format!("{open} {properties}\n{open}\n")),
                [3, next]
            );
        }
    });
}

#[test]
fn a_concurrent_call_blocks_beside_the_later_ones_and_ends_with_its_program() {
    with_guest(GuestOptions::default(), |rig| {
        let (open, read) = (
            "r0 = eventfd2$t(0x0, 0x0)\n",
            "read$t(r0, &AUTO=\"\"/8, 0x8)",
        );
        let write = "write$t(r0, &AUTO=\"0100000000000000\", 0x8)\n";
        assert_eq!(
            rig.results(&format!("{open}{read}\n{write}")),
            [3, EINTR, 8]
        );
        let calls = rig.run(&format!("{open}{read} (async)\n{write}"));
        assert_eq!(results(&calls), [3, 8, 8]);
        let reading = function("eventfd_read");
        assert!(reaches(&calls[1], &reading) && !reaches(&calls[2], &reading));

        // More than there are threads, and nothing wakes them.
        let stuck = open.to_owned() + &format!("{read} (async, rerun: 9)\n").repeat(6);
        let next = format!("r0 = eventfd2$t(0x0, 0x800)\n{read}\nunshare$t(0x10000)\n");
        let runs = rig.all(&[request(&stuck), request(&next)]);
        assert_eq!(results(&runs[0])[1..], [EINTR; 6]);
        assert!(runs[0][1..].iter().all(|call| call.blocked));
        // Only a process with one thread may unshare its thread group.
        assert_eq!(results(&runs[1]), [3, EAGAIN, 0]);
        assert_eq!(
            rig.results("getuid() (async)\nunshare$t(0x10000)\n"),
            [0, EINVAL]
        );

        let used = format!("r0 = eventfd2$t(0x1, 0x0) (async)\nsched_yield()\n{read}\n");
        assert_eq!(rig.results(&used), [3, 0, 8]);
    });
}

#[test]
fn a_concurrent_call_gets_a_processor_of_its_own() {
    let options = GuestOptions {
        cpus: 2,
        ..GuestOptions::default()
    };
    with_guest(options, |rig| {
        // Only a task that may run on the second processor alone has to move to the first.
        let moving = function("stop_one_cpu_nowait");
        for (properties, moves) in [("", false), ("(async)", true)] {
            let calls = rig.run(&format!(
                "sched_setaffinity$t(0x0, 0x8, &AUTO=0x1) {properties}\n"
            ));
            assert_eq!(results(&calls), [0]);
            assert_eq!(reaches(&calls[0], &moving), moves);
        }
    });
}

#[test]
fn numbers_that_would_harm_the_agent_are_refused_or_undone() {
    with_guest(GuestOptions::default(), |rig| {
        for entry in ["", "(arch: 32)"] {
            let program = format!(
                "{CANARY}ioctl$t(r0, 0x541d, 0x0) {entry}\nioctl$t(r0, 0xc0045877, 0x0) {entry}\n\
                 ioctl$t(r0, 0x541c, 0x0) {entry}\nsyslog$t(0x6, 0x0, 0x0) {entry}\n\
                 syslog$t(0x8, 0x0, 0x1) {entry}\nsyslog$t(0x1, 0x0, 0x0) {entry}\n"
            );
            assert_eq!(
                rig.results(&program),
                [3, EPERM, EPERM, ENOTTY, EPERM, EPERM, 0]
            );
            let open = "eventfd2$t(0x0, 0x0)\n";
            assert_eq!(rig.results(&format!("close$t(0x1) {entry}\n")), [0]);
            assert_eq!(rig.results(open), [3]);
        }
    });
}

#[test]
fn a_call_with_a_pinned_command_is_contained_like_the_one_that_it_became() {
    with_guest(GuestOptions::default(), |rig| {
        let socket = "r0 = socket$t(0x2, 0x2, 0x0)\n";
        let look = "ioctl$SIOCGIFINDEX_t(r0, 0x8933, &AUTO='lo')\n";
        let rename =
            "ioctl$SIOCGIFINDEX_t(r0, 0x8923!, &AUTO=\"6c6f000000000000000000000000000078\")\n";
        assert_eq!(
            rig.results(&format!("{socket}{rename}{look}")),
            [3, 0, ENODEV]
        );
        assert_eq!(rig.results(&format!("{socket}{look}")), [3, 0]);
    });
}
