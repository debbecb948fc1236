//! A peer's guest: one emulated CPU, 2 GB, and nothing of the host's but an initramfs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base::Error;
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};

use crate::bench::Bench;
use crate::options::Part;
use crate::process::{self, Process};
use crate::trapline::Profile;

pub const QEMU: &str = "qemu-system-x86_64";
/// Where the guest finds the one host port that it may reach.
pub const FORWARDED_ADDRESS: &str = "10.0.2.100";
/// Where the libraries that a peer needs go.
const LIBRARY_FOLDER: &str = "lib/peer";

#[derive(Clone, Copy)]
pub enum Network {
    None,
    /// One connection to this port on loopback, and nothing else.
    Forward(u16),
}

pub struct Guest {
    kernel: PathBuf,
    initramfs: PathBuf,
    folder: PathBuf,
    /// The peer's path inside the guest.
    peer: String,
}

impl Guest {
    /// Writes an initramfs in which `binary` is called `name`.
    pub fn prepare(bench: &Bench, part: Part, binary: &Path, name: &str) -> Result<Self> {
        let init = bench.compile(part, "init", include_str!("../../data/peer_init.c"))?;
        let mut files = runtime_files(binary)?;
        files.insert("init".into(), init);
        files.insert(name.into(), binary.to_owned());
        let folder = bench.folder(part);
        let initramfs = folder.join("initramfs.cpio");
        write_initramfs(&initramfs, &files)?;
        Ok(Self {
            kernel: image(bench.kernel(Profile::Reference)?)?,
            initramfs,
            folder,
            peer: format!("/{name}"),
        })
    }

    /// Boots the guest with `qemu` and runs the peer in it. The process's output is the console.
    pub fn boot(
        &self,
        mut qemu: Command,
        network: Network,
        arguments: &str,
        boot: u32,
    ) -> Result<Process> {
        let line = format!(
            "console=ttyS0 quiet nokaslr panic=-1 oops=panic LD_LIBRARY_PATH=/{LIBRARY_FOLDER} -- {} {arguments}",
            self.peer
        );
        qemu.args(machine(network)).arg("-append").arg(line);
        qemu.arg("-kernel")
            .arg(&self.kernel)
            .arg("-initrd")
            .arg(&self.initramfs);
        Process::start(&mut qemu, &self.folder.join(format!("console-{boot}.log")))
    }
}

fn machine(network: Network) -> Vec<String> {
    let network = match network {
        Network::None => "-nic none".to_owned(),
        Network::Forward(port) => format!(
            "-device virtio-net-pci,netdev=rpc,romfile= -netdev user,id=rpc,restrict=on,ipv6=off,\
             guestfwd=tcp:{FORWARDED_ADDRESS}:{port}-tcp:127.0.0.1:{port},,nodelay=on"
        ),
    };
    let machine = "-nodefaults -no-user-config -no-reboot -display none -serial stdio \
        -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny \
        -accel tcg -smp 1 -m 2048";
    machine
        .split_whitespace()
        .chain(network.split_whitespace())
        .map(str::to_owned)
        .collect()
}

fn image(kernel: &Path) -> Result<PathBuf> {
    let places = [
        kernel.to_owned(),
        kernel.join("arch/x86/boot/bzImage"),
        kernel.join("bzImage"),
    ];
    places
        .into_iter()
        .find(|place| place.is_file())
        .with_context(|| {
            Error::failed(format!("{} holds no bzImage", kernel.display()))
                .help("give --kernel the image itself")
        })
}

/// The loader and the libraries that `binary` needs, by their paths inside the guest.
///
/// They are found by reading files alone: `ldd` may run the binary, and a peer must never run here.
fn runtime_files(binary: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let mut files = BTreeMap::new();
    let mut unread = vec![binary.to_owned()];
    while let Some(file) = unread.pop() {
        let needs = Needs::of(&file)
            .with_context(|| format!("cannot read {} as a 64-bit program", file.display()))?;
        if let Some(loader) = needs.loader {
            files.insert(loader.trim_start_matches('/').into(), loader.into());
        }
        for name in needs.libraries {
            let found = find_library(&name)?;
            if files
                .insert(Path::new(LIBRARY_FOLDER).join(name), found.clone())
                .is_none()
            {
                unread.push(found);
            }
        }
    }
    Ok(files)
}

struct Needs {
    loader: Option<String>,
    libraries: Vec<String>,
}

impl Needs {
    fn of(file: &Path) -> Result<Self> {
        let data = fs::read(file)?;
        let elf = ElfFile64::<object::Endianness>::parse(&*data)?;
        let (endian, sections) = (elf.endian(), elf.elf_section_table());
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut needs = Self {
            loader: None,
            libraries: Vec::new(),
        };
        for header in elf.elf_program_headers() {
            needs.loader = needs
                .loader
                .or(header.interpreter(endian, &*data)?.map(text));
        }
        if let Some((entries, strings)) = sections.dynamic(endian, &*data)? {
            let strings = sections.strings(endian, &*data, strings)?;
            for entry in entries {
                if entry.tag32(endian) == Some(object::elf::DT_NEEDED) {
                    needs.libraries.push(text(entry.string(endian, strings)?));
                }
            }
        }
        Ok(needs)
    }
}

fn find_library(name: &str) -> Result<PathBuf> {
    let found = process::output(process::command("cc").arg(format!("-print-file-name={name}")))?;
    let found = PathBuf::from(found.trim_end());
    // The compiler prints back a name that it cannot find.
    found.is_absolute().then_some(found).with_context(|| {
        Error::failed(format!("cannot find {name}, which the peer needs"))
            .help("link the peer statically")
    })
}

fn write_initramfs(path: &Path, files: &BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    let entry = |name: &Path, mode| cpio::NewcBuilder::new(&name.to_string_lossy()).mode(mode);
    let mut archive = BufWriter::new(File::create(path)?);
    let folders: BTreeSet<&Path> = files
        .keys()
        .flat_map(|name| name.ancestors().skip(1))
        .collect();
    for folder in folders
        .into_iter()
        .filter(|folder| !folder.as_os_str().is_empty())
    {
        entry(folder, 0o040_755).write(&mut archive, 0).finish()?;
    }
    for (name, source) in files {
        let data = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        let mut writer = entry(name, 0o100_755).write(&mut archive, data.len().try_into()?);
        writer.write_all(&data)?;
        writer.finish()?;
    }
    Ok(cpio::newc::trailer(archive)?.flush()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_has_no_route_out() {
        let alone = machine(Network::None).join(" ");
        assert!(alone.contains("-nic none") && !alone.contains("-netdev"));
        let forwarded = machine(Network::Forward(7)).join(" ");
        assert!(forwarded.contains("restrict=on") && forwarded.contains("-tcp:127.0.0.1:7,"));
        for arguments in [alone, forwarded] {
            assert!(arguments.contains("-nodefaults") && arguments.contains("-sandbox on"));
        }
    }

    #[test]
    fn a_dynamic_program_brings_its_loader_and_libraries() {
        let files = runtime_files(&std::env::current_exe().unwrap()).unwrap();
        assert!(files[Path::new("lib/peer/libc.so.6")].is_file());
        assert!(files[Path::new("lib64/ld-linux-x86-64.so.2")].is_file());
    }
}
