//! The events of an `env` recording, as the kernel half takes a trace.

use calltable::Arg;
use env::recording::{Event, Kind, Piece, Recording, Role, flag};
use trace::{Importer, LeftOut, Memory, Traced, What};

/// The room that a call is given for a message, if none came.
const USUAL_ROOM: u64 = 256;
const CLONE_FILES: u64 = 0x400;
const EFAULT: i64 = -14;

/// A process's threads share all that an import follows, so each process is one task.
pub fn feed(recording: &Recording, importer: &mut Importer) -> base::Result<()> {
    let folder = recording.first_folder().as_os_str().as_encoded_bytes();
    importer.take(trace::Event {
        task: 1,
        time: 0,
        what: What::Folder(folder.into()),
    });
    let open = |task| {
        let events = recording.events(task)?.with_given_memory();
        Ok(events.flat_map(move |event| match event {
            Ok(event) => {
                let time = event.head.time;
                let all = happenings(&event).into_iter().flatten();
                Vec::from_iter(all.map(|what| Ok(trace::Event { task, time, what })))
            }
            Err(error) => vec![Err(error)],
        }))
    };
    let tasks = recording.processes().iter().map(|it| it.number).collect();
    trace::merge(tasks, open, |event| importer.take(event))
}

fn happenings(event: &Event) -> [Option<What>; 2] {
    let head = &event.head;
    let fork = event.forked().map(|child| What::Fork {
        child,
        shares_descriptors: calltable::lookup(head.number).is_some_and(|it| it.name() == "clone")
            && head.args[0] & CLONE_FILES != 0,
    });
    let what = match Kind::from_number(head.kind) {
        Some(Kind::Start) => Some(What::Exec),
        Some(Kind::End) => Some(What::Exit),
        Some(Kind::Call) if !head.has(flag::CHILD) => Some(call(event)),
        _ => None,
    };
    [fork, what]
}

fn call(event: &Event) -> What {
    let head = &event.head;
    let Some(known) = calltable::lookup(head.number) else {
        return What::Unusable(LeftOut::Undescribed, format!("syscall_{}", head.number));
    };
    let mut call = Traced::new(known.name(), &[], head.result);
    for piece in &event.pieces {
        match piece.role {
            Role::Path => (call.memory).put(piece.address, &[&piece.bytes, &[0][..]].concat()),
            Role::Copied | Role::Local | Role::Peer | Role::File | Role::Command => {}
            Role::Content | Role::Library | Role::Protection => {}
            _ => call.memory.put(piece.address, &piece.bytes),
        }
    }
    for (index, (kind, value)) in known.args().iter().zip(head.args).enumerate() {
        call.args[index] = match kind {
            Arg::Int | Arg::Fd | Arg::DirFd => value as i32 as u64,
            Arg::Flags => (value as u32).into(),
            // An empty string has no piece.
            Arg::Path | Arg::Text
                if value != 0 && head.result != EFAULT && call.memory.at(value).is_empty() =>
            {
                call.memory.add(&[0])
            }
            _ => value,
        };
    }
    if event.piece(Role::State).is_none() {
        add_vectors(&mut call, known.args().get(1), &event.pieces);
    }
    What::Call(call)
}

/// The roles of a message's parts in one direction.
struct Roles {
    data: Role,
    address: Role,
    control: Role,
    boundary: Role,
}

const SENT: Roles = Roles {
    data: Role::Sent,
    address: Role::SentAddress,
    control: Role::SentControl,
    boundary: Role::SentBoundary,
};
const RECEIVED: Roles = Roles {
    data: Role::Received,
    address: Role::ReceivedAddress,
    control: Role::ReceivedControl,
    boundary: Role::ReceivedBoundary,
};

/// A recording has the parts of a message, and not the `iovec`s and headers that led to them.
fn add_vectors(call: &mut Traced, kind: Option<&Arg>, pieces: &[Piece]) {
    let roles = match kind {
        Some(Arg::SentVector | Arg::SentHeader | Arg::SentHeaders) => &SENT,
        Some(Arg::ReceivedVector | Arg::ReceivedHeader | Arg::ReceivedHeaders) => &RECEIVED,
        _ => return,
    };
    let (memory, args) = (&mut call.memory, &mut call.args);
    match kind {
        Some(Arg::SentVector | Arg::ReceivedVector) => {
            [args[1], args[2]] = vector(memory, pieces, roles);
        }
        Some(Arg::SentHeader | Arg::ReceivedHeader) => {
            let header = header(memory, pieces, roles);
            args[1] = memory.add_words(&header);
        }
        _ => {
            let count = call.result.max(1) as usize;
            let messages = pieces.split(|it| it.role == roles.boundary);
            // The kernel's writes come first, and those of `sendmmsg` are only its counts.
            let messages = Vec::from_iter(messages.take(count).map(|it| header(memory, it, roles)));
            args[1] = memory.add_words(messages.as_flattened());
            args[2] = messages.len() as u64;
        }
    }
}

/// The address of an array of `iovec`, and its length.
fn vector(memory: &mut Memory, pieces: &[Piece], roles: &Roles) -> [u64; 2] {
    let parts = pieces.iter().filter(|it| it.role == roles.data);
    let mut parts = Vec::from_iter(parts.map(|it| [it.address, it.bytes.len() as u64]));
    if parts.is_empty() {
        let room = if roles.data == Role::Sent {
            0
        } else {
            USUAL_ROOM
        };
        parts.push([memory.add(&[0]), room]);
    }
    [memory.add_words(parts.as_flattened()), parts.len() as u64]
}

/// The words of an `mmsghdr`, which starts with a `msghdr`.
fn header(memory: &mut Memory, pieces: &[Piece], roles: &Roles) -> [u64; 8] {
    let [[name, mut name_length], [control, control_length]] =
        [roles.address, roles.control].map(|role| {
            let piece = pieces.iter().find(|it| it.role == role);
            piece.map_or([0, 0], |it| [it.address, it.bytes.len() as u64])
        });
    // An IPv4 address is recorded without its padding.
    if name_length == 8 && memory.at(name).starts_with(&[2, 0]) {
        name_length = 16;
    }
    let [parts, count] = vector(memory, pieces, roles);
    [
        name,
        name_length,
        parts,
        count,
        control,
        control_length,
        0,
        0,
    ]
}
