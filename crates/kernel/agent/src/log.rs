//! Lines for the host. They go through the kernel's log, which keeps them whole among its own.

use std::fs::File;
use std::io::Write;

pub struct Log(File);

impl Log {
    pub fn open() -> Result<Self, String> {
        let file = File::options().write(true).open("/dev/kmsg");
        file.map(Self)
            .map_err(|error| format!("cannot open /dev/kmsg: {error}"))
    }

    pub fn line(&self, text: &str) {
        // Level 2 passes any console setting. There is nowhere to report a failure to.
        let _ = (&self.0).write_all(format!("<2>{text}\n").as_bytes());
    }
}
