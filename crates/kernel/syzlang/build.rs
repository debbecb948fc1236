//! Embeds the repository's `descriptions` folder.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../../descriptions");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut names = Vec::new();
    for entry in fs::read_dir(&folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && (name.ends_with(".txt") || name.ends_with(".txt.const")) {
            names.push(name);
        }
    }
    names.sort();
    let mut table = String::from("&[\n");
    for name in names {
        writeln!(table, "({name:?}, include_str!({:?})),", folder.join(&name))?;
    }
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("built_in.rs"),
        table + "]",
    )?;
    Ok(())
}
