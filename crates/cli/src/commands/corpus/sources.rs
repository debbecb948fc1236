//! The texts of the programs in files, folders, databases and campaigns, and the traces among them.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use base::Error;
use derive::Texts;
use kernel::DerivedTexts;
use program::corpusdb;
use serde::Serialize;
use store::Record;
use store::{Mode, Reader};

use super::traces::{Traces, prefix_and_pid};
use crate::private;

pub struct Text {
    /// Where it was found, for reports.
    pub source: String,
    pub text: String,
}

#[derive(Serialize)]
pub struct Unusable {
    pub source: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Found {
    pub texts: Vec<Text>,
    pub unusable: Vec<Unusable>,
    /// What the campaigns among the sources have stored.
    pub derived: Texts,
    pub traces: Traces,
    /// Some text is from a private campaign.
    pub is_private: bool,
}

impl Found {
    /// It is an error if `path` itself cannot be read, but not if something within it cannot.
    pub fn add(&mut self, path: &Path) -> anyhow::Result<()> {
        let added = match path.is_dir() {
            false if !path.exists() && self.add_files_of_tasks(path)? => Ok(()),
            false => self.add_file(path),
            true if self.traces.add_recording(path) => Ok(()),
            true => match Reader::open(path) {
                Ok(reader) => return self.add_campaign(path, &reader),
                Err(_) => self.add_folder(path),
            },
        };
        Ok(added
            .map_err(|why| Error::bad_input(format!("cannot read {}: {why}", path.display())))?)
    }

    pub fn refuse(&mut self, source: String, reason: String) {
        self.unusable.push(Unusable { source, reason });
    }

    /// Takes the files of `strace -ff -o PREFIX`, and says whether there are any.
    fn add_files_of_tasks(&mut self, prefix: &Path) -> anyhow::Result<bool> {
        let pattern = glob::Pattern::escape(&prefix.to_string_lossy()) + ".*";
        let paths = glob::glob(&pattern).into_iter().flatten().flatten();
        let is_tasks = |path: &Path| {
            prefix_and_pid(path).is_some_and(|(it, _)| it.file_name() == prefix.file_name())
        };
        let paths = Vec::from_iter(paths.filter(|it| it.is_file() && is_tasks(it)));
        paths.iter().try_for_each(|path| self.add(path))?;
        Ok(!paths.is_empty())
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), String> {
        let paths = fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<_> = paths.map_err(|error| error.to_string())?;
        paths.sort();
        for path in paths {
            // Opening a pipe would wait for ever.
            let added = match fs::metadata(&path) {
                Ok(kind) if kind.is_file() => self.add_file(&path),
                Ok(kind) if kind.is_dir() => Err("it is a folder; name it as a source".into()),
                Ok(_) => Err("it is no regular file".into()),
                Err(error) => Err(error.to_string()),
            };
            if let Err(reason) = added {
                self.refuse(path.display().to_string(), reason);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        let mut bytes = Vec::new();
        let read_past = |limit: usize, bytes: &mut Vec<u8>| {
            let mut rest = (&file).take((limit + 1 - bytes.len()) as u64);
            rest.read_to_end(bytes).map_err(|error| error.to_string())
        };
        read_past(corpusdb::MAX_VALUE_BYTES, &mut bytes)?;
        let name = path.display();
        if !corpusdb::is_database(&bytes) {
            if trace::strace::is_strace(&bytes) {
                self.traces.add_strace(path, bytes, file);
                return Ok(());
            }
            if bytes.len() > corpusdb::MAX_VALUE_BYTES {
                let limit = corpusdb::MAX_VALUE_BYTES >> 20;
                return Err(format!("it is no corpus.db, and larger than {limit} MiB"));
            }
            self.add_bytes(name.to_string(), bytes);
            return Ok(());
        }
        read_past(corpusdb::MAX_FILE_BYTES, &mut bytes)?;
        let contents = corpusdb::read(&bytes).map_err(|error| error.to_string())?;
        for damage in contents.damage {
            self.refuse(
                format!("{name}, byte {}", damage.offset),
                damage.reason.into(),
            );
        }
        for record in contents.records {
            self.add_bytes(format!("{name}, record {}", record.key), record.value);
        }
        Ok(())
    }

    fn add_bytes(&mut self, source: String, bytes: Vec<u8>) {
        match String::from_utf8(bytes) {
            Ok(text) => self.add_text(source, &text),
            Err(_) => self.refuse(source, "it is not UTF-8 text".into()),
        }
    }

    fn add_text(&mut self, source: String, text: &str) {
        let text = base::file::plain_text(text).into_owned();
        self.texts.push(Text { source, text });
    }

    pub fn add_campaign(&mut self, dir: &Path, reader: &Reader) -> anyhow::Result<()> {
        let name = dir.display();
        if reader.status()?.mode == Some(Mode::Env) {
            Err(Error::bad_input(format!(
                "{name} is the campaign of a recording, and holds patches, not programs"
            )))?;
        }
        self.is_private |= private::is_private(dir);
        self.derived.fill_from(&DerivedTexts::read(reader)?.0);
        reader.programs(|entry| {
            let source = format!("{name}, program {}", entry.program.id);
            self.add_text(source, &entry.program.text);
            anyhow::Ok(())
        })?;
        for damage in reader.take_damage() {
            self.refuse(format!("{name}, {}", damage.what), damage.reason);
        }
        Ok(())
    }
}
