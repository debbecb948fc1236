//! Reads the records of a guest's survey. The guest may have written anything.

use std::collections::{BTreeMap, BTreeSet};

use kernel_protocol::survey::{
    ANY_PROTOCOL, CONTENT, DEVICES, END, FAMILY, FILE, FILE_SYSTEMS, POLICY, SOCKET,
};

use crate::controller::Controller;
use crate::model::{Device, File, FileSystem, Model, Socket};

const MAJORS: u32 = 1 << 12;
const KIND_MASK: u32 = 0o170_000;
const CHARACTER_DEVICE: u32 = 0o020_000;
const BLOCK_DEVICE: u32 = 0o060_000;
const REGULAR_FILE: u32 = 0o100_000;

/// Also says whether the survey came to its end.
pub fn read_survey(mut records: &[u8]) -> (Model, bool) {
    let (mut model, mut is_whole) = (Model::default(), false);
    let mut registered = &[][..];
    let mut controller = Controller::default();
    let mut sockets = BTreeMap::<(u16, u16), Vec<u16>>::new();
    while let Some((tag, body)) = next_record(&mut records) {
        match (tag, body) {
            (FAMILY, _) => controller.family(body),
            (POLICY, _) => controller.policy(body),
            (FILE_SYSTEMS, _) => model.file_systems = file_systems(body),
            (DEVICES, _) => registered = body,
            (FILE, _) => model.files.extend(file(body)),
            (CONTENT, _) => {
                let text = String::from_utf8_lossy(body);
                if let Some((path, content)) = text.split_once('\0')
                    && let Some(file) = model.files.get_mut(path)
                {
                    file.content = content.into();
                }
            }
            (SOCKET, &[a, b, c, d, e, f]) => {
                let [family, kind, protocol] = [[a, b], [c, d], [e, f]].map(u16::from_le_bytes);
                let protocols = sockets.entry((family, kind)).or_default();
                protocols.extend((protocol != ANY_PROTOCOL).then_some(protocol));
            }
            (END, _) => is_whole = true,
            _ => {}
        }
    }
    controller.add_to(&mut model);
    add_missing_nodes(&String::from_utf8_lossy(registered), &mut model);
    let socket = |((family, kind), protocols)| Socket {
        family,
        kind,
        protocols,
    };
    model.sockets = sockets.into_iter().map(socket).collect();
    (model, is_whole)
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&tag, rest) = records.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let body;
    (body, *records) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((tag, body))
}

/// For each character device in /proc/devices whose major number no node has.
fn add_missing_nodes(listing: &str, model: &mut Model) {
    let nodes = model.files.values().filter_map(|it| it.device);
    let mut majors = BTreeSet::from_iter(nodes.filter(|it| !it.block).map(|it| it.major));
    let lines = listing.lines().take_while(|it| !it.is_empty());
    for (major, name) in lines.filter_map(|it| it.trim().split_once(' ')) {
        if let Some(major) = major
            .parse()
            .ok()
            .filter(|&it| it < MAJORS && majors.insert(it))
        {
            let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            let device = Some(Device {
                block: false,
                major,
                minor: 0,
                lacks_node: true,
            });
            let file = File {
                device,
                readable: true,
                writable: true,
                ..File::default()
            };
            model.files.entry(format!("/dev/{name}")).or_insert(file);
        }
    }
}

fn file_systems(text: &[u8]) -> BTreeMap<String, FileSystem> {
    let file_system = |(mark, name): (&str, &str)| {
        let needs_device = mark != "nodev";
        (
            name.to_owned(),
            FileSystem {
                needs_device,
                ..FileSystem::default()
            },
        )
    };
    let text = String::from_utf8_lossy(text);
    let lines = text.lines().filter_map(|line| line.split_once('\t'));
    lines.map(file_system).collect()
}

fn file(body: &[u8]) -> Option<(String, File)> {
    let (numbers, path) = body.split_at_checked(12)?;
    let number = |at: usize| u32::from_le_bytes(numbers.as_chunks().0[at]);
    let (mode, major, minor) = (number(0), number(1), number(2));
    let device = match mode & KIND_MASK {
        REGULAR_FILE => None,
        kind @ (CHARACTER_DEVICE | BLOCK_DEVICE) => Some(Device {
            block: kind == BLOCK_DEVICE,
            major,
            minor,
            lacks_node: false,
        }),
        _ => return None,
    };
    let file = File {
        device,
        readable: mode & 0o444 != 0,
        writable: mode & 0o222 != 0,
        ..File::default()
    };
    let path = str::from_utf8(path).ok()?;
    let is_plain = path.starts_with('/') && !path.contains(char::is_control);
    is_plain.then(|| (path.into(), file))
}
