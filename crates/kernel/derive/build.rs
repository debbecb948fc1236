//! Hashes the crate's source, so that what another version has cached is not taken for this one's.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::{fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let (mut hasher, mut pending) = (DefaultHasher::new(), vec![PathBuf::from("src")]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                pending.push(entry?.path());
            }
            pending.sort();
        } else {
            hasher.write(&fs::read(path)?);
        }
    }
    println!("cargo::rustc-env=SOURCE_HASH={:x}", hasher.finish());
    Ok(())
}
