//! Notes when each marker's line first shows. `--console-log` writes into a named pipe, and each
//! line is dated as it arrives, so the fuzzer needs no knowledge of markers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{CWD, Mode, mkfifoat};

/// Where `--console-log` stops.
const MAX_LOG_BYTES: usize = 64 << 20;

/// The names of the markers that `text` shows.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let rests = text.split("reached marker <").skip(1);
    rests.filter_map(|rest| Some(rest.split_once('>')?.0))
}

pub struct Console {
    pub pipe: PathBuf,
    /// Keeps the reader from seeing an end each time that trapline closes the pipe.
    writer: File,
    reader: JoinHandle<Result<BTreeMap<String, f64>>>,
}

impl Console {
    /// Keeps the dated lines in `folder`, as `console.log`.
    pub fn open(folder: &Path) -> Result<Self> {
        let pipe = folder.join("console.pipe");
        mkfifoat(CWD, &pipe, Mode::RUSR | Mode::WUSR)
            .with_context(|| format!("cannot create {}", pipe.display()))?;
        // Opened for writing alone, it would wait for a reader.
        let writer = File::options().read(true).write(true).open(&pipe)?;
        let (lines, log) = (
            File::open(&pipe)?,
            File::create(folder.join("console.log"))?,
        );
        let start = Instant::now();
        Ok(Self {
            pipe,
            writer,
            reader: thread::spawn(move || read(BufReader::new(lines), log, start)),
        })
    }

    /// The seconds from `open` to each marker. trapline must have ended.
    pub fn finish(self) -> Result<BTreeMap<String, f64>> {
        drop(self.writer);
        fs::remove_file(&self.pipe)?;
        let times = self.reader.join();
        times.map_err(|_| anyhow!("the console's reader panicked"))?
    }
}

fn read(lines: impl BufRead, mut log: impl Write, start: Instant) -> Result<BTreeMap<String, f64>> {
    let (mut times, mut bytes) = (BTreeMap::new(), 0);
    for line in lines.lines() {
        let (line, seconds) = (line?, start.elapsed().as_secs_f64());
        bytes += line.len() + 1;
        for name in names(&line) {
            times.entry(name.to_owned()).or_insert(seconds);
        }
        // Reading must go on even without a copy, or the full pipe would stop the fuzzer.
        let _ = log.write_all(format!("{seconds:.3} {line}\n").as_bytes());
    }
    ensure!(
        bytes < MAX_LOG_BYTES,
        "the guests printed more than --console-log keeps, so markers may have been missed"
    );
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_counts_from_its_first_whole_line_whoever_opens_the_pipe() {
        let folder = tempfile::tempdir().unwrap();
        let console = Console::open(folder.path()).unwrap();
        for text in [
            "half a messreached marker <one>\n",
            "reached marker <two>\nreached marker <one>\nreached marker <thr",
        ] {
            fs::write(&console.pipe, text).unwrap();
        }
        let times = console.finish().unwrap();
        assert_eq!(Vec::from_iter(times.keys()), ["one", "two"]);
        assert!(times["one"] <= times["two"]);
    }
}
