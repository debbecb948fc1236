//! The files that users name. Parsers see no byte-order mark in them, and only `\n` line ends.

use std::borrow::Cow;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::{Error, Result};

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn unreadable(path: &Path) -> Error {
    Error::bad_input(format!("cannot read {}", path.display()))
}

/// Reads no more than the limit, so an endless file is refused quickly.
pub fn read_bytes(path: &Path, limit_mebibytes: u64) -> Result<Vec<u8>> {
    let (limit, mut bytes) = (limit_mebibytes << 20, Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path).cause(cause))?;
    if bytes.len() as u64 > limit {
        let error = unreadable(path).cause(format!("it is larger than {limit_mebibytes} MiB"));
        return Err(error.help("check that this is the file that you mean"));
    }
    Ok(bytes)
}

/// Reads a file that must be UTF-8.
pub fn read_text(path: &Path, limit_mebibytes: u64) -> Result<String> {
    String::from_utf8(read_lines(path, limit_mebibytes)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        let cause = format!("it is not UTF-8 text at line {line}");
        unreadable(path).cause(cause).help("save it as UTF-8")
    })
}

/// Reads a file of lines that may hold any bytes, such as a diff or a dictionary.
pub fn read_lines(path: &Path, limit_mebibytes: u64) -> Result<Vec<u8>> {
    let bytes = read_bytes(path, limit_mebibytes)?;
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        let error = unreadable(path).cause("it is UTF-16 text");
        return Err(error.help("save it as UTF-8"));
    }
    Ok(plain_lines(&bytes))
}

/// The text as [`read_text`] would give it, for a user's file that came another way.
pub fn plain_text(text: &str) -> Cow<'_, str> {
    if !text.starts_with(BYTE_ORDER_MARK) && !text.contains('\r') {
        return text.into();
    }
    let plain = plain_lines(text.as_bytes());
    String::from_utf8_lossy(&plain).into_owned().into()
}

/// Takes off a byte-order mark, and turns `\r\n` and a lone `\r` into `\n`.
fn plain_lines(text: &[u8]) -> Vec<u8> {
    let text = text
        .strip_prefix(BYTE_ORDER_MARK.as_bytes())
        .unwrap_or(text);
    let mut plain = Vec::with_capacity(text.len());
    let mut after_return = false;
    for &byte in text {
        match byte {
            b'\r' => plain.push(b'\n'),
            b'\n' if after_return => {}
            _ => plain.push(byte),
        }
        after_return = byte == b'\r';
    }
    plain
}

/// As [`File::create`], but only the owner can read the file, even if it was there already.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    let file = options.open(path)?;
    // It is emptied last, so that another user's file is refused whole.
    make_private(&file)?;
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

/// Takes every permission from the group and from others. It leaves pipes and devices alone.
pub fn make_private(file: &File) -> io::Result<()> {
    let status = file.metadata()?;
    let mode = status.permissions().mode();
    if status.is_file() && mode & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(mode & 0o700))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path(), 1)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for saved in [
            "# a\n\nb\n",
            "\u{feff}# a\r\n\r\nb\r\n",
            "# a\r\rb\r",
            "# a\r\rb\n",
        ] {
            assert_eq!(read(saved.as_bytes()).unwrap(), "# a\n\nb\n", "{saved:?}");
            assert_eq!(plain_text(saved), "# a\n\nb\n", "{saved:?}");
        }
    }

    #[test]
    fn a_file_that_is_refused_has_its_cause_named() {
        for (bytes, cause) in [
            (&b"\xff\xfea\0"[..], "UTF-16"),
            (b"caf\xe9", "not UTF-8"),
            (&[b'a'; (1 << 20) + 1], "larger than 1 MiB"),
        ] {
            let error = read(bytes).unwrap_err();
            assert!(error.is_bad_input());
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
