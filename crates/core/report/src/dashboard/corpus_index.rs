//! What the list of programs sorts and filters by, held in memory.

use rustc_hash::FxHashMap;
use store::{Entry, Reader};

pub struct Summary {
    pub id: u64,
    /// Numbers of [`CorpusIndex::call`].
    pub calls: Box<[u32]>,
    pub locations: u64,
    pub reliability: Option<f64>,
    pub picks: u64,
    pub wins: u64,
    pub state: &'static str,
}

#[derive(Default)]
pub struct CorpusIndex {
    /// In order of id.
    pub programs: Vec<Summary>,
    /// By name, in lower case.
    calls: FxHashMap<String, u32>,
}

impl CorpusIndex {
    pub fn read(reader: &Reader) -> base::Result<Self> {
        let mut index = Self::default();
        reader.programs(|entry| -> base::Result<()> {
            index.add(&entry);
            Ok(())
        })?;
        Ok(index)
    }

    pub fn add(&mut self, entry: &Entry) {
        let number = |name: &str| {
            let next = self.calls.len() as u32;
            *self.calls.entry(name.to_lowercase()).or_insert(next)
        };
        let program = &entry.program;
        self.programs.push(Summary {
            id: program.id,
            calls: calls_of(&program.text).map(number).collect(),
            locations: entry.locations() as u64,
            reliability: entry.reliability(),
            picks: program.usage.picks,
            wins: program.usage.wins,
            state: entry.state(),
        });
    }

    /// `None` if no program makes it.
    pub fn call(&self, name: &str) -> Option<u32> {
        self.calls.get(&name.to_lowercase()).copied()
    }
}

/// The lines that are neither blank nor comments.
pub fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The names of a program's calls.
pub fn calls_of(text: &str) -> impl Iterator<Item = &str> {
    lines_of(text).filter_map(|line| line.split_once('(')?.0.rsplit(' ').next())
}
