//! Finding pointers and their lengths, from the memory that the kernel touches.

use std::sync::Arc;

use kernel_protocol::step::{DATA_SIZE, DATA_START, PAGE_SIZE};

use super::bench::Bench;
use super::{Asked, EFAULT, Outcome, Step, went_beyond};
use crate::learned::row::{Link, Row};
use crate::learned::{Role, Span, copied_bytes};

/// These differ in one bit, so a field that is no pointer makes the same of both.
const MAPPED: u64 = DATA_START + PAGE_SIZE;
pub(super) const UNMAPPED: u64 = MAPPED + DATA_SIZE;
/// For a pointee whose size nothing gives.
pub(super) const UNTYPED_SIZE: u32 = 64;
/// The sizes of elements that are looked for.
const UNITS: [u32; 12] = [1, 2, 4, 8, 12, 16, 20, 24, 32, 40, 48, 64];
const LARGEST_COUNT: u64 = 4096;
const MOST_LENGTH_TRIES: u32 = 12;

pub(super) struct Length {
    pointer: Span,
    count: Span,
}

impl Step<'_> {
    /// The bench's call has faulted. Each word is tried with a bad address and with a good one.
    pub(super) fn look_for_pointers(&mut self, bench: &Arc<Bench>, lesson: usize) {
        let (lesson, row) = (&self.lessons[lesson], &bench.row);
        let spans = lesson.spans(row);
        if spans
            .iter()
            .any(|it| lesson.role(it).is_pointer() && it.link(row).is_none())
        {
            return;
        }
        let mut words = Vec::from_iter(spans.iter().filter_map(|it| {
            let is_packed = row.inner(&it.pointers)?.size() % 8 != 0;
            let is_aligned = it.bytes == 8 || it.offset % if is_packed { 4 } else { 8 } == 0;
            let word = Span::new(&it.pointers, it.offset, 8);
            let is_handle = matches!(lesson.role(it), Role::Handle(_));
            word.number(row)
                .filter(|_| is_aligned && !is_handle && word.can_point())?;
            Some(word)
        }));
        words.sort_by_key(|it| it.pointers.len());
        for words in words.chunks(bench.room() / 3) {
            let tries = words.iter().flat_map(|word| {
                [UNMAPPED, MAPPED, MAPPED]
                    .map(|it| bench.changed(self.target, |row| word.set_number(row, it)))
            });
            self.ask(bench, tries.collect(), Asked::Pointers(words.to_vec()));
        }
    }

    pub(super) fn take_pointers(
        &mut self,
        bench: &Arc<Bench>,
        lesson: usize,
        words: &[Span],
        outcomes: &[Outcome<'_>],
    ) {
        // With a second bad pointer the call still faults, but later.
        let is_pointer = |[bad, good, again]: &[Outcome<'_>; 3]| {
            bad.errno() == Some(EFAULT)
                && (good.errno() != Some(EFAULT) || went_beyond([good, again], &[bad]))
        };
        let mut tried = words.iter().zip(outcomes.as_chunks().0);
        let Some((word, _)) = tried.find(|it| is_pointer(it.1)) else {
            return;
        };
        let lesson = &mut self.lessons[lesson];
        let size = copied_bytes(lesson.number.into()).filter(|_| word.pointers.is_empty());
        let size = size.map_or(UNTYPED_SIZE, |it| it as u32);
        let field = lesson.field_mut(word);
        if !field.role.is_pointer() {
            field.role = Role::Pointer { size, count: None };
        }
        let pointer = Link::Pointer(Row::zeros(size));
        let mended = bench.changed(self.target, |row| word.set_link(row, pointer));
        self.ask(bench, vec![mended], Asked::Bench);
    }

    /// The pointee is put at the very end of the data area. A length makes the call fault when it
    /// is raised, if the room there was just enough.
    pub(super) fn look_for_lengths(&mut self, bench: &Arc<Bench>, lesson: usize) {
        let (known, row) = (&self.lessons[lesson], &bench.row);
        let (spans, mut pairs) = (known.spans(row), Vec::new());
        let is_open = |it: &&Span| matches!(known.role(it), Role::Pointer { count: None, .. });
        for pointer in spans
            .iter()
            .filter(is_open)
            .filter(|it| it.link(row).is_some())
        {
            let siblings = spans.iter().filter(|it| it.pointers == pointer.pointers);
            let numbers =
                siblings.filter(|it| matches!(known.role(it), Role::Number | Role::Described));
            let small = numbers.filter_map(|it| {
                let value = it
                    .number(row)
                    .filter(|it| (1..=LARGEST_COUNT).contains(it))?;
                Some((pointer, it, value))
            });
            pairs.extend(small);
        }
        pairs.sort_by_key(|(pointer, count, _)| pointer.offset.abs_diff(count.offset));
        for (pointer, count, value) in pairs.into_iter().take(4) {
            let progress = self.progress(lesson);
            progress.length_tries += 1;
            if progress.length_tries > MOST_LENGTH_TRIES {
                return;
            }
            let tries = UNITS.iter().flat_map(|&unit| {
                // One more may break an alignment, and twice as many a bound.
                [value + 1, 2 * value, value].map(|claimed| {
                    bench.changed(self.target, |row| {
                        pointer.set_number(row, DATA_START + DATA_SIZE - value * u64::from(unit));
                        count.set_number(row, claimed);
                    })
                })
            });
            let (pointer, count) = (pointer.clone(), count.clone());
            self.ask(
                bench,
                tries.collect(),
                Asked::Length(Length { pointer, count }),
            );
        }
    }

    pub(super) fn take_length(&mut self, lesson: usize, asked: &Length, outcomes: &[Outcome<'_>]) {
        let faults = |it: &Outcome<'_>| it.errno() == Some(EFAULT);
        let mut tried = UNITS.iter().zip(outcomes.as_chunks().0);
        if let Some((&size, [more, twice, _])) = tried.find(|(_, [_, _, same])| !faults(same))
            && (faults(more) || faults(twice))
        {
            let (lesson, count) = (&mut self.lessons[lesson], Some(asked.count.offset));
            lesson.field_mut(&asked.count);
            lesson.field_mut(&asked.pointer).role = Role::Pointer { size, count };
        }
    }
}
