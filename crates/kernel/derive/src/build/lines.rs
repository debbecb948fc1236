//! The lines of text that a handler accepts.

use super::shapes::{NAMES, Shapes};
use super::values;
use crate::flow::{Part, Slot};
use crate::model::{Line, Piece};

const MAX_LINES: usize = 96;

fn literal(text: &str) -> Piece {
    Piece::Literal(text.into())
}

impl<'a> Shapes<'_, 'a> {
    pub fn lines(&self, text: Slot) -> Vec<Line> {
        let facts = self.facts(text);
        let separator = facts.separator.unwrap_or(' ').to_string();
        let mut all = Vec::new();
        for (keyword, parts) in &facts.formats {
            let is_scanned = matches!(parts[..], [Part::Literal(_), ..]);
            for line in self.spellings(parts, if is_scanned { "" } else { &separator }) {
                let after = |word: &str| {
                    let gap = if word.ends_with(char::is_alphanumeric) {
                        &separator[..]
                    } else {
                        ""
                    };
                    [vec![literal(&format!("{word}{gap}"))], line.clone()].concat()
                };
                match (keyword, &line[..]) {
                    (Some(word), [Piece::Literal(start), ..]) if start.starts_with(word) => {
                        all.push(line)
                    }
                    (Some(word), _) => all.push(after(word)),
                    // `name=value` is often split and converted before the name is looked at.
                    (None, _) if facts.separator.is_some() && !facts.words.is_empty() => {
                        all.extend(facts.words.iter().map(|it| after(it)));
                    }
                    (None, _) => all.push(line),
                }
            }
        }
        let has_format = |word| facts.formats.iter().any(|it| it.0 == Some(word));
        all.extend(
            facts
                .words
                .iter()
                .filter(|&&it| !has_format(it))
                .map(|it| vec![literal(it)]),
        );
        let mut distinct = Vec::new();
        for line in all {
            if !line.is_empty()
                && line != [literal("")]
                && !distinct.contains(&line)
                && distinct.len() < MAX_LINES
            {
                distinct.push(line);
            }
        }
        distinct
    }

    /// One line for each choice of the words among the parts.
    fn spellings(&self, parts: &[Part<'a>], separator: &str) -> Vec<Line> {
        let mut all = vec![Line::new()];
        for (at, part) in parts.iter().enumerate() {
            let mut choices = match *part {
                Part::Literal("") => continue,
                Part::Literal(text) => vec![vec![literal(text)]],
                Part::Decimal(slot) => {
                    vec![vec![Piece::Decimal(values::choose(&self.facts(slot), 8))]]
                }
                Part::Hex(slot) => vec![vec![Piece::Hex(values::choose(&self.facts(slot), 8))]],
                Part::Word(slot) => self.lines(slot),
            };
            if matches!(*part, Part::Word(slot) if self.facts(slot).is_key) {
                choices.extend(NAMES.map(|it| vec![literal(it)]));
            } else if choices.is_empty() {
                choices.push(vec![Piece::Word]);
            }
            let gap = Vec::from_iter((at > 0 && !separator.is_empty()).then(|| literal(separator)));
            let longer = all
                .iter()
                .flat_map(|line| choices.iter().map(|it| [&line[..], &gap, it].concat()));
            all = longer.take(MAX_LINES).collect();
        }
        all
    }
}
