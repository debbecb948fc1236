//! The table against a made-up memory. No test here makes a call.

use libc::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trapline_calltable::{self as calltable, Arg, Descriptors, Flow, Known, Memory, Role, lookup};

const BASE: u64 = 0x1000;
const END: u64 = 0x3000;

#[derive(Clone)]
struct Pages(Vec<u8>);

impl Pages {
    fn new() -> Self {
        Self(vec![0; (END - BASE) as usize])
    }

    fn bytes(mut self, address: u64, bytes: &[u8]) -> Self {
        self.0[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn words(self, address: u64, words: &[u64]) -> Self {
        self.bytes(
            address,
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
        )
    }
}

impl Memory for Pages {
    fn read(&self, address: u64, out: &mut [u8]) -> bool {
        let rest = address
            .checked_sub(BASE)
            .and_then(|at| self.0.get(at as usize..));
        rest.and_then(|rest| rest.get(..out.len()))
            .map(|bytes| out.copy_from_slice(bytes))
            .is_some()
    }
}

type Regions = Vec<(u64, u64, Role)>;

fn six(args: &[u64]) -> [u64; 6] {
    std::array::from_fn(|at| args.get(at).copied().unwrap_or(0))
}

fn outputs(number: i64, args: &[u64], result: i64, old: &Pages, new: &Pages) -> (Regions, Known) {
    let before = calltable::before(number as u32, &six(args), old);
    let mut regions = Vec::new();
    let known = calltable::outputs(
        number as u32,
        &six(args),
        &before,
        result,
        new,
        &mut |region| {
            regions.push((region.address, region.length, region.role));
        },
    );
    (regions, known)
}

fn written(number: i64, args: &[u64], result: i64) -> Regions {
    outputs(number, args, result, &Pages::new(), &Pages::new()).0
}

fn inputs(number: i64, args: &[u64], result: i64, memory: &Pages) -> Regions {
    let mut regions = Vec::new();
    calltable::inputs(number as u32, &six(args), result, memory, &mut |region| {
        regions.push((region.address, region.length, region.role));
    });
    regions
}

#[test]
fn only_the_numbers_that_linux_leaves_unused_are_missing() {
    let missing: Vec<u32> = (0..=335)
        .chain(424..=462)
        .filter(|number| lookup(*number).is_none())
        .collect();
    assert_eq!(
        missing,
        [
            134, 156, 174, 177, 178, 180, 181, 182, 183, 184, 185, 205, 211, 212, 214, 215, 236
        ]
    );
    assert!(lookup(463).is_none() && lookup(u32::MAX).is_none());
}

#[test]
fn every_entry_refers_to_arguments_that_it_has() {
    for call in (0..463).filter_map(lookup) {
        let (name, args) = (call.name(), call.args());
        assert!(!name.is_empty());
        assert!(
            args.iter()
                .filter(|arg| matches!(arg, Arg::Updated(_)))
                .count()
                <= 2,
            "{name}"
        );
        for (at, arg) in args.iter().enumerate() {
            let counts = |index: usize| matches!(args.get(index), Some(Arg::Int | Arg::Long));
            let sound = match *arg {
                Arg::Items { limit: index, .. } | Arg::Array { count: index, .. } => {
                    counts(index.into())
                }
                Arg::Received | Arg::Sent | Arg::Address | Arg::PollFds => counts(at + 1),
                Arg::ReceivedVector | Arg::SentVector | Arg::ReceivedHeaders | Arg::SentHeaders => {
                    counts(at + 1)
                }
                Arg::OutAddress | Arg::OutSized => args.get(at + 1) == Some(&Arg::Ptr),
                Arg::DirFd => args.get(at + 1) == Some(&Arg::Path),
                Arg::Updated(size) => size <= 32,
                _ => true,
            };
            assert!(sound, "argument {at} of {name}");
        }
        match call.flow {
            Flow::None => {}
            Flow::In | Flow::Out => assert_eq!(call.descriptor_arg(), Some(0), "{name}"),
            Flow::Copy { from, to, .. } => {
                assert_eq!([args[from as usize], args[to as usize]], [Arg::Fd; 2])
            }
        }
    }
}

#[test]
fn structures_have_the_sizes_that_the_c_library_gives_them() {
    let cases: &[(i64, &[u64], usize)] = &[
        (SYS_fstat, &[0, BASE], size_of::<stat>()),
        (SYS_statx, &[0, 0, 0, 0, BASE], size_of::<statx>()),
        (SYS_fstatfs, &[0, BASE], size_of::<statfs>()),
        (SYS_uname, &[BASE], size_of::<utsname>()),
        (SYS_sysinfo, &[BASE], size_of::<sysinfo>()),
        (SYS_getrusage, &[0, BASE], size_of::<rusage>()),
        (SYS_times, &[BASE], size_of::<tms>()),
        (SYS_adjtimex, &[BASE], size_of::<timex>()),
        (SYS_getitimer, &[0, BASE], size_of::<itimerval>()),
        (SYS_sigaltstack, &[0, BASE], size_of::<stack_t>()),
        (SYS_mq_getsetattr, &[0, 0, BASE], size_of::<mq_attr>()),
        (SYS_epoll_wait, &[0, BASE, 9], size_of::<epoll_event>()),
        (SYS_fcntl, &[0, F_GETLK as u64, BASE], size_of::<flock>()),
        (SYS_ioctl, &[0, TIOCGWINSZ, BASE], size_of::<winsize>()),
        (SYS_ioctl, &[0, TCGETS2, BASE], size_of::<termios2>()),
        (SYS_ioctl, &[0, SIOCGIFMTU, BASE], size_of::<ifreq>()),
        (SYS_ioctl, &[0, SIOCGARP, BASE], size_of::<arpreq>()),
        (
            SYS_shmctl,
            &[0, IPC_STAT as u64, BASE],
            size_of::<shmid_ds>(),
        ),
        (
            SYS_msgctl,
            &[0, IPC_STAT as u64, BASE],
            size_of::<msqid_ds>(),
        ),
        (
            SYS_semctl,
            &[0, 0, IPC_STAT as u64, BASE],
            size_of::<semid_ds>(),
        ),
    ];
    for (number, args, size) in cases {
        assert_eq!(
            written(*number, args, 1),
            [(BASE, *size as u64, Role::Other)],
            "call {number}"
        );
        assert_eq!(written(*number, args, -EINVAL as i64), [], "call {number}");
    }
}

#[test]
fn a_result_larger_than_the_buffer_stays_inside_it() {
    assert_eq!(
        written(SYS_recvfrom, &[3, BASE, 4, MSG_TRUNC as u64], 900),
        [(BASE, 4, Role::Payload)]
    );
    assert_eq!(written(SYS_getxattr, &[0, 0, BASE, 0], 30), []);
    assert_eq!(written(SYS_getgroups, &[0xdead_0000_0000, BASE], 3), []);
}

#[test]
fn an_interrupted_call_has_outputs_too() {
    let interrupted = -EINTR as i64;
    assert_eq!(
        written(SYS_nanosleep, &[0, BASE], interrupted),
        [(BASE, 16, Role::Other)]
    );
    assert_eq!(written(SYS_nanosleep, &[0, BASE], 0), []);
    assert_eq!(
        written(SYS_poll, &[BASE, 3], interrupted),
        [(BASE, 24, Role::Other)]
    );
    let (old, new) = (
        Pages::new().words(BASE, &[5]),
        Pages::new().words(BASE, &[2]),
    );
    let args = [1, 0x2000, 0, 0, BASE];
    assert_eq!(
        outputs(SYS_select, &args, interrupted, &old, &new).0,
        [(BASE, 16, Role::Other)]
    );
    assert_eq!(outputs(SYS_select, &args, interrupted, &old, &old).0, []);
}

#[test]
fn a_descriptor_set_ends_where_memory_does() {
    assert_eq!(
        written(SYS_select, &[65, BASE], 1),
        [(BASE, 16, Role::Other)]
    );
    assert_eq!(
        written(SYS_select, &[1 << 20, END - 128], 1),
        [(END - 128, 128, Role::Other)]
    );
}

#[test]
fn an_address_is_cut_to_the_room_that_it_was_given() {
    let (old, new) = (
        Pages::new().words(BASE, &[4]),
        Pages::new().words(BASE, &[16]),
    );
    let (regions, _) = outputs(SYS_accept, &[3, 0x2000, BASE], 4, &old, &new);
    assert_eq!(
        regions,
        [(0x2000, 4, Role::Address), (BASE, 4, Role::Other)]
    );
}

#[test]
fn a_batch_of_messages_is_taken_apart() {
    let old = Pages::new()
        .words(BASE, &[0x2000, 128, 0x1100, 2, 0x2100, 24, 0, 7])
        .words(BASE + 64, &[0, 0, 0x1110, 1, 0, 0, 0, 2])
        .words(0x1100, &[0x2200, 4, 0x2300, 50]);
    let new = old.clone().words(BASE + 8, &[16]);
    assert_eq!(
        outputs(SYS_recvmmsg, &[3, BASE, 9], 2, &old, &new).0,
        [
            (0x2200, 4, Role::Payload),
            (0x2300, 3, Role::Payload),
            (0x2000, 16, Role::Address),
            (BASE + 8, 4, Role::Other),
            (0x2100, 24, Role::Control),
            (BASE + 40, 12, Role::Other),
            (BASE + 56, 4, Role::Boundary),
            (0x2300, 2, Role::Payload),
            (BASE + 104, 12, Role::Other),
            (BASE + 120, 4, Role::Boundary),
        ]
    );
}

#[test]
fn only_the_bytes_that_were_sent_are_inputs() {
    let memory = Pages::new().words(BASE, &[0x2000, 4, 0, 0, 0x2100, 50]);
    assert_eq!(
        inputs(SYS_writev, &[1, BASE, 3], 6, &memory),
        [(0x2000, 4, Role::Payload), (0x2100, 2, Role::Payload)]
    );
    assert_eq!(
        inputs(SYS_writev, &[1, BASE, 3], -EPIPE as i64, &memory),
        []
    );
}

#[test]
fn a_path_may_end_with_the_last_readable_byte() {
    let memory = Pages::new().bytes(END - 301, &[b'a'; 300]);
    assert_eq!(
        inputs(SYS_open, &[END - 301], -ENOENT as i64, &memory),
        [(END - 301, 300, Role::Path)]
    );
    assert_eq!(
        inputs(SYS_open, &[END - 301], 3, &memory.bytes(END - 1, b"a")),
        []
    );
}

#[test]
fn the_padding_of_an_address_is_no_input() {
    let memory = Pages::new()
        .bytes(BASE, b"\x01\0/run/x\0junk")
        .bytes(0x2000, b"\x01\0\0abstract");
    assert_eq!(
        inputs(SYS_connect, &[3, BASE, 110], 0, &memory),
        [(BASE, 8, Role::Address)]
    );
    assert_eq!(
        inputs(SYS_connect, &[3, 0x2000, 11], 0, &memory),
        [(0x2000, 11, Role::Address)]
    );
}

#[test]
fn an_unknown_request_is_admitted_unless_it_failed() {
    let known = |request, result| {
        outputs(
            SYS_ioctl,
            &[0, request, BASE],
            result,
            &Pages::new(),
            &Pages::new(),
        )
        .1
    };
    assert_eq!(known(0x4b72, 0), Known::No);
    assert_eq!(known(0x4b72, -ENOTTY as i64), Known::Yes);
    assert_eq!(known(FIONBIO, 0), Known::Yes);
}

#[test]
fn the_request_decides_what_fcntl_does() {
    let args = |command: i32| six(&[3, command as u64]);
    assert_eq!(
        calltable::descriptors(SYS_fcntl as u32, &args(F_DUPFD_CLOEXEC)),
        Descriptors::Duplicates
    );
    assert_eq!(
        calltable::descriptors(SYS_fcntl as u32, &args(F_GETFL)),
        Descriptors::None
    );
    assert!(calltable::may_block(SYS_fcntl as u32, &args(F_SETLKW)));
    assert!(!calltable::may_block(SYS_fcntl as u32, &args(F_SETLK)));
}

#[test]
fn only_transfers_without_a_position_wait() {
    let waits = |number: i64| calltable::may_block(number as u32, &[0; 6]);
    assert!(waits(SYS_read) && waits(SYS_preadv2) && !waits(SYS_pread64));
}

#[test]
fn descriptors_are_found_after_other_control_messages() {
    let control = Pages::new().words(BASE, &[28, 2 << 32 | 1, 0, 0, 24, 1 << 32 | 1, 9 << 32 | 7]);
    let mut found = Vec::new();
    calltable::passed_descriptors(&control.0[..56], &mut |descriptor| found.push(descriptor));
    assert_eq!(found, [7, 9]);
}

#[test]
fn a_message_passes_no_more_descriptors_than_the_kernel_allows() {
    let head = [16 + 800, 1u64 << 32 | 1].map(u64::to_le_bytes).concat();
    let control = [head, vec![0; 800]].concat().repeat(100);
    let mut passed = 0;
    calltable::passed_descriptors(&control, &mut |_| passed += 1);
    assert_eq!(passed, 253);
}

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..40u64,
        BASE..BASE + 256,
        END - 20..END + 4,
        u64::MAX - 70..=u64::MAX,
        any::<u64>()
    ]
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_arguments_give_sound_regions(
        args in [word(), word(), word(), word(), word(), word()],
        result in word(),
        words in prop::collection::vec(word(), 48),
    ) {
        let memory = Pages::new().words(BASE, &words);
        for number in 0..470 {
            let (mut regions, _) = outputs(number, &args, result as i64, &Pages::new(), &memory);
            regions.extend(inputs(number, &args, result as i64, &memory));
            for (address, length, _) in regions {
                prop_assert!(address != 0 && length != 0 && address.checked_add(length).is_some());
            }
        }
        let mut passed = 0;
        calltable::passed_descriptors(&memory.0[..384], &mut |_| passed += 1);
        prop_assert!(passed <= (384 - 16) / 4);
    }
}
