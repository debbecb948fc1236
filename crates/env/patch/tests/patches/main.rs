mod crossing;
mod descriptors;
mod files;
mod follow_ups;
mod inputs;
mod mutating;
mod reaching;
mod shrinking;
mod stored;

use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use trapline_patch::{Descriptor, Direction, Kind, Message, Messages, Mutant, Mutator, Patch};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn input(source: &str, kind: Kind, bytes: impl AsRef<[u8]>) -> Message {
    Message {
        number: 0,
        source: source.into(),
        kind,
        descriptor: match kind {
            Kind::File | Kind::Mapping => Descriptor::File,
            Kind::Pipe => Descriptor::Pipe,
            Kind::Stream => Descriptor::Tcp,
            Kind::Datagram => Descriptor::Udp,
            Kind::Other => Descriptor::Unknown,
        },
        direction: Direction::In,
        call: "read".into(),
        bytes: bytes.as_ref().to_vec(),
        chosen: true,
        start: 0,
    }
}

fn output(source: &str, kind: Kind, bytes: impl AsRef<[u8]>) -> Message {
    Message {
        direction: Direction::Out,
        call: "write".into(),
        ..input(source, kind, bytes)
    }
}

/// Process 1, with these messages numbered from one.
fn recording(list: impl IntoIterator<Item = Message>) -> Messages {
    let numbered = (1..).zip(list).map(|(number, it)| Message {
        number,
        start: number,
        ..it
    });
    Messages::new(1, numbered.collect())
}

const PEER: &str = "tcp:127.0.0.1:50312@127.0.0.1:80";

fn server() -> Messages {
    recording([
        input("settings", Kind::File, "mode = calm\nlimit = 10\n"),
        input(PEER, Kind::Stream, "GET /index HTTP/1.0\r\n\r\n"),
        output(PEER, Kind::Stream, "HTTP/1.0 200 OK\r\n\r\n"),
        input(PEER, Kind::Stream, "QUIT\r\n"),
        input("table", Kind::Mapping, [0; 64]),
        input("udp:127.0.0.1:53", Kind::Datagram, b"\0\x01\x04test\0"),
    ])
}

/// A patch of process 1 that branches at its first message.
fn patch(edits: &str) -> Patch {
    let text = format!("trapline patch 1\nprocess 1\nbranch 1\n{edits}");
    text.parse().unwrap()
}

fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// Mutants of the recording itself, at one message.
fn mutants<'a>(
    mutator: &'a mut Mutator,
    messages: &'a Messages,
    branch: u64,
) -> impl Iterator<Item = Mutant> + 'a {
    let (parent, mut rng) = (Patch::new(1, branch), rng(1));
    std::iter::from_fn(move || mutator.mutate(messages, &parent, None, &mut rng))
}

/// All that a message's place delivers.
fn delivered(patch: &Patch, messages: &Messages, number: u64) -> Vec<u8> {
    let message = messages.get(number).unwrap();
    let Some(steps) = patch.steps(number) else {
        return message.bytes.clone();
    };
    let parts = steps.iter().filter_map(|step| step.bytes(message));
    parts.flatten().copied().collect()
}

fn holds(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    let part = part.as_ref();
    bytes.windows(part.len()).any(|window| window == part)
}
