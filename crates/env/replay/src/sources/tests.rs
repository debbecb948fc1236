use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::address::{Address, join, text};
use super::*;
use crate::recording::{Head, Kind};

#[test]
fn a_path_has_one_name_however_it_is_spelt() {
    for (folder, path, name) in [
        ("", "./a//b", "a/b"),
        ("a/b", "../../../c", "../c"),
        ("a", "/etc/../../x", "/x"),
        ("/usr", "lib/.", "/usr/lib"),
        ("a", "..", "."),
        ("/", "..", "/"),
    ] {
        assert_eq!(join(folder, path), name);
    }
}

#[test]
fn addresses_read_as_people_write_them() {
    let name = |bytes: &[u8]| Address::parse(bytes).map(|address| address.to_string());
    assert_eq!(name(b"\x02\0\0\x50\x7f\0\0\x01").unwrap(), "127.0.0.1:80");
    assert_eq!(
        name(b"\x0a\0\0\x35\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01").unwrap(),
        "[::1]:53"
    );
    assert_eq!(
        name(b"\x0a\0\0\x35\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\x01").unwrap(),
        "127.0.0.1:53"
    );
    assert_eq!(name(b"\x01\0/run/x\0junk").unwrap(), "/run/x");
    assert_eq!(name(b"\x01\0\0x\x1b").unwrap(), "@x\\u{1b}");
    assert_eq!(name(b"\x01\0"), None);
    assert_eq!(name(b"\x02\0\0\x50"), None);
}

#[test]
fn a_name_is_cut_where_the_kernel_would_refuse_it() {
    assert_eq!(text(&[b'a'; 4095]).len(), 4095);
    assert_eq!(text(&vec![b'a'; 1 << 20]).len(), 4096);
    let address = Address::parse(&[&[1, 0][..], &vec![b'a'; 1 << 20]].concat());
    assert_eq!(address.unwrap().to_string().len(), 4096);
}

fn event() -> impl Strategy<Value = Event> {
    use libc::*;
    let number = prop::sample::select(vec![
        SYS_read,
        SYS_write,
        SYS_openat,
        SYS_close,
        SYS_close_range,
        SYS_dup2,
        SYS_socket,
        SYS_socketpair,
        SYS_bind,
        SYS_connect,
        SYS_accept,
        SYS_recvmmsg,
        SYS_sendmsg,
        SYS_recvmsg,
        SYS_sendfile,
        SYS_mmap,
        SYS_fchdir,
        SYS_shutdown,
    ]);
    let word = || prop_oneof![4 => 0..5u64, 1 => any::<u64>()];
    let bytes = prop_oneof![
        vec(any::<u8>(), 0..60),
        Just(b"\x02\0\0\x50\x7f\0\0\x01".to_vec()),
        Just(b"\x14\0\0\0\0\0\0\0\x01\0\0\0\x01\0\0\0\x03\0\0\0".to_vec()),
    ];
    let piece = (1..=17u32, bytes).prop_map(|(role, bytes)| Piece {
        role: Role::from_number(role).unwrap(),
        address: 0,
        bytes,
    });
    (
        number,
        [word(), word(), word(), word(), word(), word()],
        word(),
        vec(piece, 0..6),
    )
        .prop_map(|(number, args, result, pieces)| Event {
            head: Head {
                number: number as u32,
                args,
                result: result as i64,
                ..Head::new(Kind::Call)
            },
            pieces,
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_events_give_numbered_messages_with_plain_names(events in vec(event(), 0..60)) {
        let (mut table, mut common, mut transfers) = (Table::new(1, &Default::default()), Common::default(), Vec::new());
        events.iter().for_each(|event| table.follow(event, &mut common, &mut transfers));
        let mut number = 0;
        for transfer in transfers {
            if let Transfer::Message(message) = transfer {
                number += 1;
                prop_assert_eq!(message.number, number);
                prop_assert!(!message.source.name.is_empty() && !message.source.name.contains(char::is_control));
            }
        }
    }

    #[test]
    fn any_bytes_become_plain_text(bytes in vec(any::<u8>(), 0..40)) {
        prop_assert!(!text(&bytes).contains(char::is_control));
    }
}
