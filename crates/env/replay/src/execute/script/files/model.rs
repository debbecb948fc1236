//! Working out a file's first content from what the program saw of it and did to it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use env_protocol::script::{Extent, Span, Status, Write};

use crate::execute::script::sealed::Unsealed;

/// No file is larger.
const MAX_SIZE: u64 = i64::MAX as u64;

#[derive(Clone, Copy)]
pub enum Fact {
    Shows {
        offset: u64,
        bytes: Span,
    },
    Size(u64),
    /// Its size is at most this.
    EndsBy(u64),
    Is(Status),
    /// It is a folder, a device or the like.
    Irregular,
    /// It may be anything, unless its status says otherwise.
    Doubtful,
    /// At an offset, or else at its end.
    Writes {
        offset: Option<u64>,
        bytes: Span,
    },
    Truncates(u64),
    Extends(u64),
    /// The program maps it so that it can write to it with no call.
    Shares,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub event: u32,
    /// `None` if it went by a path.
    pub object: Option<u32>,
    pub fact: Fact,
    /// Whether the program may act on it, so that a mutant that changes it has to start earlier.
    pub is_used: bool,
}

#[derive(Default)]
pub struct Model {
    /// Before the program wrote to it.
    pub size: u64,
    /// In order, each with the event that first showed it.
    pub extents: Vec<(Extent, u32)>,
    pub writes: Vec<Write>,
    /// The first event that had to do with it, and the first that depended on its size.
    pub met_at: Option<u32>,
    pub sized_at: Option<u32>,
    /// Where each event that showed bytes began.
    pub offsets: BTreeMap<u32, u64>,
    /// Whether all this explains every sighting.
    pub is_steady: bool,
    pub is_shared: bool,
}

/// The bytes that a file is known to hold now, by offset.
#[derive(Default)]
struct Known(BTreeMap<u64, Span>);

/// The part of the bytes at `offset` that lies in a range.
fn clip(offset: u64, bytes: Span, range: Range<u64>) -> Span {
    let start = range.start.max(offset);
    Span {
        start: bytes.start + (start - offset),
        length: range.end.min(offset + bytes.length).saturating_sub(start),
    }
}

impl Known {
    fn overlapping(&self, range: Range<u64>) -> Vec<(u64, Span)> {
        let before = self.0.range(..range.start).next_back();
        let before = before.filter(|(offset, bytes)| **offset + bytes.length > range.start);
        let all = before.into_iter().chain(self.0.range(range));
        all.map(|(offset, bytes)| (*offset, *bytes)).collect()
    }

    fn put(&mut self, offset: u64, bytes: Span) {
        if bytes.length > 0 {
            self.0.insert(offset, bytes);
        }
    }

    fn clear(&mut self, range: Range<u64>) {
        for (offset, bytes) in self.overlapping(range.clone()) {
            self.0.remove(&offset);
            self.put(offset, clip(offset, bytes, 0..range.start));
            self.put(range.end, clip(offset, bytes, range.end..MAX_SIZE));
        }
    }
}

/// The size before any write, or the least that it can have been.
fn first_size(sightings: &[Sighting]) -> u64 {
    let (mut least, mut written, mut appended) = (0, 0, 0);
    for sighting in sightings {
        match sighting.fact {
            Fact::Shows { offset, bytes } if offset.saturating_add(bytes.length) > written => {
                least = least.max(offset.saturating_add(bytes.length).saturating_sub(appended));
            }
            Fact::Size(size) if size > written => return size.saturating_sub(appended),
            Fact::Writes { offset, bytes } => match offset {
                Some(offset) => written = written.max(offset.saturating_add(bytes.length)),
                None => appended += bytes.length,
            },
            Fact::Extends(size) => written = written.max(size),
            Fact::Truncates(size) => return least.max(size),
            _ => {}
        }
    }
    least
}

struct Solver<'a> {
    model: Model,
    known: Known,
    size: u64,
    /// None of the first content lies from here on.
    cut: u64,
    script: &'a mut Unsealed,
}

impl Model {
    pub fn explain(sightings: &[Sighting], script: &mut Unsealed) -> io::Result<Self> {
        let size = first_size(sightings).min(MAX_SIZE);
        let has = |test: fn(&Fact) -> bool| sightings.iter().any(|it| test(&it.fact));
        let mut solver = Solver {
            model: Self {
                size,
                met_at: sightings.iter().find(|it| it.is_used).map(|it| it.event),
                is_steady: has(|it| matches!(it, Fact::Is(_)))
                    || !has(|it| matches!(it, Fact::Doubtful)),
                ..Self::default()
            },
            known: Known::default(),
            size,
            cut: MAX_SIZE,
            script,
        };
        for sighting in sightings {
            let fits = solver.take(sighting)?;
            solver.model.is_steady &= fits;
        }
        let mut model = solver.model;
        model.extents.sort_by_key(|(extent, _)| extent.offset);
        Ok(model)
    }
}

impl Solver<'_> {
    /// Returns whether it fits what is known.
    fn take(&mut self, sighting: &Sighting) -> io::Result<bool> {
        let Sighting { event, fact, .. } = *sighting;
        if sighting.is_used && !matches!(fact, Fact::Shows { .. }) {
            self.model.sized_at.get_or_insert(event);
        }
        let fits = |offset: u64, bytes: Span| offset.saturating_add(bytes.length) <= MAX_SIZE;
        match fact {
            Fact::Shows { offset, bytes } if fits(offset, bytes) => {
                return self.show(event, offset, bytes);
            }
            Fact::Writes { offset, bytes } if fits(offset.unwrap_or(self.size), bytes) => {
                let offset = offset.unwrap_or(self.size);
                self.known.clear(offset..offset + bytes.length);
                self.known.put(offset, bytes);
                self.write(event, offset, bytes, self.size.max(offset + bytes.length));
            }
            Fact::Extends(size) if size <= self.size => {}
            Fact::Truncates(size @ ..=MAX_SIZE) | Fact::Extends(size @ ..=MAX_SIZE) => {
                self.known.clear(size..MAX_SIZE);
                self.cut = self.cut.min(size);
                self.write(event, size, Span::default(), size);
            }
            Fact::Size(size) => return Ok(size == self.size),
            Fact::EndsBy(most) => return Ok(self.size <= most),
            Fact::Shares => self.model.is_shared = true,
            Fact::Is(_) | Fact::Doubtful => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn write(&mut self, event: u32, offset: u64, bytes: Span, size: u64) {
        self.size = size;
        self.model.writes.push(Write {
            event: event.into(),
            offset,
            bytes,
            size,
        });
    }

    fn show(&mut self, event: u32, offset: u64, bytes: Span) -> io::Result<bool> {
        self.model.offsets.entry(event).or_insert(offset);
        let end = offset + bytes.length;
        let (mut fits, mut next) = (end <= self.size, offset);
        let overlaps = self.known.overlapping(offset..end);
        for (at, old) in overlaps.into_iter().chain([(end, Span::default())]) {
            let new = clip(offset, bytes, next..at.min(self.cut));
            if new.length > 0 {
                self.known.put(next, new);
                let extent = Extent {
                    offset: next,
                    bytes: new,
                };
                self.model.extents.push((extent, event));
            }
            let hole = clip(offset, bytes, next.max(self.cut.min(self.model.size))..at);
            next = at + old.length;
            let [old, again] = [clip(at, old, offset..end), clip(offset, bytes, at..next)];
            fits = fits
                && self.script.read(hole)?.iter().all(|byte| *byte == 0)
                && self.script.read(old)? == self.script.read(again)?;
        }
        Ok(fits)
    }
}
