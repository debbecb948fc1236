//! For build scripts: builds a *payload*, a static program that trapline embeds and runs elsewhere.
//!
//! This crate knows no particular payload. It is internal to trapline.

#![forbid(unsafe_code)]

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// A payload lies at a fixed address, away from the memory of the calls or program that it runs.
const STATIC: [&str; 2] = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];

/// Builds the program `trapline-NAME` from the crate in the folder `name`, beside the caller's own,
/// and gives the caller's code its path in `TRAPLINE_NAME`. `inputs` are the folders of the crates
/// that it uses, from the same place.
pub fn build(name: &str, inputs: &[&str], features: &[&str], rustc_flags: &[&str]) {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets this"));
    let crates = variable("CARGO_MANIFEST_DIR").join("..");
    let target_folder = variable("OUT_DIR").join("payload");
    for input in inputs.iter().chain([&name]) {
        println!("cargo::rerun-if-changed={}", crates.join(input).display());
    }
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--profile", "payload", "--target", TARGET]);
    cargo.arg("--features").arg(features.join(","));
    cargo.arg("--target-dir").arg(&target_folder);
    cargo.arg("--manifest-path");
    cargo.arg(crates.join(name).join("Cargo.toml"));
    // The outer build's flags and wrappers are meant for the host.
    let rustc_flags = [&STATIC, rustc_flags].concat().join("\x1f");
    cargo.env("CARGO_ENCODED_RUSTFLAGS", rustc_flags);
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env_remove("CARGO_BUILD_BUILD_DIR");
    for (variable, _) in env::vars_os() {
        if variable.to_string_lossy().contains("CFLAGS") {
            cargo.env_remove(variable);
        }
    }
    let status = cargo.status().expect("cargo can start itself");
    assert!(status.success(), "the {name} did not build");
    let program = target_folder.join(format!("{TARGET}/payload/trapline-{name}"));
    let (name, program) = (name.to_uppercase(), program.display());
    println!("cargo::rustc-env=TRAPLINE_{name}={program}");
}
