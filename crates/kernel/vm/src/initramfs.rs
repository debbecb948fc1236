//! The guest's whole file system: the agent, this run's token, and the user's modules and set-up
//! program.

use std::io::{self, Write};
use std::path::Path;

use base::{Error, Result};
use cpio::newc;
use kernel_protocol::boot;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, elf};

use super::modules::Modules;

pub const AGENT: &[u8] = include_bytes!(env!("TRAPLINE_AGENT"));

const MAX_SETUP_BYTES: u64 = 64 << 20;

pub fn write(
    out: impl Write,
    token: &str,
    setup: Option<&[u8]>,
    modules: &Modules,
    command_line: &[String],
) -> io::Result<()> {
    let list = modules.list(command_line);
    let mut entries = vec![
        (newc::Builder::new("dev").mode(0o040_755), &[][..]),
        (
            newc::Builder::new("dev/console")
                .mode(0o020_600)
                .rdev_major(5)
                .rdev_minor(1),
            &[],
        ),
        (file("/init"), AGENT),
        (file(boot::TOKEN_FILE), token.as_bytes()),
        (file(boot::MODULE_LIST), list.as_bytes()),
    ];
    for (index, module) in modules.iter().enumerate() {
        entries.push((
            file(&format!("{}{index}", boot::MODULE_FILE)),
            &module.bytes,
        ));
    }
    entries.extend(setup.map(|program| (file(boot::SETUP_FILE), program)));
    archive(out, entries)
}

/// The kernel unpacks archives that follow one another.
pub fn append(out: impl Write, files: &[(&str, &[u8])]) -> io::Result<()> {
    archive(out, files.iter().map(|it| (file(it.0), it.1)).collect())
}

fn file(path: &str) -> newc::Builder {
    newc::Builder::new(path.trim_start_matches('/')).mode(0o100_700)
}

fn archive(mut out: impl Write, entries: Vec<(newc::Builder, &[u8])>) -> io::Result<()> {
    for (entry, contents) in entries {
        let mut writer = entry.write(&mut out, contents.len() as u32);
        writer.write_all(contents)?;
        writer.finish()?;
    }
    newc::trailer(out).map(drop)
}

pub fn read_setup(path: &Path) -> Result<Vec<u8>> {
    let refuse = |why: &str| Error::bad_input(format!("--setup {}: {why}", path.display()));
    let metadata = path
        .metadata()
        .map_err(|error| refuse(&error.to_string()))?;
    if !metadata.is_file() || metadata.len() > MAX_SETUP_BYTES {
        return Err(refuse("not a file of at most 64 MiB"));
    }
    let program = std::fs::read(path).map_err(|error| refuse(&error.to_string()))?;
    match is_static(&program) {
        Some(true) => Ok(program),
        Some(false) => Err(refuse("it needs shared libraries, and the guest has none")
            .help("link it with -static")),
        None => Err(refuse("not an x86 ELF program, and the guest has no shell")
            .help("build it with cc -static")),
    }
}

/// `None` if it is no x86 program at all.
fn is_static(program: &[u8]) -> Option<bool> {
    fn check<Elf: FileHeader<Endian = Endianness>>(program: &[u8]) -> Option<bool> {
        let file = ElfFile::<Elf>::parse(program).ok()?;
        let machine = file.elf_header().e_machine(file.endian());
        let segments = file.elf_program_headers();
        ([elf::EM_X86_64, elf::EM_386].contains(&machine) && !segments.is_empty()).then(|| {
            segments
                .iter()
                .all(|part| part.p_type(file.endian()) != elf::PT_INTERP)
        })
    }
    check::<elf::FileHeader64<_>>(program).or_else(|| check::<elf::FileHeader32<_>>(program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_needs_no_shared_library() {
        // A copy, since embedded bytes are not aligned as an ELF header must be.
        assert_eq!(is_static(&Vec::from(AGENT)), Some(true));
    }

    #[test]
    fn a_dynamic_set_up_program_is_refused() {
        let error = read_setup(&std::env::current_exe().unwrap());
        assert!(error.is_err());
        assert_eq!(is_static(&std::fs::read("/bin/sh").unwrap()), Some(false));
        assert_eq!(is_static(b"#!/bin/sh\n"), None);
    }
}
