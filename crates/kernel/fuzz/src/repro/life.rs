//! Every program that a guest ran since its snapshot, as compressed text.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;

use program::Program;
use syzlang::Target;

use super::case::SEPARATOR;
use super::history;

/// The quickest level that still finds the likeness between a program and its mutants.
const LEVEL: i32 = 1;

/// Writing to memory cannot fail, and a life that is missing only limits a later search.
#[derive(Default)]
pub(super) struct LifeWriter(Option<zstd::Encoder<'static, Vec<u8>>>);

impl LifeWriter {
    pub fn push(&mut self, target: &Target, program: &Program) {
        if self.0.is_none() {
            self.0 = zstd::Encoder::new(Vec::new(), LEVEL).ok();
        }
        if let Some(encoder) = &mut self.0 {
            let text = program.to_text(target) + SEPARATOR + "\n";
            let _ = encoder.write_all(text.as_bytes());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |it| it.get_ref().len())
    }

    pub fn finish(self) -> Vec<u8> {
        (self.0.and_then(|it| it.finish().ok())).unwrap_or_default()
    }
}

/// What a [`LifeWriter`] wrote. It is too large to hold unpacked, so it is read anew for each use.
#[derive(Default)]
pub(super) struct Life(pub Vec<u8>);

impl Life {
    /// The text of each program, as far as it can be read.
    fn texts(&self) -> impl Iterator<Item = String> {
        let reader = zstd::Decoder::with_buffer(&self.0[..]).into_iter();
        let mut lines = reader.flat_map(|it| BufReader::new(it).lines().map_while(Result::ok));
        std::iter::from_fn(move || {
            let mut text = String::new();
            loop {
                match lines.next()? {
                    line if line == SEPARATOR => return Some(text),
                    line => text.extend([&line, "\n"]),
                }
            }
        })
    }

    pub fn count(&self) -> usize {
        self.texts().count()
    }

    /// Those whose numbers lie in `ranges`, which are in order.
    pub fn programs(
        &self,
        target: &Target,
        ranges: &[Range<usize>],
    ) -> impl Iterator<Item = Program> {
        let (mut texts, mut next) = (self.texts(), 0);
        let numbers = ranges.iter().cloned().flatten();
        let chosen = numbers.map_while(move |number| {
            let skipped = number.checked_sub(std::mem::replace(&mut next, number + 1))?;
            texts.nth(skipped)
        });
        chosen.filter_map(|text| history::parse_one(target, &text))
    }
}
