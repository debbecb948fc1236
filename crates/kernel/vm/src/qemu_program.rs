//! Which program is QEMU on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;

use base::{Error, Result};

const PROGRAM_VARIABLE: &str = "TRAPLINE_QEMU";
const USUAL_PROGRAM: &str = "qemu-system-x86_64";
const RHEL_PROGRAM: &str = "/usr/libexec/qemu-kvm";

/// It comes from the environment and is no option of a guest, since a reproducer's file gives those.
pub(crate) fn qemu_program() -> PathBuf {
    if let Some(named) = std::env::var_os(PROGRAM_VARIABLE).filter(|it| !it.is_empty()) {
        return named.into();
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_usual = std::env::split_paths(&path).any(|it| it.join(USUAL_PROGRAM).is_file());
    if !is_usual && Path::new(RHEL_PROGRAM).is_file() {
        return RHEL_PROGRAM.into();
    }
    USUAL_PROGRAM.into()
}

/// The first line that QEMU prints about itself, and which program that is.
pub fn qemu_version() -> Result<String> {
    let output = Command::new(qemu_program()).arg("--version").output();
    let output = output.map_err(cannot_start)?;
    let text = String::from_utf8_lossy(&output.stdout);
    match text.lines().next().filter(|it| it.starts_with("QEMU")) {
        Some(version) => Ok(format!("{version}, as {}", qemu_program().display())),
        None => Err(cannot_start("it gives no version of QEMU")),
    }
}

pub(crate) fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "cannot start {}: {cause}",
        qemu_program().display()
    ))
    .help(format!(
        "install QEMU (qemu-system-x86 on Debian, qemu-kvm on \
         RHEL), or set {PROGRAM_VARIABLE} to its program"
    ))
}
