//! Starts gdb on the user's terminal, with a script that attaches it. It knows nothing of what is
//! debugged, and is internal to trapline.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use base::{Context, Error, Result};
use rustix::fs::MemfdFlags;
use rustix::process::{Signal, set_parent_process_death_signal};

/// gdb's own `run` would start the real program on this machine, so it is made to continue instead.
const PRELUDE: &str = "set confirm off\ndefine run\ncontinue\nend\n";

/// Commands for gdb, in a file that has no name and goes with this process.
pub struct Script(File);

impl Script {
    pub fn new(text: &str) -> Result<Self> {
        let file = rustix::fs::memfd_create("gdb", MemfdFlags::CLOEXEC);
        let script = Self(file.cannot("make gdb's script")?.into());
        script.append(text).cannot("write gdb's script")?;
        Ok(script)
    }

    pub fn append(&self, text: &str) -> io::Result<()> {
        (&self.0).write_all(text.as_bytes())
    }

    pub fn path(&self) -> String {
        path_of(&self.0)
    }
}

/// A short path by which gdb can open what this process has open.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// It is asked to quit when the thread that started it ends.
pub struct Gdb {
    pub child: Child,
    _script: Script,
}

impl Gdb {
    /// Fails as [`Self::start`] would if there is no gdb.
    pub fn check() -> Result<()> {
        let version = Command::new("gdb").arg("--version").output();
        version.map(drop).map_err(refusal)
    }

    /// The commands in the user's `args` follow those of the script.
    pub fn start(script: &str, args: &[OsString]) -> Result<Self> {
        let script = Script::new(&format!("{PRELUDE}{script}"))?;
        let mut command = Command::new("gdb");
        command.args(["-q", "-x", &script.path()]).args(args);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
        Ok(Self {
            child: command.spawn().map_err(refusal)?,
            _script: script,
        })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

fn refusal(cause: io::Error) -> Error {
    Error::bad_input(format!("cannot run \"gdb\": {cause}")).help("install gdb, or put it on PATH")
}
