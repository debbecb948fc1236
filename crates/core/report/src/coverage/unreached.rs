//! The largest parts of the code that the corpus hardly reaches.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Coverage, File};

/// An entry point that refuses every call still reaches a little of its file.
const MOST_REACHED: f64 = 0.1;

/// A file, or a folder whose name ends in `/`.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub name: String,
    pub blocks: u64,
    pub blocks_reached: u64,
    pub files: Vec<PathBuf>,
    pub functions: Vec<String>,
}

impl Part {
    fn add_blocks(&mut self, file: &File) {
        for blocks in file.function_blocks() {
            self.blocks += u64::from(blocks.all);
            self.blocks_reached += u64::from(blocks.reached);
        }
    }

    fn is_unreached(&self) -> bool {
        (self.blocks_reached as f64) < self.blocks as f64 * MOST_REACHED
    }
}

/// Its folders from the top down, and then the file itself.
fn levels(name: &str) -> impl Iterator<Item = &str> {
    let folders = name.match_indices('/').map(|(at, _)| &name[..=at]);
    folders.chain([name])
}

impl Coverage {
    /// The largest first. A folder stands for its files if none of them is reached either.
    pub fn unreached_parts(&self, most: usize) -> Vec<Part> {
        let own = |file: &File| {
            let mut part = Part::default();
            part.add_blocks(file);
            part
        };
        let (unreached, reached): (Vec<_>, Vec<_>) = (self.files.iter())
            .filter(|file| own(file).blocks > 0)
            .partition(|file| own(file).is_unreached());
        let mut files_below = BTreeMap::<&str, (usize, usize)>::new();
        for level in reached.iter().flat_map(|file| levels(&file.name)) {
            files_below.entry(level).or_default().0 += 1;
        }
        for level in unreached.iter().flat_map(|file| levels(&file.name)) {
            files_below.entry(level).or_default().1 += 1;
        }
        let mut parts = BTreeMap::<&str, Part>::new();
        for file in unreached {
            let top =
                levels(&file.name).find_map(|it| Some(files_below[it]).filter(|it| it.0 == 0));
            // Of the levels that hold the same files, the deepest says most.
            let name = levels(&file.name)
                .filter(|it| Some(files_below[it]) == top)
                .last();
            let name = name.unwrap_or(&file.name);
            let part = parts.entry(name).or_default();
            part.name = name.into();
            part.add_blocks(file);
            part.files.push(file.path.clone());
            part.functions.extend(file.functions.keys().cloned());
        }
        let mut parts = Vec::from_iter(parts.into_values());
        parts.sort_by_key(|part| Reverse(part.blocks - part.blocks_reached));
        parts.truncate(most);
        parts
    }
}
