//! A file on disk, with the other files that hold its debug information.

use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::{fmt::Write, fs};

use bumpalo::Bump;
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use crate::{Binary, Error, Module, Result};

/// Where distributions install what they strip off.
const DEBUG_ROOT: &str = "/usr/lib/debug";
/// DWARF shrinks to a fifth or so. A header that claims far more must not get the memory.
const MAX_COMPRESSION_RATIO: u64 = 1024;

/// Its debug information may be compressed, split into `.dwo` files, or in a file of its own.
pub struct Elf {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The file that has what was stripped from this one.
    separate: Option<Vec<u8>>,
    /// Sections that were unpacked, and those of `.dwo` files.
    arena: Bump,
}

impl Elf {
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(Self::new(path, fs::read(path)?))
    }

    /// `bytes` were read from `path`.
    pub fn new(path: &Path, bytes: Vec<u8>) -> Self {
        let path = path.canonicalize().unwrap_or(path.to_owned());
        Self {
            separate: find_separate(&path, &bytes),
            path,
            bytes,
            arena: Bump::new(),
        }
    }

    /// For an object file: see [`Module::link`].
    pub fn linked(self, base: u64, import: (&str, u64)) -> Result<Self> {
        let link = |bytes: &[u8]| Module::parse(bytes)?.link(base, import);
        Ok(Self {
            bytes: link(&self.bytes)?,
            separate: self.separate.as_deref().map(link).transpose()?,
            ..self
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn binary(&self) -> Result<Binary<'_>> {
        let mut binary = Binary::parse(&self.bytes)?;
        binary.separate = (self.separate.as_deref().map(object::File::parse)).transpose()?;
        binary.elf = Some(self);
        Ok(binary)
    }

    /// A plain copy that lasts as long as this does.
    pub(crate) fn keep(&self, section: CompressedData<'_>) -> Result<&[u8]> {
        Ok(self.arena.alloc_slice_copy(&unpack(section)?))
    }
}

impl Deref for Elf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A section of debug information, by its usual name. GNU's first way to compress renames it.
pub(crate) fn debug_section<'a>(file: &object::File<'a>, name: &str) -> Option<CompressedData<'a>> {
    let renamed = || file.section_by_name(&name.replacen('.', ".z", 1));
    let section = file.section_by_name(name).or_else(renamed)?;
    section
        .compressed_data()
        .ok()
        .filter(|it| !it.data.is_empty())
}

pub(crate) fn unpack(section: CompressedData<'_>) -> Result<Vec<u8>> {
    let (packed, size) = (section.data, section.uncompressed_size);
    let read = || {
        let reader: Box<dyn Read> = match section.format {
            CompressionFormat::None => Box::new(packed),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(packed)?),
            _ => return Err(io::Error::other("its format is unknown")),
        };
        let likely = size.min(packed.len() as u64 * MAX_COMPRESSION_RATIO);
        let mut plain = Vec::new();
        plain.try_reserve_exact(likely as usize)?;
        match reader.take(size).read_to_end(&mut plain)? as u64 == size {
            true => Ok(plain),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    };
    read().map_err(Error::Packed)
}

/// Looks where gdb does, and takes only a file of the very same build.
fn find_separate(path: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
    let file = object::File::parse(bytes).ok()?;
    if debug_section(&file, ".debug_info").is_some() {
        return None;
    }
    let (id, link) = (file.build_id().ok()?, file.gnu_debuglink().ok()?);
    let (folder, root) = (path.parent()?, Path::new(DEBUG_ROOT));
    let mut places = vec![path.with_added_extension("debug")];
    if let Some(name) = link.and_then(|(name, _)| Path::new(str::from_utf8(name).ok()?).file_name())
    {
        let mirrored = root.join(folder.strip_prefix("/").unwrap_or(folder));
        places.extend([folder, &folder.join(".debug"), &mirrored].map(|it| it.join(name)));
    }
    if let Some([first, rest @ ..]) = id {
        let mut name = format!(".build-id/{first:02x}/");
        rest.iter()
            .try_for_each(|it| write!(name, "{it:02x}"))
            .ok()?;
        places.push(root.join(name + ".debug"));
    }
    let is_same_build = |other: &Vec<u8>| {
        let other_id = object::File::parse(&**other).and_then(|it| it.build_id());
        match (id, other_id, link) {
            (Some(id), Ok(Some(other_id)), _) => id == other_id,
            (_, Ok(_), Some((_, sum))) => {
                let mut crc = flate2::Crc::new();
                crc.update(other);
                crc.sum() == sum
            }
            _ => false,
        }
    };
    let files = places.iter().filter(|it| it.is_file() && *it != path);
    files.filter_map(|it| fs::read(it).ok()).find(is_same_build)
}
