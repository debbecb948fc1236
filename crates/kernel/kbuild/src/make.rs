//! Runs make and the other programs that a build needs.

use std::collections::VecDeque;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::cache::Workspace;
use crate::error::{Context, Error};
use crate::toolchain::{self, Toolchain};

/// Besides the toolchain's. Each is in the Debian package of its name.
const TOOLS: [&str; 7] = ["make", "bc", "bison", "flex", "lz4", "perl", "tar"];
const HEADERS: [(&str, &str); 2] = [("elf.h: No such", "libelf-dev"), ("openssl/", "libssl-dev")];

/// An outer make, or a kernel developer's shell, must not steer what gets cached.
const STEERING: [&str; 14] = [
    "MAKEFLAGS",
    "MFLAGS",
    "GNUMAKEFLAGS",
    "MAKELEVEL",
    "MAKEOVERRIDES",
    "MAKEFILES",
    "LOCALVERSION",
    "KCPPFLAGS",
    "KAFLAGS",
    "CFLAGS",
    "LDFLAGS",
    "SUBDIRS",
    "OUTPUT",
    "CONFIG_",
];

const EXCERPT_LINES: usize = 20;
const MAX_LINE: u64 = 4096;

pub(crate) fn is_installed(program: &str, search_path: &OsStr) -> bool {
    env::split_paths(search_path).any(|dir| dir.join(program).is_file())
}

pub(crate) fn check_tools(toolchain: &Toolchain, search_path: &OsStr) -> Result<(), Error> {
    let common = TOOLS.map(|tool| (tool.to_owned(), Some(tool.to_owned())));
    let (tools, packages): (Vec<_>, Vec<_>) = (toolchain.tools().into_iter().chain(common))
        .filter(|(tool, _)| !is_installed(tool, search_path))
        .unzip();
    if tools.is_empty() {
        return Ok(());
    }
    let missing = format!(
        "building a kernel needs programs that are not on PATH: {}",
        tools.join(", ")
    );
    let Some(mut packages) = packages.into_iter().collect::<Option<Vec<_>>>() else {
        let chosen = toolchain.arguments().join(" ");
        let help = format!("install them, or change the environment's {chosen}");
        return Err(Error::bad_input(missing).help(help));
    };
    packages.dedup();
    Err(Error::failed(missing).help(format!(
        "on Debian, run: sudo apt-get install {}",
        packages.join(" ")
    )))
}

pub(crate) fn was_built_in_place(tree: &Path) -> bool {
    [".config", "include/config", "arch/x86/include/generated"]
        .iter()
        .any(|p| tree.join(p).exists())
}

/// Removes every product of a build from our copy of the tree.
pub(crate) fn clean_tree(workspace: &Workspace) -> Result<(), Error> {
    Make::new(workspace.tree(), None, workspace.dir.join("source.log"))?
        .run("mrproper", &mut |_| {})
}

pub(crate) struct Make {
    tree: PathBuf,
    output: Option<PathBuf>,
    variables: Vec<String>,
    log: File,
    log_path: PathBuf,
}

impl Make {
    pub(crate) fn new(
        tree: PathBuf,
        output: Option<&Path>,
        log_path: PathBuf,
    ) -> Result<Self, Error> {
        let log = File::create(&log_path).cannot("create", &log_path)?;
        Ok(Self {
            tree,
            output: output.map(Path::to_owned),
            variables: Vec::new(),
            log,
            log_path,
        })
    }

    pub(crate) fn with(mut self, toolchain: &Toolchain) -> Self {
        self.variables = toolchain.arguments();
        self
    }

    /// Adds `NAME=VALUE` to its command line.
    pub(crate) fn setting(mut self, assignment: String) -> Self {
        self.variables.push(assignment);
        self
    }

    pub(crate) fn run(&mut self, target: &str, on_line: &mut dyn FnMut(&str)) -> Result<(), Error> {
        let mut excerpt = Excerpt::default();
        let mut logged = Ok(());
        let status = run_tied(self.command(target), &mut |line| {
            if logged.is_ok() {
                logged = writeln!(self.log, "{line}");
            }
            excerpt.push(line);
            on_line(line);
        })?;
        if status.success() {
            return logged.cannot("write", &self.log_path);
        }
        let lines = Vec::from(excerpt.lines).join("\n    ");
        let help = match HEADERS.iter().find(|(sign, _)| lines.contains(sign)) {
            Some((_, package)) => format!("on Debian, run: sudo apt-get install {package}"),
            None => format!(
                "fix the cause and build again; the whole log is {}",
                self.log_path.display()
            ),
        };
        Err(Error::failed(format!("`make {target}` failed ({status}):\n    {lines}")).help(help))
    }

    fn command(&self, target: &str) -> Command {
        let mut make = Command::new("make");
        make.arg("-C").arg(&self.tree);
        if let Some(output) = &self.output {
            let mut argument = OsString::from("O=");
            argument.push(output);
            make.arg(argument);
        }
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        make.args(&self.variables);
        make.args(["ARCH=x86", &format!("-j{jobs}"), target]);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if STEERING.contains(&&*text)
                || toolchain::VARIABLES.contains(&&*text)
                || text.starts_with("KBUILD_")
                || text.starts_with("KCONFIG_")
            {
                make.env_remove(&name);
            }
        }
        // Reports quote the kernel's banner, which would otherwise name the user and the machine.
        make.env("KBUILD_BUILD_USER", "trapline")
            .env("KBUILD_BUILD_HOST", "trapline");
        make.env("LC_ALL", "C");
        make
    }
}

/// The lines around a log's first error, or else its last lines.
#[derive(Default)]
struct Excerpt {
    lines: VecDeque<String>,
    has_error: bool,
}

impl Excerpt {
    /// The compiler says which function or header it is in just before an error.
    const LEAD_IN: usize = 3;

    fn push(&mut self, line: &str) {
        let signs = ["error:", "Error:", "ERROR:", "undefined reference", "*** "];
        if !self.has_error && signs.iter().any(|sign| line.contains(sign)) {
            self.has_error = true;
            self.lines
                .drain(..self.lines.len().saturating_sub(Self::LEAD_IN));
        }
        if self.lines.len() == EXCERPT_LINES {
            if self.has_error {
                return;
            }
            self.lines.pop_front();
        }
        if !is_compile_line(line) {
            self.lines.push_back(line.chars().take(240).collect());
        }
    }
}

pub(crate) fn is_compile_line(line: &str) -> bool {
    line.starts_with("  CC ") || line.starts_with("  AS ")
}

/// A process group that ends when this is dropped, or when this process dies in any way.
///
/// Its leader waits for the end of a pipe that only we hold, and then signals the group. A
/// parent-death signal would reach make alone, and not the compilers under it. The signal is
/// SIGTERM so that make deletes the files that it was writing.
struct Group {
    leader: Child,
}

impl Group {
    fn start() -> io::Result<Self> {
        let mut leader = Command::new("sh");
        leader
            .args(["-c", "read -r line; kill -TERM 0"])
            .process_group(0);
        leader
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self {
            leader: leader.spawn()?,
        })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first. If it fails, the leader is gone already.
        let _ = self.leader.wait();
    }
}

/// Runs a program whose children cannot outlive this call, and passes on each line of its output.
pub(crate) fn run_tied(
    mut command: Command,
    on_line: &mut dyn FnMut(&str),
) -> Result<ExitStatus, Error> {
    let program = PathBuf::from(command.get_program());
    let run = || {
        let group = Group::start()?;
        let (reader, writer) = io::pipe()?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let mut child = command
            .process_group(group.leader.id().cast_signed())
            .spawn()?;
        // It holds the pipe's writing end, without which the output would never end.
        drop(command);
        let mut reader = BufReader::new(reader);
        let mut line = Vec::new();
        while reader
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)?
            > 0
        {
            on_line(String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
        child.wait()
    };
    run().map_err(|error| {
        Error::failed(format!("cannot run {}: {error}", program.display()))
            .help("check that it is installed")
    })
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn missing_tools_are_named_with_their_packages() {
        let dir = tempfile::tempdir().unwrap();
        for tool in TOOLS.into_iter().chain(["gcc"]).filter(|it| *it != "flex") {
            File::create(dir.path().join(tool)).unwrap();
        }
        let error = check_tools(&Toolchain::default(), dir.path().as_os_str());
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains("PATH: ld, ar, flex\n") && error.ends_with("install binutils flex"),
            "{error}"
        );
    }

    #[test]
    fn grandchildren_end_when_the_caller_goes_away() {
        let dir = tempfile::tempdir().unwrap();
        let script = "(sleep 20 & trap 'echo ended >fate; exit' TERM; echo ready; wait; echo lived >fate) & wait";
        let lock = File::create(dir.path().join("lock")).unwrap();
        let mut sh = Command::new("flock");
        sh.args(["lock", "sh", "-c", script])
            .current_dir(dir.path());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            run_tied(sh, &mut |_| panic!("going away"))
        }));
        assert!(outcome.is_err());
        // Every descendant holds the lock, so it is free once the last has ended.
        lock.lock().unwrap();
        assert_eq!(
            std::fs::read_to_string(dir.path().join("fate")).unwrap(),
            "ended\n"
        );
    }
}
