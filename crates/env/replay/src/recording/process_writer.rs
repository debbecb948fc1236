//! Writing one process's stream, and what the index says of it.

use std::path::{Path, PathBuf};

use super::build::BuildNotes;
use super::{Build, Ending, Event, Head, Kind, Process, Role, Seal, StreamWriter, flag};
use crate::Result;

/// The index keeps so much of a command. The stream has all of it.
const COMMAND_BYTES: usize = 4096;

pub(crate) struct ProcessWriter {
    pub summary: Process,
    pub stream: StreamWriter,
    folder: PathBuf,
    notes: BuildNotes,
}

impl ProcessWriter {
    /// `folder` is as [`Process::first_folder`] gives it.
    pub fn new(
        number: u32,
        pid: u32,
        parent: Option<&Process>,
        folder: &Path,
        stream: StreamWriter,
    ) -> Self {
        let summary = Process {
            number,
            pid,
            parent: parent.map(|parent| parent.number),
            command: parent.map(|it| it.command.clone()).unwrap_or_default(),
            images: 0,
            ending: Ending::Lost,
            calls: 0,
            printed: 0,
            seal: Seal::default(),
        };
        Self {
            summary,
            stream,
            folder: folder.into(),
            notes: BuildNotes::default(),
        }
    }

    pub fn store(&mut self, event: &Event) -> Result<()> {
        self.summary.calls += u64::from(event.head.is(Kind::Call));
        if event.head.has(flag::STDOUT | flag::STDERR) {
            self.summary.printed += event.sent().map(|part| part.len() as u64).sum::<u64>();
        }
        if let Some(command) = event.piece(Role::Command) {
            let command = command.strip_suffix(&[0]).unwrap_or(command);
            let words = command[..command.len().min(COMMAND_BYTES)].split(|byte| *byte == 0);
            self.summary.command = words
                .map(|word| String::from_utf8_lossy(word).into_owned())
                .collect();
            self.summary.images += 1;
        }
        self.notes.follow(event, &self.folder);
        self.stream.append(event)
    }

    /// `status` is as a shell reports it, even if the process was lost.
    pub fn finish(mut self, ending: Ending, status: u8, time: u64) -> Result<(Process, Build)> {
        let mut end = Head::with_args(Kind::End, &[status.into()]);
        end.time = time;
        if let Ending::Killed(signal) = ending {
            end.number = signal.into();
        }
        self.stream.append(&Event::new(end))?;
        (self.summary.ending, self.summary.seal) = (ending, self.stream.finish()?);
        Ok((self.summary, self.notes.build))
    }
}
