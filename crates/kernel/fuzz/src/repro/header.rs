//! The comments that head a reproducer's file, and make it usable away from its campaign.

use std::path::PathBuf;
use std::time::Duration;

use derive::Texts;
use serde_json::Value;
use store::{Finding, Reproduced};
use vm::crashlog::Site;

use super::carried::Carried;
use super::case::{Needs, SEPARATOR};
use super::reproducer::PROGRAM_FILE;
use crate::{Error, Result};

const MAGIC: &str = "# trapline reproducer ";
const FORMAT: &str = "1";
pub(super) const MAX_PROGRAMS: usize = 1024;
const MAX_ROUNDS: u64 = 100_000;
const MAX_WAIT_MILLISECONDS: u64 = 600_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub title: Option<String>,
    /// Where the bug struck, which tells it from others of its title.
    pub place: Option<Site>,
    pub reproduced: Option<Reproduced>,
    /// The release of the kernel on which that was counted.
    pub kernel: Option<String>,
    pub descriptions: Vec<PathBuf>,
    pub no_builtin_descriptions: bool,
    /// The derived descriptions of its calls, so that it means the same on every build.
    pub derived: Texts,
    /// What it needs of those in `descriptions`, so that it runs without their files.
    pub carried: Carried,
    pub needs: Needs,
}

impl Header {
    /// That of the finding's reproducer, if it has one that can be read.
    pub fn of(finding: &Finding) -> Option<Self> {
        Self::parse(&finding.attachment(PROGRAM_FILE).ok()??).ok()?
    }

    /// `None` for a plain program. An error names its line.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut lines = lines.filter(|(_, line)| !line.is_empty());
        // A note or a licence may stand above it.
        let mut comments = lines.by_ref().take_while(|(_, line)| line.starts_with('#'));
        match comments.find_map(|(_, line)| line.strip_prefix(MAGIC)) {
            None => return Ok(None),
            Some(FORMAT) => {}
            Some(_) => {
                let why = format!("it is a reproducer of a later format than {FORMAT}");
                return Err(Error::bad_input(why).help("update trapline"));
            }
        }
        if text.lines().filter(|line| line.trim() == SEPARATOR).count() >= MAX_PROGRAMS {
            return Err(Error::bad_input(format!(
                "it has more than {MAX_PROGRAMS} programs"
            )));
        }
        let mut header = Self::default();
        for (number, line) in lines.map_while(|(at, line)| Some((at, line.strip_prefix('#')?))) {
            if let Some((key, value)) = line.trim().split_once(':') {
                (header.set(key, value.trim())).map_err(|expected| {
                    Error::bad_input(format!("line {number}: `{key}` takes {expected}"))
                })?;
            }
        }
        Ok(Some(header))
    }

    /// Any other key is a comment. The error says what was expected.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let number = |least: u64, most: u64| {
            let number = value.parse().ok().filter(|it| (least..=most).contains(it));
            number.ok_or(format!("a number from {least} to {most}"))
        };
        match key {
            "title" => self.title = Some(value.into()),
            // In a file of the first release, this was a comment.
            "place" => self.place = serde_json::from_str(value).ok(),
            "reproduced" => self.reproduced = Some(tally(value).ok_or("the form `9 of 10`")?),
            "kernel" => self.kernel = Some(value.into()),
            "rounds" => self.needs.rounds = number(1, MAX_ROUNDS)? as u32,
            "wait-ms" => self.needs.wait = Duration::from_millis(number(0, MAX_WAIT_MILLISECONDS)?),
            "worker" if matches!(value, "shared" | "new") => {
                self.needs.one_worker = value == "shared";
            }
            "worker" => return Err("`shared` or `new`".into()),
            "guest" => {
                self.needs.guest = serde_json::from_str(value)
                    .map_err(|error| format!("a JSON object of options ({error})"))?;
                self.needs.guest.accelerator = None;
            }
            "descriptions" => {
                self.descriptions =
                    serde_json::from_str(value).map_err(|_| "a JSON array of paths")?;
            }
            // In a file of the first release, this was a comment.
            "derived" => self.derived = serde_json::from_str(value).unwrap_or_default(),
            "carried" => self.carried = serde_json::from_str(value).unwrap_or_default(),
            "builtin-descriptions" if matches!(value, "yes" | "no") => {
                self.no_builtin_descriptions = value == "no";
            }
            "builtin-descriptions" => return Err("`yes` or `no`".into()),
            _ => {}
        }
        Ok(())
    }

    pub fn to_text(&self) -> String {
        let mut lines = Vec::from_iter(self.title.iter().map(|it| format!("title: {it}")));
        let tally = |it: Reproduced| format!("reproduced: {} of {}", it.hits, it.tries);
        lines.extend(self.reproduced.map(tally));
        lines.extend(self.kernel.iter().map(|it| format!("kernel: {it}")));
        if !self.descriptions.is_empty() {
            let paths = self.descriptions.iter().map(|it| it.to_string_lossy());
            lines.push(format!("descriptions: {}", Value::from_iter(paths)));
        }
        lines.extend((self.no_builtin_descriptions).then(|| "builtin-descriptions: no".into()));
        lines.extend(self.needs.lines());
        lines.extend((self.place.iter()).map(|it| format!("place: {}", serde_json::json!(it))));
        if !self.derived.is_empty() {
            lines.push(format!("derived: {}", serde_json::json!(self.derived)));
        }
        if !self.carried.is_empty() {
            lines.push(format!("carried: {}", serde_json::json!(self.carried)));
        }
        let comment = |line: &String| format!("# {}\n", line.replace(char::is_control, " "));
        let comments = String::from_iter(lines.iter().map(comment));
        format!("{MAGIC}{FORMAT}\n{comments}")
    }
}

fn tally(text: &str) -> Option<Reproduced> {
    let (hits, tries) = text.split_once(" of ")?;
    let (hits, tries) = (hits.parse().ok()?, tries.parse().ok()?);
    (hits <= tries).then_some(Reproduced { hits, tries })
}
