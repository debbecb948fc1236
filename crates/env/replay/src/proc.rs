//! Another process's mappings and memory, through `/proc`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::pid_t;

/// One line of `/proc/PID/maps`.
pub struct Mapping {
    pub start: u64,
    pub length: u64,
    pub protection: u64,
    pub offset: u64,
    /// A path, a name in brackets, or empty.
    pub name: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), letters, offset) = (text()?.split_once('-')?, text()?, hex(text()?)?);
        let bits = letters
            .bytes()
            .take(3)
            .enumerate()
            .map(|(bit, letter)| u64::from(letter != b'-') << bit);
        let name = OsStr::from_bytes(fields.nth(2).unwrap_or_default().trim_ascii_start());
        Some(Self {
            start: hex(start)?,
            length: hex(end)? - hex(start)?,
            protection: bits.sum(),
            offset,
            name: name.into(),
        })
    }

    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    pub fn is_vdso(&self) -> bool {
        self.name.as_os_str() == "[vdso]"
    }

    /// Its bytes. Pages past its file's end cannot be read, and stay zeros.
    pub fn read(&self, memory: &File) -> Vec<u8> {
        let mut bytes = vec![0; self.length as usize];
        let _ = memory.read_exact_at(&mut bytes, self.start);
        bytes
    }

    /// Whether it is the vDSO or one of its kin.
    pub fn is_the_kernels(&self) -> bool {
        self.name.as_os_str().as_bytes().starts_with(b"[v")
    }
}

pub fn mappings_of(pid: pid_t) -> io::Result<Vec<Mapping>> {
    let text = std::fs::read(format!("/proc/{pid}/maps"))?;
    let lines = text.split(|byte| *byte == b'\n');
    Ok(lines.filter_map(Mapping::parse).collect())
}

/// Where a process's heap begins.
pub fn first_break(pid: pid_t) -> io::Result<u64> {
    /// `start_brk` in proc(5), counted from the field after the program's name.
    const FIELD: usize = 44;
    let bytes = std::fs::read(format!("/proc/{pid}/stat"))?;
    let text = String::from_utf8_lossy(&bytes);
    let fields = text.rsplit(')').next().unwrap_or_default();
    let found = fields
        .split_whitespace()
        .nth(FIELD)
        .and_then(|it| it.parse().ok());
    found.ok_or(io::ErrorKind::InvalidData.into())
}

/// A process's memory, which can be written whatever its protection.
pub fn memory_of(pid: pid_t) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/{pid}/mem"))
}
