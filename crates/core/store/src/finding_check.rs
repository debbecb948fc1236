//! Damage to the files of a finding. Those that a recorded program's finding is replayed from have
//! checksums. Users may edit the others.

use std::fs;

use crate::findings::{MAX_FILE, REPORT};
use crate::{Damage, Finding, database, folder};

const MISSING: &str = "it is missing";

fn checksum_name(name: &str) -> String {
    format!(".{name}.blake3")
}

impl Finding {
    pub(crate) fn write_with_checksum(&self, name: &str, text: &str) -> database::Result<()> {
        // A write that is cut off must not leave the checksum of the text before.
        folder::unless_missing(fs::remove_file(self.path.join(checksum_name(name))))?;
        folder::write_file(&self.path, name, text)?;
        let hash = blake3::hash(text.as_bytes());
        folder::write_file(&self.path, &checksum_name(name), format!("{hash}\n"))
    }

    /// As [`Self::attach`]. [`Self::check_file`] then notices any change.
    pub fn attach_with_checksum(&self, name: &'static str, text: &str) -> crate::Result<()> {
        crate::error::in_folder(&self.path, || self.write_with_checksum(name, text))
    }

    fn check_checksum(&self, name: &str, text: &str) -> Result<(), String> {
        match self.attachment(&checksum_name(name)) {
            Ok(Some(stored))
                if stored.trim() != blake3::hash(text.as_bytes()).to_hex().as_str() =>
            {
                let checksum = checksum_name(name);
                Err(format!(
                    "it has changed since it was stored; if that was meant, delete {checksum}"
                ))
            }
            _ => Ok(()),
        }
    }

    /// Checks what the findings of both halves have: the folder, the report and the JSON files.
    pub fn damaged_files(&self) -> Vec<Damage> {
        let Ok(entries) = fs::read_dir(&self.path) else {
            return vec![self.damage("", "it is missing, or cannot be read".into())];
        };
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let json = names.filter(|name| name.ends_with(".json") && !name.starts_with('.'));
        let json = json.filter_map(|name| self.check_file(&name, check_json));
        let report = self.check_file(REPORT, check_report);
        report.into_iter().chain(json).collect()
    }

    /// `None` if the file is there, and its text passes `check`.
    pub fn check_file(
        &self,
        name: &str,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Option<Damage> {
        let reason = match self.attachment(name) {
            Ok(Some(text)) => {
                (check(&text).and_then(|()| self.check_checksum(name, &text))).err()?
            }
            Ok(None) => MISSING.into(),
            Err(error) => error.to_string(),
        };
        Some(self.damage(name, reason))
    }

    fn damage(&self, name: &str, reason: String) -> Damage {
        let what = format!("{}/{}/{name}", folder::FINDINGS, self.id);
        Damage { what, reason }
    }
}

fn check_json(text: &str) -> Result<(), String> {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(text);
    parsed.map(drop).map_err(|error| error.to_string())
}

/// A report ends with a whole line, unless it has reached its limit.
fn check_report(text: &str) -> Result<(), String> {
    let is_full = text.len() + size_of::<char>() > MAX_FILE;
    match text.ends_with('\n') || is_full {
        true => Ok(()),
        false => Err("it is cut short".into()),
    }
}
