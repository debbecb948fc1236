//! Asks the C compiler for the values of expressions. Nothing that it compiles is ever run.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base::{Error, Result};
use object::{Object, ObjectSection, ObjectSymbol};

use super::error::{BrokenHeaders, refused, shown, unwritable};
use super::files::folder_of;
use crate::{Abi, Include, Outline};

/// The file name under which the compiler reports on a probe. The line gives its index.
const PROBE_FILE: &str = "trapline-probe";
const PROBE_SYMBOL: &str = "trapline_probe_";
const PROBE_SECTION: &str = ".trapline";
const MAX_OUTPUT_LINES: usize = 8;

/// In kbuild's order.
const INCLUDE_FOLDERS: [&str; 7] = [
    "arch/x86/include",
    "arch/x86/include/generated",
    "include",
    "arch/x86/include/uapi",
    "arch/x86/include/generated/uapi",
    "include/uapi",
    "include/generated/uapi",
];

const FLAGS: &[&str] = &[
    "-nostdinc",
    "-std=gnu11",
    "-fno-PIE",
    "-fshort-wchar",
    "-funsigned-char",
    "-fms-extensions",
    // Some headers only compile once their constants are folded.
    "-O2",
    "-D__KERNEL__",
    "-DCC_USING_FENTRY",
    "-DKBUILD_MODNAME=\"trapline\"",
    "-DKBUILD_BASENAME=\"trapline\"",
    "-w",
    "-fdiagnostics-color=never",
    "-fno-diagnostics-show-caret",
    // Blames an error inside a macro on the probe that used it.
    "-ftrack-macro-expansion=0",
];

/// Makes the headers of a kernel that is configured for x86-64 describe i386.
const I386_CONFIGURATION: &str = "\
#undef CONFIG_64BIT
#undef CONFIG_X86_64
#undef CONFIG_COMPAT
#undef CONFIG_IA32_EMULATION
#undef CONFIG_X86_X32_ABI
#undef CONFIG_PHYS_ADDR_T_64BIT
#undef CONFIG_ARCH_DMA_ADDR_T_64BIT
#undef CONFIG_PGTABLE_LEVELS
#undef CONFIG_ILLEGAL_POINTER_VALUE
#undef CONFIG_SPARSEMEM_VMEMMAP
#undef CONFIG_PARAVIRT_XXL
#define CONFIG_X86_32 1
#define CONFIG_PGTABLE_LEVELS 2
#define CONFIG_PAGE_OFFSET 0
#define CONFIG_ILLEGAL_POINTER_VALUE 0
";

/// Where a kernel's headers are.
#[derive(Clone, Debug)]
pub struct Headers {
    pub source: PathBuf,
    /// Holds the generated headers. It is `source` for a kernel that was built in place.
    pub build: PathBuf,
    /// More folders to search.
    pub include: Vec<PathBuf>,
}

impl Headers {
    /// Where kbuild has the compiler look, in order. Not all of them exist.
    pub fn kernel_folders(source: &Path, build: &Path) -> Vec<PathBuf> {
        let both = |folder| [source.join(folder), build.join(folder)];
        INCLUDE_FOLDERS.into_iter().flat_map(both).collect()
    }

    fn check(&self) -> Result<()> {
        let needed = [
            (
                &self.source,
                "include/linux/kconfig.h",
                "name a build folder that has its source",
            ),
            (
                &self.build,
                "include/generated/autoconf.h",
                "build the kernel, or run `make prepare`",
            ),
        ];
        for (folder, file, help) in needed {
            if !folder.join(file).is_file() {
                return Err(refused(folder, &format!("has no {file}"), help));
            }
        }
        match self.include.iter().find(|folder| !folder.is_dir()) {
            Some(path) => Err(refused(path, "is not a folder", "check --include")),
            None => Ok(()),
        }
    }
}

/// The C environment of one description: its includes and its defines.
pub(super) struct Prober<'a> {
    description: &'a Path,
    abi: Abi,
    search: Vec<OsString>,
    preamble: String,
}

impl<'a> Prober<'a> {
    pub fn new(
        description: &'a Path,
        outline: &Outline,
        headers: &Headers,
        abi: Abi,
    ) -> Result<Self> {
        headers.check()?;
        let beside = folder_of(description);
        let mut folders = Headers::kernel_folders(&headers.source, &headers.build);
        // For `include <fs/ext4/ext4.h>` and the like.
        folders.extend([headers.source.clone(), headers.build.clone()]);
        for folder in &outline.incdirs {
            folders.extend([beside.join(folder), headers.source.join(folder)]);
        }
        folders.extend(headers.include.iter().cloned().chain([beside.into()]));
        let mut search = vec!["-iquote".into(), beside.into()];
        search.extend(
            folders
                .into_iter()
                .flat_map(|folder| ["-I".into(), folder.into()]),
        );

        let if_present = |name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n");
        let mut preamble = String::from("#line 1 \"includes\"\n#include <linux/kconfig.h>\n");
        if abi == Abi::I386 {
            preamble += I386_CONFIGURATION;
        }
        preamble.extend(["linux/compiler_types.h", "linux/types.h"].map(if_present));
        preamble.extend(
            outline
                .includes
                .iter()
                .map(|Include { path, quoted }| match quoted {
                    true => format!("#include \"{path}\"\n"),
                    false => format!("#include <{path}>\n"),
                }),
        );
        preamble += &if_present("asm/unistd.h");
        for (name, value) in &outline.defines {
            preamble += &format!("#ifndef {name}\n#define {name} ({value})\n#endif\n");
        }
        Ok(Self {
            description,
            abi,
            search,
            preamble,
        })
    }

    /// The value of each expression, or `None` where it is not an integer constant.
    pub fn evaluate(&self, expressions: &[String]) -> Result<Vec<Option<u64>>> {
        let unwritable = |cause| unwritable(&std::env::temp_dir(), cause);
        let scratch = tempfile::tempdir().map_err(unwritable)?;
        let (input, output) = (
            scratch.path().join("probe.c"),
            scratch.path().join("probe.o"),
        );
        let mut live: BTreeSet<usize> = (0..expressions.len()).collect();
        // Each round drops the expressions that the compiler rejects.
        loop {
            let mut text = self.preamble.clone();
            for &at in &live {
                text += &format!(
                    "#line {} \"{PROBE_FILE}\"\nunsigned long long {PROBE_SYMBOL}{at} \
                     __attribute__((__section__(\"{PROBE_SECTION}\"))) = \
                     (unsigned long long)({});\n",
                    at + 1,
                    expressions[at]
                );
            }
            fs::write(&input, text).map_err(unwritable)?;
            let Some(complaints) = self.compile(&input, &output)? else {
                break;
            };
            let before = live.len();
            let errors = complaints.lines().filter(|line| line.contains("error: "));
            let (probes, others): (Vec<_>, Vec<_>) = errors.partition(|l| probe_of(l).is_some());
            for at in probes.into_iter().filter_map(probe_of) {
                live.remove(&at);
            }
            if live.len() == before {
                let lines = if others.is_empty() {
                    complaints.lines().collect()
                } else {
                    others
                };
                return Err(self.failure(&lines));
            }
        }
        let object = fs::read(&output).ok();
        object
            .and_then(|object| values(&object, expressions.len()))
            .ok_or_else(|| self.failure(&["gcc wrote no readable object file"]))
    }

    /// Returns the compiler's complaints if it fails.
    fn compile(&self, input: &Path, output: &Path) -> Result<Option<String>> {
        let result = Command::new("gcc")
            .env("LC_ALL", "C")
            .args(FLAGS)
            .arg(match self.abi {
                Abi::Amd64 => "-m64",
                Abi::I386 => "-m32",
            })
            .args(&self.search)
            .arg("-c")
            .arg(input)
            .arg("-o")
            .arg(output)
            .stdin(Stdio::null())
            .output()
            .map_err(|cause| {
                Error::failed("cannot run gcc")
                    .cause(cause)
                    .help("install gcc, which reads the kernel's headers")
            })?;
        Ok((!result.status.success()).then(|| String::from_utf8_lossy(&result.stderr).into()))
    }

    fn failure(&self, lines: &[&str]) -> Error {
        let lines = lines.iter().take(MAX_OUTPUT_LINES).map(|line| {
            // A position in the generated file would mean nothing to the user.
            let generated = line
                .strip_prefix("includes:")
                .and_then(|line| line.split_once(' '));
            format!(
                "    {}",
                base::text::safe_line(generated.map_or(line, |(_, message)| message))
            )
        });
        BrokenHeaders {
            description: shown(self.description),
            output: Vec::from_iter(lines).join("\n"),
        }
        .into()
    }
}

fn probe_of(complaint: &str) -> Option<usize> {
    let line = complaint.strip_prefix(PROBE_FILE)?.split(':').nth(1)?;
    line.parse::<usize>().ok()?.checked_sub(1)
}

fn values(object: &[u8], count: usize) -> Option<Vec<Option<u64>>> {
    let file = object::File::parse(object).ok()?;
    let mut values = vec![None; count];
    let Some(section) = file.section_by_name(PROBE_SECTION) else {
        return Some(values);
    };
    let data = section.data().ok()?;
    // The address of a function or a variable compiles, but only the linker knows its value.
    let addresses: HashSet<u64> = section.relocations().map(|(offset, _)| offset).collect();
    for symbol in file
        .symbols()
        .filter(|symbol| !addresses.contains(&symbol.address()))
    {
        if let Some(at) = symbol
            .name()
            .ok()
            .and_then(|name| name.strip_prefix(PROBE_SYMBOL))
        {
            let bytes = data
                .get(usize::try_from(symbol.address()).ok()?..)?
                .first_chunk()?;
            *values.get_mut(at.parse::<usize>().ok()?)? = Some(u64::from_le_bytes(*bytes));
        }
    }
    Some(values)
}
