//! Builds the runtime as a program without a C library, for this crate to embed.

fn main() {
    let crate_folder = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets this");
    let script = format!("-Clink-arg=-T{crate_folder}/../runtime/link.ld");
    let flags = ["-Clink-arg=-nostartfiles", &script];
    let inputs = ["protocol/src", "calltable/src"];
    payload::build("runtime", &inputs, &["payload"], &flags);
}
