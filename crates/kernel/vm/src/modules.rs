//! The user's loadable modules: the checks on them, and the addresses by which they are known.

use std::path::{Path, PathBuf};

use base::{Error, Result};
use kbuild::Kernel;
use kernel_protocol::mailbox::header;
use symbols::{CodeSection, Elf};

use super::memory::LOW_MEMORY;

/// Wherever a guest loads module `n`, its code is counted from `FIRST_MODULE_BASE + n * ROOM`.
pub const FIRST_MODULE_BASE: u64 = 0xffff_ffff_a000_0000;
pub(crate) const ROOM: u64 = 32 << 20;
const MAX_MODULES: usize = 32;
const MAX_BYTES: u64 = 512 << 20;
const TRACER: &str = "__sanitizer_cov_trace_pc";
const REBUILD: &str = "build it against this kernel: make -C KERNEL_BUILD M=$PWD";

pub struct Module {
    pub path: PathBuf,
    /// As the kernel knows it.
    pub name: String,
    pub base: u64,
    /// Whether it was compiled for KCOV.
    pub is_traced: bool,
    pub(crate) bytes: Vec<u8>,
    pub(crate) code: Vec<CodeSection>,
    /// The names of its sections of variables.
    data: Vec<String>,
}

impl Module {
    /// As an ELF file at its lasting address, in which the function `import` has that address.
    pub fn linked(&self, import: (&str, u64)) -> symbols::Result<Elf> {
        Elf::new(&self.path, self.bytes.clone()).linked(self.base, import)
    }
}

/// In the order in which they are loaded. Each is a copy, which no rebuild can change.
#[derive(Default)]
pub struct Modules(Vec<Module>);

impl Modules {
    pub fn read(kernel: &Kernel, paths: &[PathBuf]) -> Result<Self> {
        if paths.len() > MAX_MODULES {
            let refusal = format!("--module can be given up to {MAX_MODULES} times");
            return Err(Error::bad_input(refusal));
        }
        let mut modules = Self(Vec::new());
        for path in paths {
            modules.0.push(modules.read_next(kernel, path)?);
        }
        Ok(modules)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Module> {
        self.0.iter()
    }

    /// A guest holds each file up to three times while it boots: packed, unpacked and loaded.
    pub(crate) fn check_room(&self, memory_megabytes: u64) -> Result<()> {
        let megabytes = self.0.iter().map(|it| it.bytes.len() as u64).sum::<u64>() >> 20;
        match megabytes <= memory_megabytes.min(LOW_MEMORY >> 20) / 4 {
            true => Ok(()),
            false => Err(Error::bad_input(format!(
                "the modules take {megabytes} MiB, and may take a quarter of the guest's memory, \
                 up to 512 MiB"
            ))
            .help("raise --memory, or build them with less debug information")),
        }
    }

    /// A hash of the kernel and of these modules. Coverage holds only where it is the same.
    pub fn identity(&self, kernel: &Kernel) -> Result<String> {
        let identity = kernel.identity();
        let mut identity = identity?;
        for module in &self.0 {
            identity.extend(["+", &blake3::hash(&module.bytes).to_hex()[..16]]);
        }
        Ok(identity)
    }

    /// For [`kernel_protocol::boot::MODULE_LIST`]. As with modprobe, `NAME.PARAMETER=VALUE` on the kernel's
    /// command line is meant for the module of that name.
    pub(crate) fn list(&self, command_line: &[String]) -> String {
        let line = |module: &Module| {
            let words = command_line.iter().flat_map(|it| it.split_whitespace());
            let own = (words.filter_map(|word| word.split_once('.')))
                .filter(|(name, _)| name.replace('-', "_") == module.name);
            let parameters = Vec::from_iter(own.map(|(_, parameter)| parameter)).join(" ");
            let sections = Vec::from_iter(module.code.iter().map(|it| &*it.name)).join(" ");
            let (name, data) = (&module.name, module.data.join(" "));
            format!("{name}\t{parameters}\t{sections}\t{data}\n")
        };
        self.0.iter().map(line).collect()
    }

    /// Each with its sections and their addresses. `starts` are the guest's answer to
    /// [`Self::list`]: those of all code, and then those of all data.
    pub(crate) fn loaded(&self, starts: &[u64]) -> Vec<(&Module, Vec<(&str, u64)>)> {
        let (mut all, mut starts) = (Vec::new(), starts.iter().copied());
        for module in &self.0 {
            let names = module.code.iter().map(|it| &*it.name);
            all.push((module, Vec::from_iter(names.zip(&mut starts))));
        }
        for (module, sections) in &mut all {
            let names = module.data.iter().map(String::as_str);
            sections.extend(names.zip(&mut starts).filter(|it| it.1 != 0));
        }
        all
    }

    fn read_next(&self, kernel: &Kernel, path: &Path) -> Result<Module> {
        let refuse = |why: &str| Error::bad_input(format!("--module {}: {why}", path.display()));
        for option in ["CONFIG_MODULES", "CONFIG_KALLSYMS"] {
            if (kernel.config.as_ref()).is_some_and(|config| !config.is_built_in(option)) {
                let error = refuse(&format!("{} lacks {option}", kernel.image.display()));
                return Err(error.help(format!(
                    "set {option}=y and rebuild; the kasan profile has it"
                )));
            }
        }
        let metadata = path.metadata().map_err(|it| refuse(&it.to_string()))?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(refuse("not a file of at most 512 MiB"));
        }
        let bytes = std::fs::read(path).map_err(|it| refuse(&it.to_string()))?;
        let no_module = |why: &str| refuse(why).help("give a .ko file, not compressed");
        let file = symbols::Module::parse(&bytes).map_err(|it| no_module(&it.to_string()))?;
        let is_word = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
        let name = file.info("name").filter(|name| is_word(name));
        let (name, magic) =
            (name.zip(file.info("vermagic"))).ok_or_else(|| no_module("it is no kernel module"))?;
        let (release, own) = (magic.split(' ').next().unwrap_or_default(), &kernel.release);
        // With symbol versions, the kernel goes by those.
        if release != own && !magic.contains("modversions") {
            let why = format!("it was built for Linux {release:?}, and the kernel is {own}");
            return Err(refuse(&why).help(REBUILD));
        }
        let is_earlier = |name: &str| self.0.iter().any(|it| it.name == name.replace('-', "_"));
        if is_earlier(name) {
            return Err(refuse(&format!("the module {name} is given twice")));
        }
        let mut needed = file.info("depends").unwrap_or_default().split(',');
        if let Some(other) = needed.find(|other| !other.is_empty() && !is_earlier(other)) {
            let error = refuse(&format!("it needs the module {other:?}"));
            return Err(error.help("give that one first, with its own --module"));
        }
        let code = file.code();
        let earlier: usize = self.0.iter().map(|it| it.code.len()).sum();
        if earlier + code.len() > header::MAX_SECTIONS
            || (code.iter())
                .any(|it| it.offset.saturating_add(it.size) > ROOM || !is_word(&it.name))
        {
            return Err(refuse(&format!(
                "a module may have 32 MiB of code, and all modules {} named sections of code",
                header::MAX_SECTIONS
            )));
        }
        Ok(Module {
            path: path.into(),
            name: name.into(),
            base: FIRST_MODULE_BASE + self.0.len() as u64 * ROOM,
            is_traced: file.imports(TRACER),
            code,
            data: file.data().into_iter().filter(|it| is_word(it)).collect(),
            bytes,
        })
    }
}
