//! Which source files a kernel's addresses come from, as binutils' `addr2line` sees it.
//!
//! It shares no code with `--focus`, so a mistake there cannot flatter its own measurement.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSymbol};

use crate::process;

/// A function that every kernel has, and its file, which together show where the tree was.
const LANDMARK_FUNCTION: &str = "start_kernel";
const LANDMARK_FILE: &str = "init/main.c";

pub struct Sources {
    vmlinux: PathBuf,
    scratch: PathBuf,
    tree: PathBuf,
}

impl Sources {
    /// `scratch` is a file that may be overwritten.
    pub fn open(vmlinux: &Path, scratch: &Path) -> Result<Self> {
        let mut sources = Self {
            vmlinux: vmlinux.to_owned(),
            scratch: scratch.to_owned(),
            tree: PathBuf::new(),
        };
        sources.tree = sources.find_tree().with_context(|| {
            format!(
                "cannot find source files in {} (it needs CONFIG_DEBUG_INFO=y)",
                vmlinux.display()
            )
        })?;
        Ok(sources)
    }

    /// The program counters whose code is in `path`, or was inlined into code that is.
    pub fn inside(&self, path: &Path, counters: &BTreeSet<u64>) -> Result<BTreeSet<u64>> {
        let path = self.tree.join(path);
        // KCOV records return addresses, and the byte before one is in the call itself.
        let calls = counters.iter().map(|counter| counter.wrapping_sub(1));
        let files = self.files(calls)?.into_iter();
        Ok(files
            .filter(|(_, files)| files.iter().any(|file| file.starts_with(&path)))
            .map(|(call, _)| call.wrapping_add(1))
            .collect())
    }

    fn find_tree(&self) -> Result<PathBuf> {
        let (function, file) = (LANDMARK_FUNCTION, LANDMARK_FILE);
        let data = fs::read(&self.vmlinux)?;
        let elf = ElfFile64::<object::Endianness>::parse(&*data)?;
        let symbol = elf.symbol_by_name(function);
        let address = symbol.with_context(|| format!("no {function}"))?.address();
        let mut files = self.files([address])?.into_values().flatten();
        let found = files.find(|found| found.ends_with(file));
        let tree = found.and_then(|found| Some(found.parent()?.parent()?.to_owned()));
        tree.with_context(|| format!("{function} is not in {file}"))
    }

    /// For each address, the file of every frame that was inlined there.
    fn files(&self, wanted: impl IntoIterator<Item = u64>) -> Result<BTreeMap<u64, Vec<PathBuf>>> {
        let lines: String = wanted.into_iter().map(|it| format!("{it:#x}\n")).collect();
        fs::write(&self.scratch, lines)?;
        let mut command = process::command("addr2line");
        command.args(["-a", "-i", "-e"]).arg(&self.vmlinux);
        let output = process::output(command.stdin(File::open(&self.scratch)?))?;
        fs::remove_file(&self.scratch)?;

        let (mut files, mut address) = (BTreeMap::<u64, Vec<PathBuf>>::new(), 0);
        for line in output.lines() {
            match line.rsplit_once(':') {
                Some((file, _)) => files.entry(address).or_default().push(plain(file)),
                None => address = parse_address(line)?,
            }
        }
        Ok(files)
    }
}

pub fn parse_address(text: &str) -> Result<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16)
        .with_context(|| format!("{text:?} is no address"))
}

/// The path without `..`, which an include from a sibling folder leaves in it.
fn plain(file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for component in Path::new(file).components() {
        if component != Component::ParentDir || !path.pop() {
            path.push(component);
        }
    }
    path
}
