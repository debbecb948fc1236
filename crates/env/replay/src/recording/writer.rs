//! Writing a recording. Only its owner may read it, since it can hold secrets.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::repeats::Repeats;
use super::{Event, Events, FOLDER, Growth, INDEX, Index, Recording, Seal, stream_path};
use crate::{Result, error};

/// Each frame is compressed alone, so that a process costs a buffer and not a compressor. The
/// reader refuses a larger one, so this is part of the format.
pub(super) const FRAME_BYTES: usize = 512 << 10;
const LEVEL: i32 = 1;
/// A stream that has grown this long is compressed faster and less, to keep up with its program.
const LONG_BYTES: u64 = 4 << 20;
const LONG_LEVEL: i32 = -3;

/// A recording that is being made.
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub fn create(dir: &Path) -> Result<Self> {
        let folder = dir.join(FOLDER);
        match DirBuilder::new().mode(0o700).create(&folder) {
            Ok(()) => Ok(Self(folder)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(error::already_recorded(dir))
            }
            Err(error) => Err(error::file(folder)(error)),
        }
    }

    /// For a recording that is not the campaign's own.
    pub fn create_at(path: PathBuf) -> Result<Self> {
        let made = DirBuilder::new().mode(0o700).recursive(true).create(&path);
        made.map_err(error::file(&path)).map(|()| Self(path))
    }

    /// Reads the streams that are finished, while others are still to come.
    pub fn unfinished(&self) -> Recording {
        Recording::new(self.0.clone(), Index::default())
    }

    pub fn stream(&self, process: u32) -> Result<StreamWriter> {
        let path = stream_path(&self.0, process);
        create_new_private(&path).map_err(error::file(&path))?;
        Ok(StreamWriter {
            path,
            frame: Vec::new(),
            repeats: Repeats::default(),
            hasher: blake3::Hasher::new(),
        })
    }

    /// Reads a stream while it is written.
    pub fn follow(&self, process: u32, growth: Growth) -> Result<Events> {
        Events::open(stream_path(&self.0, process), Some(growth))
    }

    /// Writes the index, whose arrival makes the recording whole.
    pub fn finish(&self, index: Index) -> Result<Recording> {
        let (draft, path) = (self.0.join("index.draft"), self.0.join(INDEX));
        let written = create_new_private(&draft).and_then(|mut file| {
            file.write_all(index.to_text()?.as_bytes())?;
            fs::rename(&draft, &path)
        });
        written.map_err(error::file(path))?;
        Ok(Recording::new(self.0.clone(), index))
    }

    /// Removes a recording that could not be made.
    pub fn discard(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Creates a new file that only its owner can read.
pub(crate) fn create_new_private(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

/// It keeps no descriptor open, since there can be more processes than descriptors.
pub(crate) struct StreamWriter {
    path: PathBuf,
    frame: Vec<u8>,
    repeats: Repeats,
    hasher: blake3::Hasher,
}

impl StreamWriter {
    pub fn append(&mut self, event: &Event) -> Result<()> {
        let mut repeats = std::mem::take(&mut self.repeats);
        let written = repeats.write(event, self);
        self.repeats = repeats;
        written.map_err(error::file(&self.path))
    }

    /// Ends the frame, and returns the length of the file, which then holds all events so far.
    pub fn publish(&mut self) -> Result<u64> {
        self.flush().map_err(error::file(&self.path))?;
        Ok(self.hasher.count())
    }

    pub fn finish(&mut self) -> Result<Seal> {
        Ok(Seal {
            bytes: self.publish()?,
            blake3: self.hasher.finalize().to_string(),
        })
    }
}

impl Write for StreamWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame.len() == FRAME_BYTES {
            self.flush()?;
        }
        let count = bytes.len().min(FRAME_BYTES - self.frame.len());
        self.frame.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.frame.is_empty() {
            let level = if self.hasher.count() < LONG_BYTES {
                LEVEL
            } else {
                LONG_LEVEL
            };
            let packed = zstd::bulk::compress(&self.frame, level)?;
            File::options()
                .append(true)
                .open(&self.path)?
                .write_all(&packed)?;
            self.hasher.update(&packed);
            self.frame.clear();
        }
        Ok(())
    }
}
