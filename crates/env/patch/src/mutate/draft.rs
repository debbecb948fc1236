//! A mutant in the making: applies one mutation to one message.

use std::borrow::Cow;
use std::ops::Range;

use mutation::{Buffer, bytes, length, numbers};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::kinds::Mutation;
use super::window::Window;
use super::{faults, order};
use crate::model::{MAX_DATA, MAX_STEPS};
use crate::splices::Spliced;
use crate::tokens::{Local, Word};
use crate::{Content, Direction, Kind, Message, Messages, Patch, Rewrite, Splice, Step, Tokens};

/// How many bytes longer than the recorded one a message may grow.
pub(super) const MAX_GROWTH: usize = 16 << 10;
/// What UDP can carry.
const MAX_DATAGRAM: usize = 65_507;

/// How many bytes before and after a change count as near it.
const NEAR_BEFORE: usize = 16;
const NEAR_AFTER: usize = 128;

/// Where a mutation changed bytes.
#[derive(Clone, Debug)]
pub(super) struct Spot {
    pub message: u64,
    holder: Holder,
    /// Within the holder's bytes.
    range: Range<usize>,
    /// The word that stands there, if it put one.
    pub word: Option<Word>,
}

#[derive(Clone, Debug)]
enum Holder {
    /// One of the message's steps, by its index.
    Step(usize),
    Window(Window),
}

pub(super) struct Draft<'a> {
    pub patch: Patch,
    pub messages: &'a Messages,
    pub tokens: &'a Tokens,
    pub donor: Option<&'a Patch>,
    /// The numbers of the messages that the mutant can reach.
    pub reach: Range<u64>,
    /// The words that have paid.
    pub proven: &'a [Word],
    /// Of the latest mutation of bytes, unless steps have moved since.
    pub spot: Option<Spot>,
    /// Whether mutations of bytes stay near the spot.
    pub stays_near: bool,
    /// Whether it changes single reads of a file, where they are short enough.
    pub edits_reads: bool,
}

/// How long a message may become, if its length may change.
pub(super) fn limit(message: &Message) -> Option<usize> {
    let most = match message.kind {
        Kind::Mapping | Kind::Other => return None,
        Kind::Datagram => MAX_DATAGRAM,
        Kind::File | Kind::Pipe | Kind::Stream => MAX_DATA,
    };
    Some(most.min(message.bytes.len() + MAX_GROWTH))
}

/// Lets `change` work on the bytes of a step that delivers some.
fn change_step(
    steps: &mut [Step],
    step: usize,
    message: &Message,
    change: impl FnOnce(&mut Buffer) -> bool,
) -> (bool, Spot) {
    let mut bytes = match std::mem::replace(&mut steps[step], Step::Recorded) {
        Step::Data(bytes) => bytes,
        _ => message.bytes.clone(),
    };
    let mut buffer = Buffer::new(&mut bytes, limit(message));
    let changed = change(&mut buffer);
    let spot = Spot {
        message: message.number,
        holder: Holder::Step(step),
        range: buffer.changed,
        word: None,
    };
    steps[step] = Step::Data(bytes);
    (changed, spot)
}

fn any<T>(mut all: impl ExactSizeIterator<Item = T>, rng: &mut impl RngExt) -> Option<T> {
    all.nth(rng.random_range(0..all.len().max(1)))
}

impl<'a> Draft<'a> {
    /// Whether a message's bytes are changed by splicing the content that it reads.
    fn splices(&self, message: &Message) -> bool {
        self.messages
            .place(message.number)
            .is_some_and(|(content, _)| {
                let steps = self.patch.steps(message.number);
                if content.is_file {
                    !self.edits_reads || message.bytes.len() > MAX_DATA
                } else {
                    steps.is_none_or(|steps| steps.contains(&Step::Recorded))
                }
            })
    }

    fn splices_file(&self, message: &Message) -> bool {
        let place = self.messages.place(message.number);
        place.is_some_and(|(content, _)| content.is_file) && self.splices(message)
    }

    /// Whether the patch changes a message, or the content that it reads.
    pub fn changes(&self, number: u64) -> bool {
        let is_spliced =
            |(content, _): (&Content, _)| !self.patch.splices(content.number).is_empty();
        self.patch.steps(number).is_some() || self.messages.place(number).is_some_and(is_spliced)
    }

    /// One of the messages that the patch changes.
    pub fn changed_message(&self, rng: &mut impl RngExt) -> Option<&'a Message> {
        let edited = self.patch.edits.iter().map(|it| it.message);
        let rewritten = self.patch.rewrites.iter().map(|it| it.content);
        let number = edited.chain(rewritten).choose(rng)?;
        self.messages
            .get(number)
            .filter(|_| number >= self.patch.branch)
    }

    /// Whether a mutation can apply to a message.
    pub fn fits(&self, message: &Message) -> impl Fn(Mutation) -> bool + use<> {
        let (seen, movable) = (message.can_differ(), message.can_be_missing());
        let (is_spliced, is_file) = (self.splices(message), self.splices_file(message));
        let (is_small, resizable) = (message.bytes.len() <= MAX_DATA, limit(message).is_some());
        let (can_be_short, can_fail) = (message.can_be_short(), !message.errors().is_empty());
        let can_spread = self.can_spread(message);
        move |mutation| match mutation {
            Mutation::Combine => true,
            Mutation::Spread => can_spread,
            Mutation::Error => can_fail,
            // Linux cuts a read of a regular file short only at its end.
            Mutation::Short | Mutation::Reorder if is_file => false,
            // A program learns the size even of a file whose bytes it only has the kernel copy.
            Mutation::Drop | Mutation::End | Mutation::Repeat if is_file => true,
            _ if is_file => seen,
            Mutation::Short => can_be_short,
            Mutation::Drop | Mutation::End | Mutation::Repeat | Mutation::Reorder => movable,
            Mutation::Add => movable && is_small && resizable,
            _ if is_spliced => seen,
            Mutation::Erase => seen && is_small && resizable,
            _ => seen && is_small,
        }
    }

    /// Does to a part of a file what these mutations otherwise do to a whole message.
    fn resize_file(
        &mut self,
        mutation: Mutation,
        message: &Message,
        rng: &mut impl RngExt,
    ) -> bool {
        let window = Window::choose(self.messages, &self.patch, message, self.reach.end, rng);
        let Some(window) = window.filter(|it| it.is_resizable) else {
            return false;
        };
        if mutation == Mutation::End {
            return window.end(self.messages, &mut self.patch, rng);
        }
        let other = self.material(rng).unwrap_or_default();
        let changed = window.change(self.messages, &mut self.patch, MAX_GROWTH, |buffer| {
            let end = buffer.len();
            match (mutation, rng.random_range(0..3)) {
                (Mutation::Drop, _) => buffer.put(0..end, &[]),
                (Mutation::Repeat, _) => {
                    let times = length(MAX_GROWTH / end.max(1), rng).min(length(MAX_STEPS, rng));
                    buffer.put(end..end, &buffer.repeat(times))
                }
                (_, 0) => buffer.put(0..0, other),
                (_, 1) => buffer.put(end..end, other),
                _ => buffer.put(0..end, other),
            }
        });
        changed.is_some()
    }

    fn in_window(
        &mut self,
        message: &Message,
        window: Window,
        change: impl FnOnce(&mut Buffer) -> bool,
    ) -> bool {
        let Some(range) = window.change(self.messages, &mut self.patch, MAX_GROWTH, change) else {
            return false;
        };
        self.spot = Some(Spot {
            message: message.number,
            holder: Holder::Window(window),
            range,
            word: None,
        });
        true
    }

    /// Says whether it changed anything.
    pub fn apply<R: RngExt>(&mut self, mutation: Mutation, message: &Message, rng: &mut R) -> bool {
        let tokens = self.tokens;
        if !mutation.changes_bytes() {
            self.spot = None;
        }
        match mutation {
            Mutation::Add | Mutation::Drop | Mutation::End | Mutation::Repeat
                if self.splices_file(message) =>
            {
                self.resize_file(mutation, message, rng)
            }
            Mutation::Bit => self.bytes(message, rng, bytes::flip_bit),
            Mutation::Byte => self.bytes(message, rng, bytes::set_byte),
            Mutation::Insert => self.bytes(message, rng, bytes::insert),
            Mutation::Erase => self.bytes(message, rng, bytes::erase),
            Mutation::Stretch => self.bytes(message, rng, bytes::stretch),
            Mutation::Copy => self.bytes(message, rng, bytes::copy),
            Mutation::TextNumber => self.bytes(message, rng, numbers::in_text),
            Mutation::BinaryNumber => self.bytes(message, rng, numbers::in_binary),
            Mutation::Constant => tokens.number(rng).is_some_and(|number| {
                self.bytes(message, rng, |it, rng| {
                    numbers::put_constant(it, number, rng)
                })
            }),
            Mutation::Token => {
                let proven = self.proven.choose(rng).filter(|_| rng.random_ratio(1, 3));
                self.token(message, proven.copied().or_else(|| tokens.word(rng)), rng)
            }
            Mutation::Dictionary => self.token(message, tokens.entry(rng), rng),
            Mutation::Splice => self.material(rng).is_some_and(|other| {
                self.bytes(message, rng, |it, rng| bytes::splice(it, other, rng))
            }),
            Mutation::Add => self.material(rng).is_some_and(|other| {
                limit(message).is_some_and(|limit| other.len() <= limit)
                    && self.patch.edit(message, |it| order::add(it, other, rng))
            }),
            Mutation::Drop => self.patch.edit(message, |it| order::drop_step(it, rng)),
            Mutation::End => {
                let rest = self.rest_of_source(message);
                order::drop_all(&mut self.patch, rest)
            }
            Mutation::Repeat => (self.patch).edit(message, |it| order::repeat(it, message, rng)),
            Mutation::Reorder => {
                let later: Vec<_> = self.rest_of_source(message).skip(1).take(4).collect();
                let other = later.choose(rng);
                other.is_some_and(|other| order::swap(&mut self.patch, message, other))
            }
            Mutation::Short => (self.patch).edit(message, |it| faults::cut_short(it, message, rng)),
            Mutation::Error => (self.patch).edit(message, |it| faults::fail(it, message, rng)),
            Mutation::Combine => self.combine(),
            Mutation::Spread => self.spread(message, rng),
            Mutation::Sweep | Mutation::Nearby | Mutation::Compare | Mutation::Repair => false,
        }
    }

    /// Puts another word in the spot.
    pub fn swap_word(&mut self, message: &Message, word: Word, rng: &mut impl RngExt) -> bool {
        let text = self.tokens.text(word);
        let changed = self.at_spot(message, |it, range| it.put_field(range, text, rng));
        self.note_word(word);
        changed
    }

    /// Puts one of these literals just after the spot, or near it.
    pub fn put_local<R: RngExt>(&mut self, message: &Message, local: &Local, rng: &mut R) -> bool {
        let word = local.words.choose(rng).filter(|_| rng.random_ratio(2, 3));
        let is_next = rng.random_ratio(1, 3);
        match (word, local.numbers.choose(rng)) {
            (Some(word), _) if is_next => {
                self.at_spot(message, |it, at| bytes::complete(it, at.end, word, rng))
            }
            (Some(word), _) => self.bytes(message, rng, |it, rng| bytes::put_token(it, word, rng)),
            (None, Some(&number)) if is_next && number < 256 => self.at_spot(message, |it, at| {
                bytes::complete(it, at.end, &[number as u8], rng)
            }),
            (None, Some(&number)) => self.bytes(message, rng, |it, rng| {
                numbers::put_constant(it, number, rng)
            }),
            (None, None) => false,
        }
    }

    /// A chosen message after the branch: mostly an input, and a near one more often than not.
    pub fn later(&self, rng: &mut impl RngExt) -> Option<&'a Message> {
        let direction = if rng.random_ratio(1, 8) {
            Direction::Out
        } else {
            Direction::In
        };
        let numbers = self.reach.start.saturating_add(1)..self.reach.end;
        let all = self.messages.chosen(direction, numbers);
        let count = if rng.random() { 4 } else { all.len() };
        any(all.take(count), rng)
    }

    pub fn bytes<R: RngExt>(
        &mut self,
        message: &Message,
        rng: &mut R,
        change: impl FnOnce(&mut Buffer, &mut R) -> bool,
    ) -> bool {
        if self.stays_near {
            return self.at_spot(message, |buffer, at| {
                let start = if rng.random_ratio(1, 4) {
                    at.start.saturating_sub(length(NEAR_BEFORE, rng) - 1)
                } else {
                    at.end
                };
                let end = buffer.len().min(at.end + length(NEAR_AFTER, rng));
                buffer.within(start..end, |part| change(part, rng))
            });
        }
        if self.splices(message) {
            let window = Window::choose(self.messages, &self.patch, message, self.reach.end, rng);
            return window.is_some_and(|it| self.in_window(message, it, |it| change(it, rng)));
        }
        let (changed, spot) = self.patch.edit(message, |steps| {
            let found = order::delivering(steps, message, rng).map(|(at, _)| at);
            // A dropped message comes back.
            let at = found.unwrap_or_else(|| {
                steps.truncate(MAX_STEPS - 1);
                steps.push(Step::Recorded);
                steps.len() - 1
            });
            let (changed, spot) = change_step(steps, at, message, |it| change(it, rng));
            (changed || found.is_none(), spot)
        });
        self.spot = Some(spot);
        changed
    }

    /// Lets `change` work on the bytes that hold the spot, unless tidying has moved its step.
    fn at_spot(
        &mut self,
        message: &Message,
        change: impl FnOnce(&mut Buffer, Range<usize>) -> bool,
    ) -> bool {
        let Some(Spot { holder, range, .. }) = self.spot.clone() else {
            return false;
        };
        let step = match holder {
            Holder::Step(step) => step,
            Holder::Window(window) => {
                let change = |it: &mut Buffer| range.end <= it.len() && change(it, range);
                return self.in_window(message, window, change);
            }
        };
        let result = self.patch.edit(message, |steps| {
            let is_there = range.end <= steps.get(step)?.bytes(message)?.len();
            is_there.then(|| change_step(steps, step, message, |it| change(it, range)))
        });
        result.is_some_and(|(changed, spot)| {
            if changed {
                self.spot = Some(spot);
            }
            changed
        })
    }

    fn token(&mut self, message: &Message, word: Option<Word>, rng: &mut impl RngExt) -> bool {
        word.is_some_and(|word| {
            let text = self.tokens.text(word);
            let changed = self.bytes(message, rng, |it, rng| bytes::put_token(it, text, rng));
            if changed {
                self.note_word(word);
            }
            changed
        })
    }

    /// Narrows the spot to a word that has just been put in it.
    fn note_word(&mut self, word: Word) -> Option<()> {
        let (spot, text) = (self.spot.as_mut()?, self.tokens.text(word));
        let bytes = match &spot.holder {
            Holder::Step(step) => match self.patch.steps(spot.message)?.get(*step)? {
                Step::Data(bytes) => Cow::from(bytes),
                _ => return None,
            },
            Holder::Window(window) => window.read(self.messages, &self.patch)?.into(),
        };
        let mut places = bytes.get(spot.range.clone())?.windows(text.len().max(1));
        let start = spot.range.start + places.position(|it| it == text)?;
        (spot.range, spot.word) = (start..start + text.len(), Some(word));
        Some(())
    }

    /// Bytes from the donor, or from any chosen message. An output may hold what the program
    /// expects to get back.
    fn material(&self, rng: &mut impl RngExt) -> Option<&'a [u8]> {
        let direction = match rng.random_range(0..8) {
            0..4 if let Some(donor) = self.donor
                && let Some(Step::Data(bytes)) =
                    donor.edits.choose(rng).and_then(|it| it.steps.choose(rng)) =>
            {
                return Some(bytes);
            }
            0..4 if let Some(donor) = self.donor
                && let Some(splice) = donor
                    .rewrites
                    .choose(rng)
                    .and_then(|it| it.splices.choose(rng)) =>
            {
                return Some(&splice.bytes);
            }
            7 => Direction::Out,
            _ => Direction::In,
        };
        let message = any(self.messages.chosen(direction, 0..u64::MAX), rng)?;
        Some(&message.bytes)
    }

    /// This message and those that follow it on its source, as far as the mutant reaches.
    fn rest_of_source<'m>(
        &self,
        first: &'m Message,
    ) -> impl Iterator<Item = &'m Message> + use<'a, 'm>
    where
        'a: 'm,
    {
        let all = (self.messages).chosen(Direction::In, first.number..self.reach.end);
        all.filter(|it| it.source == first.source && it.kind == first.kind)
    }

    /// Takes over the donor's changes to the messages and bytes that this patch leaves alone.
    fn combine(&mut self) -> bool {
        let Some(donor) = self.donor.filter(|it| it.process == self.patch.process) else {
            return false;
        };
        let before = self.patch.edits.len();
        for edit in &donor.edits {
            let message = self.messages.get(edit.message);
            if let Some(message) = message.filter(|it| it.chosen && self.reach.contains(&it.number))
                && self.patch.steps(message.number).is_none()
                && (self.edits_reads || edit.changing_file(self.messages).is_none())
            {
                (self.patch).edit(message, |steps| steps.clone_from(&edit.steps));
            }
        }
        let end = self.reach.end;
        let mut gained = self.patch.edits.len() > before;
        for rewrite in donor.rewrites.iter().filter(|it| it.content < end) {
            gained |= self.combine_splices(rewrite).is_some();
        }
        gained
    }

    fn combine_splices(&mut self, rewrite: &Rewrite) -> Option<()> {
        let content = self.messages.content(rewrite.content)?;
        let start = self.messages.get(self.patch.branch)?.start;
        let own = self.patch.splices(content.number);
        let is_apart = |new: &&Splice| own.iter().all(|it| it.end() < new.at || new.end() < it.at);
        let new = rewrite.splices.iter().filter(is_apart);
        let new = new.filter(|it| content.allows(it, start));
        let mut splices = Vec::from_iter(own.iter().chain(new).cloned());
        splices.sort_by_key(|it| it.at);
        let size = Spliced {
            content,
            splices: &splices,
        }
        .size();
        (splices.len() > own.len() && size <= content.size + MAX_GROWTH as u64)
            .then(|| self.patch.set_splices(content.number, splices))
    }
}
