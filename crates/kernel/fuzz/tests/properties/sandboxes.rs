//! Each sandbox takes away what it should, and leaves the agent its work.

use vm::{GuestOptions, Sandbox};

use crate::rig::{
    CANARY, REMOTE_TRIES, Rig, comparing, function, reaches, request, results, with_guest,
};

/// Who it is; whether it may use a raw socket, mount, and open a file of the real root's.
const POWERS: &str = "getuid()\nsocket$t(0x2, 0x3, 0x1)\n\
    mount$t(&AUTO='none\\x00', &AUTO='/sys\\x00', &AUTO='tmpfs\\x00', 0x0, 0x0)\n\
    open$t(&AUTO='/proc/sys/kernel/panic\\x00', 0x1, 0x0)\n";

fn check(sandbox: Sandbox, powers: [i64; 4]) {
    let options = GuestOptions {
        sandbox,
        ..GuestOptions::default()
    };
    with_guest(options, |rig| {
        assert_eq!(rig.results(POWERS), powers);
        programs_leave_nothing_behind(rig);
        every_property_works(rig);
        assert_eq!(rig.results(POWERS), powers);
    });
}

fn programs_leave_nothing_behind(rig: &mut Rig<'_>) {
    // More than there are folders before the file system is replaced.
    let mkdir = "mkdir$t(&AUTO='./file0\\x00', 0x0)\n";
    let requests: Vec<_> = (0..300).map(|_| request(&mkdir.repeat(2))).collect();
    for run in rig.all(&requests) {
        assert_eq!(results(&run), [0, -17]);
    }

    let look = "msgget$t(0x1, 0x0)\nr1 = socket$t(0x2, 0x2, 0x0)\n\
        ioctl$SIOCGIFINDEX_t(r1, 0x8933, &AUTO='lo')\n";
    let spoil = "msgget$t(0x1, 0x3b6)\nr0 = socket$t(0x2, 0x2, 0x0)\n\
        ioctl$SIOCSIFNAME_t(r0, 0x8923, &AUTO=\"6c6f000000000000000000000000000078\")\n";
    let runs = rig.all(&[request(&format!("{spoil}{look}")), request(look).clean()]);
    assert_eq!(results(&runs[0])[3], 0);
    assert_eq!(results(&runs[1]), [-2, 3, 0]);
}

fn every_property_works(rig: &mut Rig<'_>) {
    let program = format!(
        "{CANARY}ioctl$CANARY_ALLOC(r0, AUTO) (fail_nth: 1)\n\
         ioctl$CANARY_DEFER(r0, AUTO, 0x1) (remote)\n"
    );
    let concurrent = format!("{CANARY}ioctl$CANARY_MAGIC32(r0, AUTO, 0x1) (async)\n");
    let runs = rig.all(&[request(&program), comparing(&program), request(&concurrent)]);
    assert!(runs[0][1].fault_injected && runs[1][1].fault_injected);
    let deferred = function("canary_deferred");
    assert!((0..REMOTE_TRIES).any(|_| reaches(&rig.run(&program)[2], &deferred)));
    assert!(!runs[1][2].comparisons.is_empty());
    assert!(reaches(&runs[2][1], &function("canary_magic32")));
    let blocked = rig.run("r0 = eventfd2$t(0x0, 0x0)\nread$t(r0, &AUTO=\"\"/8, 0x8)\n");
    assert!(blocked[1].blocked);
}

#[test]
fn with_no_sandbox_calls_are_made_by_root() {
    check(Sandbox::None, [0, 3, 0, 4]);
}

#[test]
fn a_user_has_no_capabilities() {
    check(Sandbox::User, [65534, -1, -1, -13]);
}

#[test]
fn root_of_the_namespaces_has_power_only_over_them() {
    check(Sandbox::Namespace, [0, 3, 0, -13]);
}
