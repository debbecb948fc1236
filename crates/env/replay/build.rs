//! Builds the runtime as a program without a C library, for this crate to embed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets this"));
    let crates = variable("CARGO_MANIFEST_DIR").join("..");
    let target_folder = variable("OUT_DIR").join("payload");
    for input in ["runtime", "protocol/src", "calltable/src"] {
        println!("cargo::rerun-if-changed={}", crates.join(input).display());
    }
    let script = format!("-Clink-arg=-T{}", crates.join("runtime/link.ld").display());
    let flags = [
        "-Ctarget-feature=+crt-static",
        "-Crelocation-model=static",
        "-Clink-arg=-nostartfiles",
        &script,
    ];
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--profile",
            "payload",
            "--features",
            "payload",
            "--target",
            TARGET,
        ])
        .arg("--manifest-path")
        .arg(crates.join("runtime/Cargo.toml"))
        .arg("--target-dir")
        .arg(&target_folder)
        // The outer build's flags and wrappers are meant for the host.
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .expect("cargo can start itself");
    assert!(status.success(), "the runtime did not build");
    let runtime = target_folder.join(TARGET).join("payload/trapline-runtime");
    println!("cargo::rustc-env=TRAPLINE_RUNTIME={}", runtime.display());
}
