//! Markdown in which text from users, guests and targets stays text.

use base::text::safe_line;

#[derive(Default)]
pub struct Document(String);

impl Document {
    pub fn into_text(self) -> String {
        self.0
    }

    /// `text` must be Markdown already.
    pub fn paragraph(&mut self, text: &str) {
        self.0 += &format!("{text}\n\n");
    }

    pub fn facts(&mut self, facts: &[(&str, String)]) {
        let lines = facts.iter().map(|(name, it)| format!("- {name}: {it}"));
        self.paragraph(&Vec::from_iter(lines).join("\n"));
    }

    pub fn block(&mut self, language: &str, text: &str) {
        let fence = fence(text, 3);
        let line = |line: &str| Vec::from_iter(line.split('\t').map(safe_line)).join("\t");
        let text = Vec::from_iter(text.trim_end().lines().map(line)).join("\n");
        self.paragraph(&format!("{fence}{language}\n{text}\n{fence}"));
    }
}

/// More backticks than `text` has in a row, so that nothing in it can end the code.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Any text, as code within a line.
pub fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let space = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{space}{}{space}{fence}", safe_line(text))
}
