//! The programs and libraries that a recording names.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use env_protocol::{Head, PieceHead, Role};
use zerocopy::IntoBytes;

use crate::recording::{Library, Piece, open_regular};
use crate::{Error, Result, error};

/// So many stay open, well within the usual limit of 1,024 descriptors.
const OPEN_FILES: usize = 256;
const CHUNK: u64 = 256 << 10;

#[derive(Default)]
pub struct Files {
    open: HashMap<(PathBuf, [u8; 32]), File>,
    are_empty: bool,
}

impl Files {
    /// They expand to nothing, for a caller that will run no code.
    pub fn empty() -> Self {
        Self {
            are_empty: true,
            ..Self::default()
        }
    }

    /// Passes an event's bytes to `put` as a runtime reads them, with each library's bytes in place
    /// of its name. Returns what `put` gave for the bytes of each piece that is no library.
    pub fn write_event<T: Default, E: From<Error>>(
        &mut self,
        head: &Head,
        pieces: &[Piece],
        mut put: impl FnMut(&[u8]) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        put(head.as_bytes())?;
        let mut put_piece = |role, address, bytes: &[u8]| {
            put(PieceHead::new(role, address, bytes.len() as u64).as_bytes())?;
            put(bytes)
        };
        let placed = pieces.iter().map(|piece| match piece.role {
            Role::Library => {
                self.expand(piece, |at, bytes| {
                    put_piece(Role::Content, at, bytes).map(drop)
                })?;
                Ok(T::default())
            }
            role => put_piece(role, piece.address, &piece.bytes),
        });
        let placed = placed.collect::<Result<_, E>>()?;
        put(PieceHead::default().as_bytes())?;
        Ok(placed)
    }

    /// Passes on the bytes of a library's mapping in parts, each with its address.
    fn expand<E: From<Error>>(
        &mut self,
        piece: &Piece,
        mut put: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.are_empty {
            return Ok(());
        }
        let library = Library::from_bytes(&piece.bytes)
            .ok_or_else(|| error::damaged("the recording", "a library has no name"))?;
        let file = self.verified(&library)?;
        let mut chunk = vec![0; library.length.min(CHUNK) as usize];
        for done in (0..library.length).step_by(CHUNK as usize) {
            chunk.truncate((library.length - done) as usize);
            file.read_exact_at(&mut chunk, library.offset.wrapping_add(done))
                .map_err(error::file(&library.path))?;
            put(piece.address.wrapping_add(done), &chunk)?;
        }
        Ok(())
    }

    /// Opens a file, if it is still what it was.
    pub fn verified(&mut self, library: &Library) -> Result<&File> {
        if self.open.len() > OPEN_FILES {
            self.open.clear();
        }
        let changed = |how: &str| {
            let message = format!("{} {how} since it was recorded", library.path.display());
            Error::bad_input(message)
                .help("run the command again, once nothing is being built or installed")
        };
        match self.open.entry((library.path.clone(), library.hash)) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(place) => {
                let file = open_regular(&library.path).map_err(|error| match error.kind() {
                    ErrorKind::NotFound => changed("has gone missing"),
                    ErrorKind::InvalidData => changed("has changed"),
                    _ => error::file(&library.path)(error),
                })?;
                let mut hasher = blake3::Hasher::new();
                hasher
                    .update_reader(&file)
                    .map_err(error::file(&library.path))?;
                match hasher.finalize() == library.hash {
                    true => Ok(place.insert(file)),
                    false => Err(changed("has changed")),
                }
            }
        }
    }
}
