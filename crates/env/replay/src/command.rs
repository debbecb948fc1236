//! Finding the program that a command names, and refusing one that cannot be recorded.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::recording::open_regular;
use crate::{Error, Result};

/// The kernel follows so many scripts to their interpreter, and reads so much of each.
const MAX_SCRIPTS: usize = 5;
const HEAD_BYTES: u64 = 256;
const X86_64: u8 = 62;

pub fn refusal(command: &OsStr, reason: impl Display, help: &str) -> Error {
    Error::bad_input(format!("cannot run {command:?}: {reason}")).help(help)
}

pub fn changes_identity(path: &Path) -> bool {
    let setgid = libc::S_ISGID | libc::S_IXGRP;
    path.metadata()
        .is_ok_and(|file| file.mode() & libc::S_ISUID != 0 || file.mode() & setgid == setgid)
}

pub fn resolve(name: &OsStr) -> Result<PathBuf> {
    let program = match name.as_bytes().contains(&b'/') {
        true => PathBuf::from(name),
        false => {
            let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
            let mut paths = std::env::split_paths(&folders)
                .map(|folder| Path::new(".").join(folder).join(name));
            let found = paths
                .find(|path| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok());
            found.ok_or_else(|| {
                refusal(
                    name,
                    "command not found",
                    "check its spelling and PATH, or give its path",
                )
            })?
        }
    };
    let mut path = program.clone();
    for depth in 0..MAX_SCRIPTS {
        let subject = if depth == 0 {
            "it".to_owned()
        } else {
            format!("its interpreter {path:?}")
        };
        match inspect(&path) {
            Ok(Some(interpreter)) => path = interpreter,
            Ok(None) => break,
            Err((reason, help)) => return Err(refusal(name, format!("{subject} {reason}"), help)),
        }
    }
    Ok(program)
}

/// Returns a script's interpreter, or why the file will not do and what would help.
fn inspect(path: &Path) -> Result<Option<PathBuf>, (&'static str, &'static str)> {
    if !path.exists() {
        return Err(("was not found", "check the path"));
    }
    if !path.is_file() || rustix::fs::access(path, Access::EXEC_OK).is_err() {
        return Err((
            "is not an executable file",
            "name a program, and check its permissions",
        ));
    }
    let mut head = Vec::new();
    if open_regular(path)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .is_err()
    {
        return Err((
            "cannot be read",
            "a replay needs to read the program; check its permissions",
        ));
    }
    match head.as_slice() {
        [b'#', b'!', line @ ..] => {
            let mut words = line.split(|byte| b" \t\n".contains(byte));
            Ok(words
                .find(|word| !word.is_empty())
                .map(|word| OsStr::from_bytes(word).into()))
        }
        [0x7f, b'E', b'L', b'F', 1, ..] => Err((
            "is a 32-bit program",
            "only x86-64 programs can be recorded; use a 64-bit build",
        )),
        [0x7f, b'E', b'L', b'F', ..] if head.get(18..20) != Some(&[X86_64, 0]) => Err((
            "is not an x86-64 program",
            "only x86-64 programs can be recorded",
        )),
        _ if changes_identity(path) => Err((
            "is setuid or setgid, and would lose its privileges",
            "record a copy of it without that bit",
        )),
        _ => Ok(None),
    }
}
