//! Comparisons, and the coverage of deferred work.

use vm::{Abilities, CallResult, GuestOptions};

use crate::rig::{
    CANARY, REMOTE_TRIES, comparing, function, reaches, request, results, with_guest,
};

fn compared(call: &CallResult, bytes: u8, constant: u64, ours: u64) -> bool {
    let mut all = call.comparisons.iter().filter(|it| it.constant);
    all.any(|it| (it.bytes, it.first, it.second) == (bytes, constant, ours))
}

#[test]
fn comparisons_give_away_magic_values_and_unlisted_commands() {
    with_guest(GuestOptions::default(), |rig| {
        assert!(rig.abilities().comparisons);
        let program = format!(
            "{CANARY}ioctl$CANARY_MAGIC32(r0, AUTO, 0x1234)\n\
             ioctl$CANARY_MAGIC64(r0, AUTO, &AUTO=0x5678) (async)\nioctl$CANARY_ARM(r0, AUTO)\n"
        );
        let calls = rig.all(&[comparing(&program)]).remove(0);
        assert!(compared(&calls[1], 4, 0x5ca1_ab1e, 0x1234));
        assert!(compared(&calls[2], 8, 0x7e57_ca9a_27b1_d5ed, 0x5678));
        assert!(compared(&calls[3], 4, 0xcb9d, 0xcb03));
        assert!(!compared(&calls[3], 4, 0x5ca1_ab1e, 0x1234));
        assert_eq!(
            rig.results(&format!("{CANARY}ioctl$t(r0, 0xcb9d, 0x0)\n")),
            [3, 1]
        );
    });
}

#[test]
fn switching_modes_keeps_the_worker_and_spoils_no_trace() {
    with_guest(GuestOptions::default(), |rig| {
        let magic = function("canary_magic32");
        let program =
            |at: u64| format!("{CANARY}ioctl$CANARY_MAGIC32(r0, AUTO, {at:#x})\ngetpid()\n");
        // Enough to go round the buffer, and too few to wear a worker out.
        let requests: Vec<_> = (0..240)
            .map(|at| if at % 3 == 0 { request } else { comparing }(&program(at)))
            .collect();
        let runs = rig.all(&requests);
        for (calls, at) in runs.iter().zip(0..) {
            assert_eq!(results(calls), results(&runs[0]));
            assert_eq!(reaches(&calls[1], &magic), at % 3 == 0);
            assert_eq!(compared(&calls[1], 4, 0x5ca1_ab1e, at), at % 3 != 0);
            assert_ne!(calls[1].signal.is_empty(), calls[1].comparisons.is_empty());
        }
    });
}

#[test]
fn deferred_work_counts_for_a_remote_call_alone() {
    with_guest(GuestOptions::default(), |rig| {
        assert!(rig.abilities().remote);
        let (own, deferred) = (function("canary_defer"), function("canary_deferred"));
        let defer =
            |properties: &str| format!("{CANARY}ioctl$CANARY_DEFER(r0, AUTO, 0x7) {properties}\n");
        // A worker that has traced comparisons has lost its handle.
        let requests = [
            request(&defer("(remote)")),
            request(&defer("")),
            comparing(&defer("(remote)")),
            request(&defer("(remote)")),
        ];
        let mut ever_deferred = [false; 4];
        for _ in 0..REMOTE_TRIES {
            let runs = rig.all(&requests);
            let reached_own = Vec::from_iter(runs.iter().map(|run| reaches(&run[1], &own)));
            assert_eq!(reached_own, [true, true, false, true]);
            for (ever, run) in ever_deferred.iter_mut().zip(&runs) {
                *ever |= reaches(&run[1], &deferred);
            }
        }
        assert_eq!(ever_deferred, [true, false, false, true]);
    });
}

#[test]
fn what_the_guest_cannot_trace_still_runs() {
    let options = GuestOptions {
        blind: true,
        ..GuestOptions::default()
    };
    with_guest(options, |rig| {
        let only_faults = Abilities {
            faults: true,
            ..Abilities::default()
        };
        assert_eq!(rig.abilities(), only_faults);
        let calls = rig
            .all(&[comparing("getuid() (remote)\ngetuid() (async)\n")])
            .remove(0);
        assert_eq!(results(&calls), [0, 0]);
        assert!(calls.iter().all(|call| call.comparisons.is_empty()));
    });
}
