//! Finding the values that a field takes.
//!
//! Each field is first given a mark that is easy to tell among operands. What that is compared with
//! is tried next. If the mark makes a call fail that had succeeded, the field is limited, and
//! flipping each bit in turn shows how: not at all for one that must be zero, or within a set of
//! flags or a range.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::bench::Bench;
use super::{Asked, EBADF, EFAULT, Outcome, Step};
use crate::hints::Comparison;
use crate::layout::low_bits;
use crate::learned::{Role, Span};

const MARK: u64 = 0x4c2e_91b5_6b5d_a397;
/// It passes most bounds, and so shows the comparisons behind them.
const SMALL_MARK: u64 = 0x2b;
/// Every value up to such a bound is tried.
const SMALL_BOUND: u64 = 16;
/// For a field that a failing call has as zero, where no comparison shows the check.
const USUAL: [u64; 3] = [1, 8, 4096];
const MOST_PER_MARK: usize = 48;

#[derive(Clone)]
pub(super) struct Try {
    span: Span,
    value: u64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// With the bits that are marked.
    Mark(u64),
    SmallMark,
    Flip,
    Compared,
}

impl Try {
    fn new(span: &Span, value: u64, kind: Kind) -> Self {
        Self {
            value: value & low_bits(8 * span.bytes),
            span: span.clone(),
            kind,
        }
    }

    pub fn is_marked(&self) -> bool {
        matches!(self.kind, Kind::Mark(_) | Kind::SmallMark)
    }
}

impl Step<'_> {
    pub(super) fn look_for_values(&mut self, bench: &Arc<Bench>, lesson: usize) {
        let (lesson, mut tries) = (&self.lessons[lesson], Vec::new());
        for span in lesson.spans(&bench.row) {
            // A description may be a wrong guess, if the call fails.
            let is_open = match lesson.role(&span) {
                Role::Number => true,
                Role::Described => !bench.succeeded(),
                _ => false,
            };
            if is_open && span.number(&bench.row).is_some() {
                tries.push(Try::new(&span, MARK, Kind::Mark(low_bits(8 * span.bytes))));
                tries.push(Try::new(&span, SMALL_MARK, Kind::SmallMark));
            }
        }
        self.try_values(bench, &tries);
    }

    /// Each program ends with the bench's own call, to show that it could still succeed.
    fn try_values(&mut self, bench: &Arc<Bench>, tries: &[Try]) {
        for tries in tries.chunks(bench.room() - 1) {
            let call =
                |it: &Try| bench.changed(self.target, |row| it.span.set_number(row, it.value));
            let calls = tries.iter().map(call).chain([bench.call.clone()]).collect();
            self.ask(bench, calls, Asked::Values(tries.to_vec()));
        }
    }

    pub(super) fn take_values(
        &mut self,
        bench: &Arc<Bench>,
        lesson: usize,
        asked: &[Try],
        outcomes: &[Outcome<'_>],
    ) {
        // A command may succeed only once, so failures after the last success say nothing.
        let last_success = outcomes.iter().rposition(Outcome::succeeded);
        if last_success.is_none() && bench.succeeded() {
            return;
        }
        let sound = last_success.map_or(asked.len(), |last| asked.len().min(last + 1));
        // What the bench's own call compares too has nothing to do with a mark.
        let usual = FxHashSet::from_iter(
            outcomes
                .get(asked.len())
                .iter()
                .flat_map(|it| it.comparisons),
        );
        let mut next = asked[sound..].to_vec();
        for (it, outcome) in asked[..sound].iter().zip(outcomes) {
            let own = outcome.comparisons.iter().filter(|it| !usual.contains(it));
            let mut suggested = suggested(bench, it, &Vec::from_iter(own.copied()));
            if self.judge(bench, lesson, it, outcome) {
                let (span, own) = (&it.span, it.span.number(&bench.row).unwrap_or(0));
                let bits = (0..8 * span.bytes).filter(|bit| *bit <= 32 || *bit == 63);
                suggested.extend(bits.map(|bit| (Try::new(span, own ^ 1 << bit, Kind::Flip), 0)));
                // Every flip of a value at its upper bound is refused, and says nothing.
                let below = (0..own.checked_ilog2().unwrap_or(0)).map(|bit| 1 << bit);
                suggested.extend(below.map(|it| (Try::new(span, it, Kind::Compared), 0)));
            }
            let tried = &mut self.progress(lesson).tried;
            suggested.retain(|(it, site)| {
                !bench.succeeded() || tried.insert((it.span.clone(), it.value, *site))
            });
            next.extend(suggested.into_iter().map(|it| it.0));
        }
        let mut seen = FxHashSet::default();
        next.retain(|it| {
            it.span.number(&bench.row) != Some(it.value)
                && seen.insert((it.span.clone(), it.value, it.kind == Kind::Flip))
        });
        let (marked, plain): (Vec<_>, Vec<_>) = next.into_iter().partition(Try::is_marked);
        self.try_values(bench, &plain);
        self.try_values(bench, &marked);
    }

    /// Takes note of what one try showed. Says whether its field has turned out to be limited.
    fn judge(&mut self, bench: &Bench, lesson: usize, it: &Try, outcome: &Outcome<'_>) -> bool {
        let (lesson, span) = (&mut self.lessons[lesson], &it.span);
        let is_field = || lesson.field(span).is_some() || span.bytes < 8;
        let (Role::Number, true, Some(own)) =
            (lesson.role(span), is_field(), span.number(&bench.row))
        else {
            return false;
        };
        let is_whole_mark = it.kind == Kind::Mark(low_bits(8 * span.bytes));
        match outcome.errno() {
            Some(EBADF) if is_whole_mark && bench.errno != Some(EBADF) && span.bytes >= 4 => {
                lesson.field_mut(span).role = Role::Descriptor(Vec::new());
            }
            // It may be half of a pointer, which is another study's matter.
            Some(EFAULT) if own == 0 => {}
            Some(_) if is_whole_mark && bench.succeeded() => {
                let field = lesson.field_mut(span);
                field.accept(own);
                field.free_bits.get_or_insert(0);
                return true;
            }
            None if outcome.succeeded() && it.kind == Kind::Flip => {
                let field = lesson.field_mut(span);
                field.free_bits = field.free_bits.map(|bits| bits | own ^ it.value);
            }
            None if outcome.succeeded() && it.kind == Kind::Compared => {
                lesson.field_mut(span).accept(it.value);
            }
            _ => {}
        }
        false
    }
}

/// What to try after a mark, each with the place in the kernel that suggested it.
fn suggested(bench: &Bench, it: &Try, comparisons: &[Comparison]) -> Vec<(Try, u32)> {
    let (span, own) = (&it.span, it.span.number(&bench.row).unwrap_or(0));
    let marked = match it.kind {
        Kind::Mark(marked) => marked,
        Kind::SmallMark => low_bits(8 * span.bytes),
        Kind::Flip | Kind::Compared => return Vec::new(),
    };
    let (mut found, mut compared_bits) = (Vec::new(), 0);
    // An untyped word may be several narrow fields.
    let widths = [8, 4, 2, 1].into_iter().filter(|&bytes| match it.kind {
        Kind::SmallMark => bytes == span.bytes,
        _ => bytes <= span.bytes,
    });
    for bytes in widths {
        for shift in (0..8 * span.bytes).step_by(8 * bytes as usize) {
            let mask = low_bits(8 * bytes) << shift;
            if mask & !marked != 0 || bytes == 1 && compared_bits & mask != 0 {
                continue;
            }
            for (other, site) in compared_with(comparisons, (it.value & mask) >> shift, bytes) {
                compared_bits |= mask;
                let small = if other <= SMALL_BOUND { 0..other } else { 0..0 };
                let near = [other, other.wrapping_sub(1), other.wrapping_add(1)];
                let values = near
                    .into_iter()
                    .chain(small)
                    .map(|it| own & !mask | it << shift & mask);
                found.extend(values.map(|value| (Try::new(span, value, Kind::Compared), site)));
            }
        }
    }
    found.extend(suggested_for_pair(bench, it, comparisons));
    let mut seen = FxHashSet::default();
    found.retain(|(it, _)| seen.insert((it.span.bytes, it.value)));
    found.truncate(MOST_PER_MARK);
    if let Kind::Mark(_) = it.kind {
        // The check of one part hides those of the others.
        let rest = marked & !compared_bits;
        if rest != 0 && rest != marked {
            found.push((
                Try::new(span, own & !rest | MARK & rest, Kind::Mark(rest)),
                0,
            ));
        }
        if own == 0 && !bench.succeeded() {
            found.extend(USUAL.map(|value| (Try::new(span, value, Kind::Compared), 0)));
        }
    }
    found
}

/// Two untyped words may be one wide field.
fn suggested_for_pair(bench: &Bench, it: &Try, comparisons: &[Comparison]) -> Vec<(Try, u32)> {
    let pair = Span::new(&it.span.pointers, it.span.offset & !7, 8);
    let Some(own) = pair.number(&bench.row).filter(|_| it.span.bytes == 4) else {
        return Vec::new();
    };
    let shift = 8 * (it.span.offset & 4);
    let marked = own & !(low_bits(32) << shift) | it.value << shift;
    let wide =
        compared_with(comparisons, marked, 8).filter(|(other, _)| (other | marked) >> 32 != 0);
    Vec::from_iter(wide.map(|(other, site)| (Try::new(&pair, other, Kind::Compared), site)))
}

/// The other operands of the comparisons with `value`, each with its place.
fn compared_with(
    comparisons: &[Comparison],
    value: u64,
    bytes: u32,
) -> impl Iterator<Item = (u64, u32)> {
    let wide_enough = comparisons
        .iter()
        .filter(move |it| u32::from(it.bytes) >= bytes);
    wide_enough.filter_map(move |it| {
        match (it.first == value && !it.constant, it.second == value) {
            (false, true) => Some((it.first, it.site)),
            (true, false) => Some((it.second, it.site)),
            _ => None,
        }
    })
}
