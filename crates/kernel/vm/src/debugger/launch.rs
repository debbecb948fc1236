//! Starts gdb with the kernel's symbols, and lets it connect.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base::{Context, Error, Result};
use gdb::{Gdb, Script};
use kbuild::Kernel;
use symbols::Elf;
use tempfile::TempDir;

use super::hooks::Hooks;
use crate::{Module, POLL};

const GIVE_VMLINUX: &str = "give --kernel the build folder, or put vmlinux beside the image";

/// All that a session needs, checked before a guest is booted.
pub struct Debugging {
    vmlinux: PathBuf,
    source: Option<PathBuf>,
    pub(super) hooks: Hooks,
    /// gdb waits for the user before anything runs.
    pub stops_at_start: bool,
    pub gdb_args: Vec<OsString>,
    /// Ends the session. It is also set when gdb leaves the guest.
    pub is_over: Arc<AtomicBool>,
}

impl Debugging {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        let refuse = |why: String| Error::bad_input(format!("--gdb: {why}")).help(GIVE_VMLINUX);
        let image = kernel.image.display();
        let vmlinux = (kernel.vmlinux.clone())
            .ok_or_else(|| refuse(format!("there is no vmlinux for {image}")))?;
        Gdb::check()?;
        let unusable =
            |why: &dyn std::fmt::Display| refuse(format!("{}: {why}", vmlinux.display()));
        let elf = Elf::read(&vmlinux).map_err(|it| unusable(&it))?;
        let hooks = Hooks::find(&elf.binary().map_err(|it| unusable(&it))?);
        if hooks.at.is_empty() {
            return Err(unusable(&"it has no symbols of a kernel"));
        }
        Ok(Self {
            vmlinux,
            source: kernel.headers().map(|(source, _)| source),
            hooks,
            stops_at_start: false,
            gdb_args: Vec::new(),
            is_over: Arc::default(),
        })
    }

    /// `modules` come with the address of each section. gdb runs `at_stop` whenever the guest stops,
    /// and needs the folder for as long as it has the guest.
    pub(super) fn launch(
        &self,
        modules: &[(&Module, Vec<(&str, u64)>)],
        at_stop: &Script,
    ) -> Result<(Gdb, UnixStream, TempDir)> {
        let mut private = tempfile::Builder::new();
        let folder = private.permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.cannot("make a folder for gdb's socket")?;
        // A socket's path may have only 107 bytes.
        let handle = File::open(folder.path()).cannot("open the folder for gdb's socket")?;
        let socket = format!("{}/socket", gdb::path_of(&handle));
        let listener = UnixListener::bind(&socket)
            .and_then(|it| it.set_nonblocking(true).map(|()| it))
            .cannot("make a socket for gdb")?;
        let mut files = Vec::new();
        for (index, (module, sections)) in modules.iter().enumerate() {
            let name = module.name.replace(|it: char| !it.is_alphanumeric(), "_");
            let path = folder.path().join(format!("{index}-{name}.ko"));
            write_placed(module, sections, &path)?;
            files.push(path);
        }
        let mut gdb = Gdb::start(&self.script(&files, &socket, at_stop)?, &self.gdb_args)?;
        loop {
            match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(POLL),
                accepted => {
                    let (stream, _) = accepted.cannot("let gdb connect")?;
                    fs::remove_file(&socket).cannot("remove gdb's socket")?;
                    return Ok((gdb, stream, folder));
                }
            }
            if self.is_over.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            if gdb.has_ended() {
                return Err(Error::failed(
                    "gdb ended before it had attached to the guest",
                ));
            }
        }
    }

    fn script(&self, modules: &[PathBuf], socket: &str, at_stop: &Script) -> Result<String> {
        let mut lines = vec![format!("file {}", quoted(&self.vmlinux)?)];
        let mut quietly = |command: String| lines.push(format!("pipe {command} | cat >/dev/null"));
        if let Some(source) = &self.source {
            quietly(format!("directory {}", quoted(source)?));
        }
        for module in modules {
            quietly(format!("add-symbol-file {}", quoted(module)?));
        }
        // A busy host is no reason to give up.
        quietly("set remotetimeout 600".into());
        quietly(format!("target remote {socket}"));
        lines.push(format!("define hook-stop\nsource {}\nend", at_stop.path()));
        lines.extend((!self.stops_at_start).then(|| "continue\n".into()));
        Ok(lines.join("\n") + "\n")
    }
}

/// Told the addresses by `add-symbol-file -s`, gdb 13 looks for a module's variables in its code.
fn write_placed(module: &Module, sections: &[(&str, u64)], path: &Path) -> Result<()> {
    let placed = symbols::Module::parse(&module.bytes).and_then(|it| it.placed(sections));
    let placed =
        placed.map_err(|it| Error::bad_input(format!("{}: {it}", module.path.display())))?;
    fs::write(path, placed).cannot("copy a module for gdb")
}

/// As one word of a gdb command.
fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|it| !it.contains(['|', '\n', '\r']));
    let text = text.ok_or_else(|| {
        Error::bad_input(format!("--gdb: gdb cannot be given the path {path:?}"))
            .help("use one in UTF-8, with no line break and no `|`")
    })?;
    Ok(format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"")
    ))
}
