//! The compiler and its tools, chosen with the variables that the kernel's own build takes.

use std::collections::BTreeMap;
use std::env;
use std::path::{self, Path};
use std::process::Command;

use crate::error::{Context, Error};
use crate::make;

/// Make gets them as arguments, since the kernel's Makefile overrides most of its environment.
pub(crate) const VARIABLES: [&str; 7] = [
    "LLVM",
    "LLVM_IAS",
    "CROSS_COMPILE",
    "CC",
    "LD",
    "HOSTCC",
    "KCFLAGS",
];
const ARCHITECTURES: [&str; 3] = ["x86", "x86_64", "amd64"];
pub(crate) const ONLY_X86: &str = "trapline builds and fuzzes only x86-64 kernels";

/// A program that a build runs, and the Debian package that holds it, where that is known.
pub(crate) type Tool = (String, Option<String>);

/// The default is gcc and binutils.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toolchain {
    variables: BTreeMap<&'static str, String>,
}

impl Toolchain {
    pub fn from_environment() -> Result<Self, Error> {
        Self::from_variables(|name| Some(env::var_os(name)?.to_string_lossy().into_owned()))
    }

    pub(crate) fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let get = |name: &str| get(name).filter(|value| !value.trim().is_empty());
        if let Some(arch) = get("ARCH").filter(|it| !ARCHITECTURES.contains(&it.trim())) {
            let refusal = format!("ARCH={arch} is not supported: {ONLY_X86}");
            return Err(Error::bad_input(refusal).help("unset ARCH, or set it to x86_64"));
        }
        let mut variables = BTreeMap::new();
        for name in VARIABLES {
            if let Some(value) = get(name) {
                let words: Result<Vec<_>, _> = value.split_whitespace().map(anchored).collect();
                variables.insert(name, words?.join(" "));
            }
        }
        let mut toolchain = Self { variables };
        if let Some(llvm) = toolchain.get("LLVM")
            && !(llvm == "1" || llvm.starts_with('-') || llvm.ends_with('/'))
        {
            return Err(
                Error::bad_input(format!("LLVM={llvm} names no release of LLVM")).help(
                    "set LLVM=1, LLVM=-18 for clang-18, or LLVM=/folder/of/clang/; unset it for gcc",
                ),
            );
        }
        // Many shells export CC=gcc, which must not cost a second build of the same kernel.
        for name in ["CC", "LD", "HOSTCC"] {
            if toolchain.get(name) == Some(&toolchain.usual(name).0) {
                toolchain.variables.remove(name);
            }
        }
        Ok(toolchain)
    }

    /// For make's command line, such as `LLVM=1`. There are none for the default.
    pub fn arguments(&self) -> Vec<String> {
        let assignment = |(name, value)| format!("{name}={value}");
        self.variables.iter().map(assignment).collect()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// What the kernel's Makefile runs as `variable` when that is not set.
    fn usual(&self, variable: &str) -> Tool {
        let (gnu, gnu_package, llvm, llvm_package) = match variable {
            "LD" => ("ld", "binutils", "ld.lld", "lld"),
            "AR" => ("ar", "binutils", "llvm-ar", "llvm"),
            _ => ("gcc", "gcc", "clang", "clang"),
        };
        let cross = self.get("CROSS_COMPILE").filter(|_| variable != "HOSTCC");
        match (self.get("LLVM"), cross) {
            (Some("1"), _) => (llvm.into(), Some(llvm_package.into())),
            (Some(folder), _) if folder.ends_with('/') => (format!("{folder}{llvm}"), None),
            (Some(suffix), _) => (
                format!("{llvm}{suffix}"),
                Some(format!("{llvm_package}{suffix}")),
            ),
            (None, Some(prefix)) => (format!("{prefix}{gnu}"), None),
            (None, None) => (gnu.into(), Some(gnu_package.into())),
        }
    }

    pub(crate) fn tools(&self) -> Vec<Tool> {
        let mut tools = Vec::new();
        for variable in ["CC", "HOSTCC", "LD", "AR"] {
            let tool = match self.get(variable) {
                Some(command) => {
                    let program = command.split(' ').find(|word| !word.contains('='));
                    (program.unwrap_or(command).to_owned(), None)
                }
                None => self.usual(variable),
            };
            if !tools.contains(&tool) {
                tools.push(tool);
            }
        }
        tools
    }

    /// What a chosen compiler calls itself, so that another one under the same name builds anew.
    /// It is empty for the default, whose kernels stay usable where no compiler is installed.
    pub(crate) fn version(&self) -> Result<String, Error> {
        if self.variables.is_empty() {
            return Ok(String::new());
        }
        make::check_tools(self, &env::var_os("PATH").unwrap_or_default())?;
        let version = self.ask_compiler("--version")?;
        // Clang compiles for whatever the kernel's Makefile tells it to.
        let target = match version.contains("clang") {
            true => self.get("CROSS_COMPILE").unwrap_or_default().to_owned(),
            false => self.ask_compiler("-dumpmachine")?,
        };
        if target.contains('-') && !target.contains("86") && !target.contains("amd64") {
            let chosen = self.arguments().join(" ");
            return Err(
                Error::bad_input(format!("{chosen} compiles for {target}: {ONLY_X86}"))
                    .help("choose a compiler for x86_64, or unset CC and CROSS_COMPILE"),
            );
        }
        Ok(version)
    }

    /// The first line of its answer.
    fn ask_compiler(&self, flag: &str) -> Result<String, Error> {
        let usual = self.usual("CC").0;
        let line = format!("{} {flag}", self.get("CC").unwrap_or(&usual));
        // Make gives the command to a shell too, so it may have several words: `ccache gcc`.
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).env("LC_ALL", "C");
        let mut answer = None;
        let status = make::run_tied(shell, &mut |line| {
            answer.get_or_insert_with(|| line.to_owned());
        })?;
        let answer = answer.unwrap_or_default();
        if status.success() {
            return Ok(answer);
        }
        Err(
            Error::bad_input(format!("`{line}` failed ({status}): {answer}"))
                .help("check CC, LLVM and CROSS_COMPILE"),
        )
    }
}

/// Makes a relative path absolute, since make runs in another folder.
fn anchored(word: &str) -> Result<String, Error> {
    if !word.contains('/') || word.starts_with(['/', '-', '$']) || word.contains('=') {
        return Ok(word.to_owned());
    }
    let path = match (word.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path::absolute(word).cannot("find", Path::new(word))?,
    };
    Ok(path.to_string_lossy().into_owned())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn toolchain(variables: &[(&str, &str)]) -> Result<Toolchain, Error> {
        Toolchain::from_variables(|name| {
            let (_, value) = variables.iter().find(|it| it.0 == name)?;
            Some(value.to_string())
        })
    }

    #[test]
    fn each_way_of_naming_a_compiler_gives_its_programs() {
        for (variables, programs) in [
            (&[][..], "gcc ld ar"),
            (&[("LLVM", "1")], "clang ld.lld llvm-ar"),
            (&[("LLVM", "-18")], "clang-18 ld.lld-18 llvm-ar-18"),
            (&[("LLVM", "/l/")], "/l/clang /l/ld.lld /l/llvm-ar"),
            (&[("CC", "ccache  gcc")], "ccache gcc ld ar"),
            (&[("CROSS_COMPILE", "x-")], "x-gcc gcc x-ld x-ar"),
        ] {
            let tools = toolchain(variables).unwrap().tools();
            let names = Vec::from_iter(tools.into_iter().map(|it| it.0));
            assert_eq!(names.join(" "), programs);
        }
    }

    #[test]
    fn saying_what_is_the_default_anyway_changes_nothing() {
        let same = toolchain(&[("CC", "gcc"), ("LLVM", ""), ("ARCH", "x86_64")]);
        assert_eq!(same.unwrap(), Toolchain::default());
        let mixed = toolchain(&[("CC", "gcc"), ("LLVM", "1")]).unwrap();
        assert_eq!(mixed.arguments(), ["CC=gcc", "LLVM=1"]);
    }

    #[test]
    fn relative_paths_are_made_absolute() {
        let here = env::current_dir().unwrap();
        let chosen = toolchain(&[("LLVM", "./bin/"), ("CC", "ccache bin/cc -B../x")]).unwrap();
        let here = here.display();
        assert_eq!(
            chosen.arguments(),
            [
                format!("CC=ccache {here}/bin/cc -B../x"),
                format!("LLVM={here}/bin/")
            ]
        );
    }

    #[test]
    fn what_cannot_build_our_kernel_is_refused() {
        for (name, value, reason) in [
            ("ARCH", "arm64", "ARCH=arm64 is not supported"),
            ("ARCH", "i386", "ARCH=i386 is not supported"),
            ("LLVM", "18", "LLVM=-18"),
            ("CC", "false", "`false --version` failed"),
            ("CC", "echo riscv64-linux #", "compiles for riscv64-linux"),
        ] {
            let error = toolchain(&[(name, value)]).and_then(|it| it.version());
            let error = error.unwrap_err();
            assert!(error.is_bad_input(), "{error}");
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}
