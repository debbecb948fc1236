//! Builds the agent as a static program, for the library to embed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets this"));
    let crates = variable("CARGO_MANIFEST_DIR").join("..");
    let target_folder = variable("OUT_DIR").join("payload");
    for input in ["agent", "protocol/src"] {
        println!("cargo::rerun-if-changed={}", crates.join(input).display());
    }
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--profile",
            "payload",
            "--target",
            TARGET,
            "--manifest-path",
        ])
        .arg(crates.join("agent/Cargo.toml"))
        .arg("--target-dir")
        .arg(&target_folder)
        // The outer build's flags and wrappers are meant for the host. The agent lies at a fixed,
        // low address, where no range that starts in the data area can reach it.
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            "-Ctarget-feature=+crt-static\x1f-Crelocation-model=static",
        )
        .env_remove("CFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .expect("cargo can start itself");
    assert!(status.success(), "the agent did not build");
    let agent = target_folder.join(TARGET).join("payload/trapline-agent");
    println!("cargo::rustc-env=TRAPLINE_AGENT={}", agent.display());
}
