//! Configurations as kernels and distributions hand them out: compressed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::error::Error;

/// How a file starts, and the program that unpacks it.
const FORMATS: [(&[u8], &str); 3] = [
    (b"\x1f\x8b", "gzip"),
    (b"\xfd7zXZ", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
];

/// `None` if it is not a compressed file.
pub(crate) fn unpack(path: &Path, limit_mebibytes: u64) -> Result<Option<Vec<u8>>, Error> {
    let mut start = [0; 5];
    // A look into a pipe would take its first bytes away.
    let is_read =
        path.is_file() && (File::open(path).and_then(|mut it| it.read(&mut start))).is_ok();
    let Some((_, program)) = FORMATS.iter().find(|it| is_read && start.starts_with(it.0)) else {
        return Ok(None);
    };
    let unpack = || {
        let mut child = Command::new(program)
            .arg("-dc")
            .stdin(File::open(path)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (limit, mut bytes) = (limit_mebibytes << 20, Vec::new());
        if let Some(output) = child.stdout.take() {
            output.take(limit + 1).read_to_end(&mut bytes)?;
        }
        match child.wait()?.success() && bytes.len() as u64 <= limit {
            true => Ok(Some(bytes)),
            false => Err(io::Error::other(format!(
                "it is damaged, or holds more than {limit_mebibytes} MiB"
            ))),
        }
    };
    unpack().map_err(|cause: io::Error| {
        Error::bad_input(format!("cannot unpack {} with {program}", path.display())).cause(cause)
    })
}
