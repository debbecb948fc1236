//! What one object holds, and its bytes.

use std::io::Read;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use store::Reproduced;

use crate::Files;
use crate::error::Trouble;

/// Of an object, and of its JSON.
pub const MAX_BYTES: usize = 16 << 20;
/// In one bundle.
pub const MAX_PROGRAMS: usize = 1024;
pub const MAX_FINDINGS: usize = 64;

const FORMAT_FOLDER: &str = "v1";
const MAGIC: &[u8] = b"trapline bundle 1\n";
const COMPRESSION_LEVEL: i32 = 3;

/// Fields may be added, with a default. Any other change needs a new format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bundle {
    /// A random name for the run that wrote it.
    pub run: String,
    pub programs: Vec<String>,
    pub findings: Vec<SharedFinding>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedFinding {
    pub title: String,
    pub kind: String,
    /// All the occurrences that this run has to tell of so far.
    pub count: u64,
    pub reproduced: Option<Reproduced>,
    pub report: String,
    pub files: Files,
}

/// A bundle's lists, counted without keeping them: `{}` takes fifty times its length in memory.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    programs: Vec<IgnoredAny>,
    findings: Vec<IgnoredAny>,
}

impl Bundle {
    /// Roughly, in memory.
    pub fn size(&self) -> usize {
        let files = self.findings.iter().flat_map(|it| &it.files);
        let files = files.flat_map(|(name, text)| [name, text]);
        let findings = (self.findings.iter()).flat_map(|it| [&it.title, &it.kind, &it.report]);
        let texts = (self.programs.iter().chain(files).chain(findings)).chain([&self.run]);
        texts.map(|text| size_of::<String>() + text.len()).sum()
    }
}

/// The part of a storage that holds the work on one target.
#[derive(Clone)]
pub struct Space {
    pub(crate) folder: String,
    key: Option<[u8; 32]>,
}

impl Space {
    /// For all kernels: a program is worth a try on any build.
    pub fn kernel() -> Self {
        Self {
            folder: format!("{FORMAT_FOLDER}/kernel"),
            key: None,
        }
    }

    /// Patches and reports quote their recording, so they are encrypted under a key that only a
    /// holder of the recording can work out.
    pub fn of_recording(fingerprint: &[u8; 32]) -> Self {
        let name = blake3::Hash::from(blake3::derive_key("trapline fleet 1 folder", fingerprint));
        Self {
            folder: format!("{FORMAT_FOLDER}/env-{}", &name.to_hex()[..32]),
            key: Some(blake3::derive_key("trapline fleet 1 key", fingerprint)),
        }
    }

    fn cipher(key: &[u8; 32]) -> Option<LessSafeKey> {
        (UnboundKey::new(&CHACHA20_POLY1305, key).ok()).map(LessSafeKey::new)
    }

    pub(crate) fn encode(&self, bundle: &Bundle) -> Option<Vec<u8>> {
        self.wrap(&serde_json::to_vec(bundle).ok()?)
    }

    pub(crate) fn wrap(&self, json: &[u8]) -> Option<Vec<u8>> {
        let mut body = zstd::bulk::compress(json, COMPRESSION_LEVEL).ok()?;
        let Some(key) = &self.key else {
            return Some([MAGIC, &body].concat());
        };
        let nonce: [u8; NONCE_LEN] = rand::random();
        let unique = Nonce::assume_unique_for_key(nonce);
        (Self::cipher(key)?.seal_in_place_append_tag(unique, Aad::from(MAGIC), &mut body)).ok()?;
        Some([MAGIC, &nonce, &body].concat())
    }

    fn decrypt(key: &[u8; 32], bytes: &[u8]) -> Option<Vec<u8>> {
        let (nonce, body) = bytes.split_first_chunk::<NONCE_LEN>()?;
        let (nonce, mut body) = (Nonce::assume_unique_for_key(*nonce), body.to_vec());
        let plain = Self::cipher(key)?.open_in_place(nonce, Aad::from(MAGIC), &mut body);
        plain.ok().map(|plain| plain.to_vec())
    }

    pub(crate) fn decode(&self, bytes: &[u8]) -> Result<Bundle, Trouble> {
        let damaged = |why: &str| Trouble::Damaged(why.into());
        let body = (bytes.strip_prefix(MAGIC)).ok_or_else(|| damaged("it is no bundle"))?;
        let body = match &self.key {
            None => body.to_vec(),
            Some(key) => Self::decrypt(key, body)
                .ok_or_else(|| damaged("no holder of this recording wrote it"))?,
        };
        let mut json = Vec::new();
        zstd::Decoder::with_buffer(&body[..])
            .and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut json))
            .map_err(|_| damaged("it does not decompress"))?;
        if json.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(damaged(&format!("it expands to more than {limit} MiB")));
        }
        let unreadable = |_| damaged("its JSON is not a bundle's");
        let counts: Counts = serde_json::from_slice(&json).map_err(unreadable)?;
        if counts.programs.len() > MAX_PROGRAMS || counts.findings.len() > MAX_FINDINGS {
            return Err(damaged("it has too many programs or findings"));
        }
        serde_json::from_slice(&json).map_err(unreadable)
    }
}
