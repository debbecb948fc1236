//! Socket addresses and paths, as names.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use base::text::{safe_bytes, safe_line};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Internet(SocketAddr),
    /// A path, or an abstract name after `@`.
    Unix(String),
}

impl Address {
    /// `None` for an unnamed socket, another family, or an address that was cut short.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let internet = |ip: IpAddr| {
            let port = u16::from_be_bytes(*rest.first_chunk()?);
            Some(Self::Internet(SocketAddr::new(ip.to_canonical(), port)))
        };
        match i32::from(u16::from_le_bytes(*family)) {
            libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
            libc::AF_UNIX => Some(Self::Unix(match rest.split_first()? {
                (0, name) => format!("@{}", text(name)),
                _ => text(rest.split(|byte| *byte == 0).next()?),
            })),
            _ => None,
        }
    }

    pub fn internet(&self) -> Option<SocketAddr> {
        match self {
            Self::Internet(address) => Some(*address),
            Self::Unix(_) => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Internet(address) => address.fmt(out),
            Self::Unix(name) => name.fmt(out),
        }
    }
}

/// The kernel takes no longer path or address, and a name is copied each time that it is used.
const MAX_NAME: usize = 4096;

/// The start of a name as text, with control characters and whatever is not UTF-8 escaped.
pub(crate) fn text(bytes: &[u8]) -> String {
    safe_bytes(&bytes[..bytes.len().min(MAX_NAME)], safe_line)
}

/// `path` as seen from `folder`. `..` is taken by the letter, since links are not recorded.
pub(crate) fn join(folder: &str, path: &str) -> String {
    let folder = match folder {
        _ if path.starts_with('/') => "/",
        // A name stops growing here, however deep a program goes by relative steps.
        _ if folder.len() > MAX_NAME => "...",
        _ => folder,
    };
    let root = if folder.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    match parts.is_empty() && root.is_empty() {
        true => ".".to_owned(),
        false => format!("{root}{}", parts.join("/")),
    }
}

/// `redis` for `redis-server`, and `python` for `python3.11`.
pub(super) fn first_word(name: &str) -> &str {
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    words.next().unwrap_or_default()
}
