//! Mutants do to a descriptor only what Linux can.

use std::collections::BTreeSet;

use trapline_patch::{Descriptor, Kind, Message, Mutator, Step, Tokens};

use crate::{input, mutants, output, patch, recording};

/// The errors that a message's mutants hold, and then the other things that they do to it.
fn done_to(message: Message, descriptor: Descriptor) -> String {
    let messages = recording([Message {
        descriptor,
        ..message
    }]);
    let mut done = BTreeSet::new();
    for mutant in mutants(&mut Mutator::new(Tokens::default(), 5), &messages, 1).take(1500) {
        assert!(mutant.patch.is_possible(&messages), "{}", mutant.patch);
        let text = mutant.patch.to_string();
        let errors = text.lines().filter_map(|it| it.strip_prefix("  error "));
        done.extend(errors.map(str::to_owned));
        let steps = mutant.patch.steps(1).unwrap();
        let words = steps.iter().filter_map(|step| match step {
            Step::Data(_) => Some("data"),
            Step::Short(_) => Some("short"),
            _ => None,
        });
        done.extend(
            words
                .chain(steps.is_empty().then_some("drop"))
                .map(str::to_owned),
        );
    }
    Vec::from_iter(done).join(" ")
}

#[test]
fn a_read_goes_wrong_only_as_its_descriptor_allows() {
    use Descriptor::*;
    for (descriptor, kind, expected) in [
        (File, Kind::Mapping, "ENODEV ENOMEM data"),
        (Pipe, Kind::Pipe, "EAGAIN EINTR data drop short"),
        (Terminal, Kind::Pipe, "EAGAIN EINTR EIO data drop short"),
        (
            Tcp,
            Kind::Stream,
            "EAGAIN ECONNRESET EINTR ETIMEDOUT data drop short",
        ),
        (Udp, Kind::Datagram, "EAGAIN EINTR data drop"),
        (
            ConnectedUdp,
            Kind::Datagram,
            "EAGAIN ECONNREFUSED EINTR data drop",
        ),
        (Events, Kind::Datagram, "EAGAIN EINTR"),
        (NetlinkListener, Kind::Datagram, "EAGAIN EINTR ENOBUFS"),
        (Netlink, Kind::Datagram, ""),
        (Random, Kind::Other, "data"),
        (Constant, Kind::File, ""),
    ] {
        let done = done_to(input("a", kind, "12345678"), descriptor);
        assert_eq!(done, expected, "{descriptor:?}");
    }
    let file = done_to(input("a", Kind::File, "12345678"), File);
    assert!(
        file.starts_with("EIO ") && !file.contains("short"),
        "{file}"
    );
}

#[test]
fn a_write_goes_wrong_only_as_its_descriptor_allows() {
    use Descriptor::*;
    for (descriptor, kind, length, expected) in [
        (File, Kind::File, 8, "EDQUOT EFBIG EIO ENOSPC short"),
        (MemoryFile, Kind::File, 8, "ENOSPC short"),
        (Pipe, Kind::File, 4096, "EAGAIN EINTR EPIPE"),
        (Pipe, Kind::Pipe, 4097, "EAGAIN EINTR EPIPE short"),
        (UnixStream, Kind::Stream, 8, "EAGAIN EINTR EPIPE"),
        (UnixDatagram, Kind::Datagram, 8, "EAGAIN ECONNREFUSED EINTR"),
        (Terminal, Kind::Pipe, 8, "EAGAIN EINTR EIO short"),
        (Events, Kind::Datagram, 8, ""),
        (Loop, Kind::Pipe, 8, ""),
        (Constant, Kind::Pipe, 8, ""),
    ] {
        let done = done_to(output("a", kind, vec![0; length]), descriptor);
        assert_eq!(done, expected, "{descriptor:?}");
    }
}

#[test]
fn a_stored_patch_that_linux_could_not_bring_about_is_known_as_such() {
    let messages = recording([output("a", Kind::Pipe, "ab")]);
    let fails_with = |error| patch(&format!("message 1\nerror {error}\nrecorded"));
    assert!(fails_with("EPIPE").is_possible(&messages));
    assert!(!fails_with("ENOBUFS").is_possible(&messages));
}
