//! `cover` and the dashboard on real campaigns of both kinds, in headless Chromium.

mod browser;
mod env;
#[allow(dead_code)]
#[path = "../guest/harness.rs"]
mod harness;
mod kernel;
mod using;

use std::process::Command;

use harness::{Running, Scratch};

/// Waits for a command that was started to print the dashboard's address to `stream`.
fn url(scratch: &Scratch, running: &mut Running, stream: &str) -> String {
    running.until(|| scratch.read(stream).contains("/\n"));
    let text = scratch.read(stream);
    let url = text.split_whitespace().find(|it| it.starts_with("http://"));
    url.unwrap().to_owned()
}

#[track_caller]
fn tool(scratch: &Scratch, line: &str) -> String {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(scratch.path("")).output();
    let output = output.unwrap_or_else(|cause| panic!("{line}: {cause}; `make test` installs it"));
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
