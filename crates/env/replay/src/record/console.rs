//! The standard streams that the first process inherits.

use std::fs;
use std::os::unix::fs::MetadataExt;

use env_protocol::console::{Consoles, Streams, discards};
use env_protocol::flag;

pub fn find_streams(streams: &Streams, consoles: &Consoles) {
    let status = |descriptor: u32| fs::metadata(format!("/proc/self/fd/{descriptor}")).ok();
    let file_of = |status: &fs::Metadata| [status.dev(), status.ino()];
    let [stdout, stderr] = [1, 2].map(|it| status(it).as_ref().map(file_of).unwrap_or_default());
    streams.set_files(stdout, stderr);
    // A shell makes further copies with `3>&1`. The runtime drops those that were not inherited.
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten();
    for descriptor in entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()) {
        if let Some(status) = status(descriptor).filter(|_| descriptor > 2) {
            let discards = discards(status.mode(), status.rdev());
            consoles.set(descriptor, streams.guess(file_of(&status), discards));
        }
    }
    consoles.set(1, flag::STDOUT);
    consoles.set(2, flag::STDERR);
}
