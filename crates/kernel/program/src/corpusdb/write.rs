use std::io::{self, Write};

use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::{FILE_MAGIC, FORMAT, MAX_VALUE_BYTES, RECORD_MAGIC};

/// syzkaller minimises every program of a file with a lower version again.
const CONTENTS_VERSION: u64 = 5;

/// What syzkaller files a program under: its SHA-1, in hexadecimal.
pub fn key_of(value: &[u8]) -> String {
    sha1_smol::Sha1::from(value).digest().to_string()
}

pub struct Writer<W>(W);

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&FILE_MAGIC)?;
        out.write_all(&FORMAT.to_le_bytes())?;
        out.write_all(&CONTENTS_VERSION.to_le_bytes())?;
        Ok(Self(out))
    }

    /// Refuses a value that [`read`](super::read) would.
    pub fn add(&mut self, value: &[u8]) -> io::Result<()> {
        if value.len() > MAX_VALUE_BYTES {
            let why = format!("a program is larger than {} MiB", MAX_VALUE_BYTES >> 20);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(value)?;
        let (key, packed) = (key_of(value), encoder.finish()?);
        self.0.write_all(&RECORD_MAGIC)?;
        self.0.write_all(&(key.len() as u32).to_le_bytes())?;
        self.0.write_all(key.as_bytes())?;
        self.0.write_all(&0u64.to_le_bytes())?;
        self.0.write_all(&(packed.len() as u32).to_le_bytes())?;
        self.0.write_all(&packed)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.0.flush()?;
        Ok(self.0)
    }
}
