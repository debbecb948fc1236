//! What a call needs of a kernel, going by its description, and how to ask a guest for that.

use std::fmt;

use base::text::{safe_bytes, safe_line};
use kernel_protocol::pseudo::{BLOCK_DEVICE, CHARACTER_DEVICE, LOOP_CONTROL, Pseudo};
use kernel_protocol::step::{DATA_START, Operand, Step};
use syzlang::{BufferKind, CallDef, IntValues, Kind, Target};

use super::as_pseudo;

const KERNEL_FOLDERS: [&[u8]; 3] = [b"/dev/", b"/proc/", b"/sys/"];

/// Each is a name, without the zero at its end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    /// It is looked up and not opened, so no driver runs.
    Path(Vec<u8>),
    Family(Vec<u8>),
    FileSystem(Vec<u8>),
}

/// Any one of these will do. Never empty.
pub type Need = Vec<Question>;

impl Question {
    /// Emits one call.
    pub fn put(&self, emit: &mut dyn FnMut(Step<'_>)) {
        let (name, number, second) = match self {
            Self::Path(name) => (name, libc::SYS_access as u32, 0),
            Self::Family(name) => (name, Pseudo::GenetlinkFamily.number(), u64::MAX),
            Self::FileSystem(name) => (name, libc::SYS_fsopen as u32, 0),
        };
        write_name(name, emit);
        emit(Step::Call {
            number,
            args: [DATA_START, second, 0, 0, 0, 0].map(Operand::Const),
            slot: None,
        });
    }

    pub fn errno_of_lack(&self) -> i32 {
        match self {
            Self::Path(_) | Self::Family(_) => libc::ENOENT,
            Self::FileSystem(_) => libc::ENODEV,
        }
    }

    /// Why a call is disabled.
    pub fn lack(&self) -> String {
        match self {
            Self::Path(_) => format!("the guest has no {self}"),
            _ => format!("the kernel lacks {self}"),
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match self {
            Self::Path(name) => ("", name),
            Self::Family(name) => ("the generic netlink family ", name),
            Self::FileSystem(name) => ("the file system ", name),
        };
        write!(f, "{kind}{}", safe_bytes(name, safe_line))
    }
}

/// Puts a string at the start of the data area.
pub fn write_name(name: &[u8], emit: &mut dyn FnMut(Step<'_>)) {
    let name = &name[..name.len().min(libc::PATH_MAX as usize - 1)];
    emit(Step::Write {
        offset: 0,
        bytes: &[name, b"\0"].concat(),
    });
}

/// The call needs each of these.
pub fn needs(target: &Target, call: &CallDef) -> Vec<Need> {
    // The guest has shown that it has what derived calls need.
    if call.attributes.derived {
        return Vec::new();
    }
    let strings = |index: usize| strings(target, call, index);
    let device = |path: &str| vec![Question::Path(path.into())];
    let kinds = |index: usize| Vec::from_iter(strings(index).into_iter().map(Question::FileSystem));
    let mut needs = match as_pseudo(call) {
        None if call.base_name() == "mount" && call.args.len() > 2 => vec![kinds(2)],
        None if matches!(call.base_name(), "open" | "openat" | "openat2") => {
            let mut paths = (0..call.args.len()).map(|index| kernels_paths(strings(index)));
            Vec::from_iter(paths.find(|need| !need.is_empty()))
        }
        Some(Pseudo::OpenDev) => vec![match first_number(target, call, 0) {
            Some(kind @ (CHARACTER_DEVICE | BLOCK_DEVICE)) => numbered(target, call, kind),
            _ => kernels_paths(with_digits(&strings(0))),
        }],
        Some(Pseudo::GenetlinkFamily) => {
            vec![strings(0).into_iter().map(Question::Family).collect()]
        }
        Some(Pseudo::MountImage) => {
            // Descriptions give tmpfs an image too, which is always empty.
            let has_image = first_number(target, call, 5) != Some(0) && strings(0) != [b"tmpfs"];
            let mut needs = Vec::from_iter(has_image.then(|| device(LOOP_CONTROL)));
            needs.push(kinds(0));
            needs
        }
        Some(other) => {
            let definition = other.definition();
            let kinds = definition.mounts.then(|| kinds(0));
            Vec::from_iter(definition.path.map(device).into_iter().chain(kinds))
        }
        None => Vec::new(),
    };
    needs.retain(|need| !need.is_empty());
    needs
}

/// The values that an argument may point to.
pub fn strings(target: &Target, call: &CallDef, index: usize) -> Vec<Vec<u8>> {
    let Kind::Pointer { to, .. } = target[call.args[index].ty].kind else {
        return Vec::new();
    };
    let Kind::Buffer(BufferKind::String { values, .. }) = &target[to].kind else {
        return Vec::new();
    };
    let before_zero = |value: &Vec<u8>| value.iter().copied().take_while(|&it| it != 0).collect();
    values.iter().map(before_zero).collect()
}

/// The least that an argument is described with, if there is one.
fn first_number(target: &Target, call: &CallDef, index: usize) -> Option<u64> {
    let Kind::Int { values, .. } = &target[call.args[index].ty].kind else {
        return None;
    };
    match *values {
        IntValues::Const(first)
        | IntValues::Range { min: first, .. }
        | IntValues::Proc { start: first, .. } => Some(first),
        _ => None,
    }
}

/// None of them if one lies elsewhere, since a missing file there may be one that the call makes.
fn kernels_paths(paths: Vec<Vec<u8>>) -> Need {
    let is_the_kernels = |path: &Vec<u8>| KERNEL_FOLDERS.iter().any(|it| path.starts_with(it));
    match paths.iter().all(is_the_kernels) {
        true => paths.into_iter().map(Question::Path).collect(),
        false => Vec::new(),
    }
}

/// Each path with one digit in the place of every `#`. A kind of device that is there at all has
/// such a name.
fn with_digits(paths: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let filled = |path: &[u8], digit: u8| {
        Vec::from_iter(
            path.iter()
                .map(|&byte| if byte == b'#' { digit } else { byte }),
        )
    };
    let all = (b'0'..=b'9').flat_map(|digit| paths.iter().map(move |path| filled(path, digit)));
    all.collect()
}

fn numbered(target: &Target, call: &CallDef, kind: u64) -> Need {
    let folder = if kind == BLOCK_DEVICE {
        "block"
    } else {
        "char"
    };
    let minor = first_number(target, call, 2).unwrap_or(0) as u8;
    let path = |major: u64| format!("/sys/dev/{folder}/{}:{minor}", major as u8);
    let major = first_number(target, call, 1);
    Vec::from_iter(major.map(|major| Question::Path(path(major).into())))
}
