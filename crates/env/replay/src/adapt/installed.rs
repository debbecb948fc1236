//! The files that a new build gets from this machine: programs and libraries, the loader's own files,
//! and what `/proc/self` says of the process itself. They are only ever read.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use env_protocol::Role;

use crate::proc::{self, Mapping};
use crate::record::leak_check;
use crate::record::libraries::Libraries;
use crate::recording::{Event, Invocation, Library, Piece, is_elf, open_regular};

const LOADER_FILES: [&[u8]; 2] = [b"/etc/ld.so.", b"/etc/ld-musl-"];
const OWN_FILES: [&[u8]; 4] = [b"maps", b"exe", b"environ", b"cmdline"];
/// Larger reads are made in parts.
const CHUNK: u64 = 1 << 20;

fn own_file(path: &[u8]) -> Option<&[u8]> {
    (path.strip_prefix(b"/proc/self/")).filter(|name| OWN_FILES.contains(name))
}

/// Whether a file that is no library must still be read anew for each build.
pub fn belongs_to_build(path: &[u8]) -> bool {
    own_file(path).is_some() || LOADER_FILES.iter().any(|start| path.starts_with(start))
}

enum Installed {
    Real(PathBuf),
    Made(Vec<u8>),
}

pub struct Installation<'a> {
    pid: i32,
    pub memory: File,
    invocation: &'a Invocation,
    libraries: &'a mut Libraries,
    /// By the numbers that the runtime knows them by.
    files: Vec<Installed>,
    /// Where libraries are mapped, oldest first.
    code: Vec<(Range<u64>, Library)>,
}

impl<'a> Installation<'a> {
    pub fn new(
        pid: i32,
        invocation: &'a Invocation,
        libraries: &'a mut Libraries,
    ) -> std::io::Result<Self> {
        Ok(Self {
            pid,
            memory: proc::memory_of(pid)?,
            invocation,
            libraries,
            files: Vec::new(),
            code: Vec::new(),
        })
    }

    pub fn follow(&mut self, event: &Event) {
        for piece in event.pieces.iter().filter(|it| it.role == Role::Library) {
            let place = |it: Library| (piece.address..piece.address.saturating_add(it.length), it);
            self.code
                .extend(Library::from_bytes(&piece.bytes).map(place));
        }
    }

    /// The file whose code lies at an address, and the offset in it.
    fn code_at(&self, address: u64) -> Option<(&Path, u64)> {
        let (range, library) = self.code.iter().rfind(|it| it.0.contains(&address))?;
        Some((&library.path, address - range.start + library.offset))
    }

    pub fn chooses_buffers(&self, address: u64) -> bool {
        let found = self.code_at(address);
        found.is_some_and(|(path, at)| self.libraries.chooses_buffers_at(path, at) == Some(true))
    }

    /// Linux shows a stack as one mapping, and programs take its size from that.
    fn maps(&self) -> Option<Vec<u8>> {
        let mut all = proc::mappings_of(self.pid).ok()?;
        all.dedup_by(|next, last| {
            let joins =
                last.start + last.length == next.start && last.protection == next.protection;
            last.length += if joins { next.length } else { 0 };
            joins
        });
        let line = |it: &Mapping| {
            let letter = |bit: usize| {
                if it.protection >> bit & 1 != 0 {
                    &"rwx"[bit..=bit]
                } else {
                    "-"
                }
            };
            let (end, letters) = (it.start + it.length, String::from_iter((0..3).map(letter)));
            format!("{:08x}-{end:08x} {letters}p 00000000 00:00 0 \n", it.start)
        };
        Some(String::from_iter(all.iter().map(line)).into())
    }

    fn own(&self, name: &[u8], caller: Option<&Path>) -> Option<Installed> {
        let joined = |words: &[std::ffi::OsString]| {
            let ended = words.iter().map(|word| [word.as_bytes(), b"\0"].concat());
            Vec::from_iter(ended.flatten())
        };
        let environment = || joined(&self.invocation.environment);
        let is_sanitizer = || {
            caller
                .and_then(|it| fs::read(it).ok())
                .is_some_and(|it| leak_check::reads_options(&it))
        };
        Some(Installed::Made(match name {
            b"exe" => return Some(Installed::Real(self.invocation.program.clone())),
            b"maps" => self.maps()?,
            b"cmdline" => joined(&self.invocation.arguments),
            _ if is_sanitizer() => leak_check::without_leak_check(&environment()),
            _ => environment(),
        }))
    }

    /// Numbers the file at a path, if it belongs to the build. `caller` has made the call.
    pub fn find(&mut self, call: i64, path: &Path, caller: u64) -> Option<u64> {
        let (bytes, caller) = (
            path.as_os_str().as_bytes(),
            self.code_at(caller).map(|it| it.0),
        );
        let name = caller.and_then(Path::file_name).map(OsStr::as_bytes);
        let opens = matches!(call, libc::SYS_open | libc::SYS_openat);
        // The loader gives up on a folder that it does not find.
        let is_searched = !opens && name.is_some_and(|name| name.starts_with(b"ld-"));
        let found = match own_file(bytes) {
            _ if matches!(call, libc::SYS_readlink | libc::SYS_readlinkat) => {
                own_file(bytes).filter(|name| *name == b"exe")?;
                Installed::Made(self.invocation.program.as_os_str().as_bytes().into())
            }
            Some(name) => self.own(name, caller)?,
            None if is_elf(path)
                || belongs_to_build(bytes) && path.is_file()
                || is_searched && path.is_dir() =>
            {
                Installed::Real(path.canonicalize().ok()?)
            }
            None => return None,
        };
        self.files.push(found);
        Some(self.files.len() as u64 - 1)
    }

    /// The piece that says which file a path or a descriptor has led to.
    pub fn name(&self, file: u64) -> Option<Piece> {
        let Installed::Real(path) = self.files.get(file as usize)? else {
            return None;
        };
        Some(Piece {
            role: Role::File,
            address: 0,
            bytes: path.as_os_str().as_bytes().into(),
        })
    }

    /// Its device, inode, mode and size.
    pub fn status(&self, file: u64) -> Option<[u64; 4]> {
        Some(match self.files.get(file as usize)? {
            Installed::Made(_) => [0, file + 1, (libc::S_IFREG | 0o444).into(), 0],
            Installed::Real(path) => {
                let it = path.metadata().ok()?;
                [it.dev(), it.ino(), it.mode().into(), it.len()]
            }
        })
    }

    /// Copies some of a file to the program's memory, and says how much.
    pub fn read(&self, file: u64, address: u64, length: u64, offset: u64) -> Option<u64> {
        let real = match self.files.get(file as usize)? {
            Installed::Real(path) => open_regular(path).ok()?,
            Installed::Made(bytes) => {
                let rest = bytes.get(offset as usize..)?;
                let part = &rest[..rest.len().min(length as usize)];
                self.memory.write_all_at(part, address).ok()?;
                return Some(part.len() as u64);
            }
        };
        let (mut done, mut chunk) = (0, vec![0; length.min(CHUNK) as usize]);
        loop {
            let room = &mut chunk[..(length - done).min(CHUNK) as usize];
            let count = real.read_at(room, offset.checked_add(done)?).ok()?;
            if count == 0 {
                return Some(done);
            }
            let place = address.checked_add(done)?;
            self.memory.write_all_at(&room[..count], place).ok()?;
            done += count as u64;
        }
    }

    /// Fills a mapping, and returns the pieces from which a replay does the same.
    pub fn map(&mut self, file: u64, mapping: &Mapping, flags: i32) -> Option<Vec<Piece>> {
        let length = self.read(file, mapping.start, mapping.length, mapping.offset)?;
        let is_code =
            flags & libc::MAP_DENYWRITE != 0 || mapping.protection as i32 & libc::PROT_EXEC != 0;
        let named = match self.files.get(file as usize)? {
            Installed::Real(path) if is_code => self.libraries.name(path, mapping, &self.memory),
            _ => None,
        };
        let stored = || {
            let mut bytes = vec![0; length as usize];
            self.memory.read_exact_at(&mut bytes, mapping.start).ok()?;
            Some(vec![Piece {
                role: Role::Content,
                address: mapping.start,
                bytes,
            }])
        };
        let pieces = named.or_else(stored)?;
        Some(self.name(file).into_iter().chain(pieces).collect())
    }
}
