//! Makes a recording of the input, with sound checksums, and reads it as `env show`, `env replay`
//! and `env fuzz` do before they start a process. Nothing is replayed.

#![no_main]

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::LazyLock;

use env::execute::Script;
use env::recording::{self, Head, Kind, Recording, Role};
use env_protocol::PieceHead;
use libfuzzer_sys::arbitrary::{self, Unstructured};
use tempfile::TempDir;
use zerocopy::IntoBytes;

const PROCESSES: usize = 3;
const LIBRARY: &[u8] = &[7; 64];
/// A socket address of each family, a descriptor that is passed, a pair of them, and paths.
const CONTENTS: &[&[u8]] = &[
    b"\x02\0\0\x50\x7f\0\0\x01",
    b"\x02\0\0\0\0\0\0\0",
    b"\x0a\0\0\x35\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01",
    b"\x01\0socket\0",
    b"\x14\0\0\0\0\0\0\0\x01\0\0\0\x01\0\0\0\x03\0\0\0",
    b"\x03\0\0\0\x04\0\0\0",
    b"/dev/fd/3",
    b"../a/./b",
    // Long enough to be remembered, and a reference to the first such piece.
    &[b'a'; 512],
    b"\x01\0\0\0\0\0\0\0\0\0\0\0",
];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("recording")).unwrap();
    fs::write(folder.path().join("library"), LIBRARY).unwrap();
    folder
});

/// Most are small, as descriptors and counts are.
fn word(input: &mut Unstructured) -> arbitrary::Result<u64> {
    Ok(match input.arbitrary::<u8>()? {
        small @ ..0xc0 => u64::from(small) % 12,
        0xc0..0xe0 => i64::from(input.arbitrary::<i8>()?) as u64,
        0xe0..0xf0 => input.arbitrary::<u16>()?.into(),
        _ => input.arbitrary()?,
    })
}

fn some_bytes<'a>(input: &mut Unstructured<'a>) -> arbitrary::Result<&'a [u8]> {
    let length = usize::from(input.arbitrary::<u8>()?);
    input.bytes(length.min(input.len()))
}

/// How a library's piece ends, if it names the one file that may be opened.
fn own_library() -> Vec<u8> {
    let path = FOLDER.path().join("library");
    let path = path.as_os_str().as_encoded_bytes();
    [blake3::hash(LIBRARY).as_bytes(), path].concat()
}

fn add_event(stream: &mut Vec<u8>, input: &mut Unstructured) -> arbitrary::Result<()> {
    let mut head = Head::new(Kind::Call);
    match input.arbitrary::<u8>()? {
        u8::MAX => {
            stream.extend(some_bytes(input)?);
            return Ok(());
        }
        kind @ 0xf0.. => head.kind = u32::from(kind) % 10,
        _ => {}
    }
    head.number = input.int_in_range(0..=511)?;
    for number in head
        .args
        .iter_mut()
        .chain([&mut head.time, &mut head.child])
    {
        *number = word(input)?;
    }
    (head.result, head.flags) = (word(input)? as i64, word(input)? as u32);
    stream.extend(head.as_bytes());
    for _ in 0..input.int_in_range(0..=5)? {
        let role = Role::from_number(input.int_in_range(1..=21)?).unwrap_or(Role::Repeat);
        let bytes = match input.arbitrary()? {
            true if role == Role::Library => {
                [[word(input)?, word(input)?].as_bytes(), &own_library()].concat()
            }
            true => input.choose(CONTENTS)?.to_vec(),
            false => some_bytes(input)?.to_vec(),
        };
        stream.extend(PieceHead::new(role, word(input)?, bytes.len() as u64).as_bytes());
        stream.extend(bytes);
    }
    stream.extend(PieceHead::default().as_bytes());
    Ok(())
}

/// Overwriting a file makes some file systems flush it.
fn replace(path: &Path, bytes: &[u8]) {
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

/// The first byte says whether the files or the index are spoilt too.
fn store(folder: &Path, input: &mut Unstructured) -> arbitrary::Result<()> {
    let manner: u8 = input.arbitrary()?;
    let (place, scrap) = match manner {
        0xfe.. => (usize::from(input.arbitrary::<u16>()?), some_bytes(input)?),
        _ => (0, &[][..]),
    };
    let spoil = |bytes: &mut Vec<u8>| {
        let start = place % bytes.len();
        bytes.splice(start..=start, scrap.iter().copied());
    };
    let start = [
        Head::new(Kind::Start).as_bytes(),
        PieceHead::default().as_bytes(),
    ]
    .concat();
    let mut streams = vec![start];
    while !input.is_empty() {
        let process = input.int_in_range(0..=PROCESSES - 1)?;
        streams.resize(streams.len().max(process + 1), Vec::new());
        add_event(&mut streams[process], input)?;
    }
    let processes = (1..).zip(&streams).map(|(number, stream)| {
        let mut packed = zstd::bulk::compress(stream, 1).unwrap();
        if manner == 0xfe {
            spoil(&mut packed);
        }
        replace(&folder.join(format!("process-{number}.zst")), &packed);
        let parent = (number > 1).then(|| (number - 1).to_string());
        format!(
            r#"{{"number":{number},"pid":{number},"parent":{},"command":["a"],"images":1,
            "ending":{{"killed":9}},"calls":0,"printed":0,"seal":{{"bytes":{},"blake3":"{}"}}}}"#,
            parent.as_deref().unwrap_or("null"),
            packed.len(),
            blake3::hash(&packed)
        )
    });
    let processes = Vec::from_iter(processes).join(",");
    let mut json = format!(r#"{{"processes":[{processes}],"warnings":[]}}"#).into_bytes();
    if manner == 0xff {
        spoil(&mut json);
    }
    let head = format!("trapline recording 1\n{}\n", blake3::hash(&json));
    replace(&folder.join("index"), &[head.as_bytes(), &json].concat());
    Ok(())
}

fn read(dir: &Path) -> env::Result<()> {
    let recording = Recording::open(dir)?;
    let mut names_other_files = false;
    for process in recording.processes() {
        assert!(!process.ending.to_string().is_empty());
        for event in recording.events(process.number)?.flatten() {
            assert!(!recording::describe(&event).contains(char::is_control));
            let mut libraries = event.pieces.iter().filter(|it| it.role == Role::Library);
            names_other_files |= libraries.any(|it| it.bytes.get(16..) != Some(&own_library()));
        }
    }

    let tallies = env::sources::tally(&recording, |_| true)?;
    let mut counts = [0; PROCESSES + 1];
    env::sources::messages(&recording, |message| {
        counts[message.process as usize] += 1;
        assert_eq!(message.number, counts[message.process as usize]);
        assert!(!message.source.name.contains(char::is_control));
        ControlFlow::<()>::Continue(())
    })?;
    let tallied = tallies
        .iter()
        .map(|it| it.input.messages + it.output.messages);
    assert_eq!(tallied.sum::<u64>(), counts.iter().sum::<u64>());

    let capture = dir.join("capture");
    env::pcap::write(&recording, &capture, |_| true)?;
    fs::remove_file(capture).unwrap();

    if !names_other_files {
        for process in recording.processes() {
            let script = Script::new(&recording, process.number)?;
            for message in script.messages() {
                assert!(script.bytes(message).len() as u64 <= message.length || message.library);
            }
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dir = FOLDER.path();
    if store(&dir.join("recording"), &mut Unstructured::new(bytes)).is_ok()
        && let Err(error) = read(dir)
    {
        assert!(!error.to_string().is_empty());
    }
});
