//! Carrying patches from one recording of a program to another, whose messages have other numbers and
//! may be cut otherwise. A patch keeps the bytes that it gives each source.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diff::{Hunk, hunks};
use crate::{Content, Direction, Flow, Kind, Message, Messages, Patch, Step};

/// A file is compared whole only up to this size.
const MAX_COMPARED: u64 = 256 << 20;

pub struct Crossing {
    from: Arc<Messages>,
    to: Arc<Messages>,
    /// One for each flow of `from`.
    pairs: Vec<Pair>,
    /// For each message of `from`: its pair, and its place in that flow.
    places: FxHashMap<u64, (usize, usize)>,
}

struct Pair {
    old: Flow,
    new: Option<Flow>,
    /// How many of their first messages are alike.
    alike: usize,
    /// They hold the same bytes. One stream may end before the other.
    agree: bool,
}

pub struct Carried {
    pub patch: Patch,
    /// A source whose change is left out, since the other recording does not get to it.
    pub unread: Option<Arc<str>>,
}

/// What takes the place of some of a stream's bytes.
struct Replacement {
    offsets: Range<usize>,
    steps: Vec<Step>,
}

fn is_same_content(one: &Content, other: &Content) -> bool {
    let shows = |a: &Content, b: &Content| a.parts.iter().all(|it| b.read(it.range()) == it.bytes);
    one.size == other.size && shows(one, other) && shows(other, one)
}

fn stream<'a>(flow: &'a Flow, messages: &'a Messages) -> impl Iterator<Item = &'a u8> {
    flow.messages(messages).flat_map(|message| &message.bytes)
}

impl Pair {
    fn new(old: Flow, new: Option<Flow>, from: &Messages, to: &Messages) -> Self {
        let (alike, agree) = new.as_ref().map_or((0, false), |new| {
            let is_alike = |(a, b): &(&Message, &Message)| {
                let offsets = [old.offset_of(a.number, from), new.offset_of(b.number, to)];
                old.direction == Direction::Out || a.bytes == b.bytes && offsets[0] == offsets[1]
            };
            let both = old.messages(from).zip(new.messages(to));
            let agree = match (old.file(from), new.file(to)) {
                (Some(one), Some(other)) => is_same_content(one, other),
                (None, None) => {
                    both.clone().all(|(message, _)| message.kind.is_stream())
                        && stream(&old, from).zip(stream(new, to)).all(|(a, b)| a == b)
                }
                _ => false,
            };
            (both.take_while(is_alike).count(), agree)
        });
        Self {
            old,
            new,
            alike,
            agree,
        }
    }
}

impl Crossing {
    /// Flows are paired by their sources' names. Those that are left are paired in order, by kind, if
    /// they `may_be_renamed`: a client's port or a temporary file differs from run to run.
    pub fn new(
        from: Arc<Messages>,
        to: Arc<Messages>,
        may_be_renamed: impl Fn(&Message) -> bool,
    ) -> Self {
        let (old, unused) = (from.flows(), to.flows());
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, flow) in unused.iter().enumerate().rev() {
            let name = (flow.source.clone(), flow.direction as u8);
            by_name.entry(name).or_default().push(index);
        }
        let mut unused = Vec::from_iter(unused.into_iter().map(Some));
        let mut new = Vec::from_iter(old.iter().map(|flow| {
            let index = by_name
                .get_mut(&(flow.source.clone(), flow.direction as u8))?
                .pop()?;
            unused[index].take()
        }));
        let sort = |flow: &Flow, messages: &Messages| {
            let first = messages
                .get(flow.numbers[0])
                .filter(|it| may_be_renamed(it))?;
            let kind = if first.kind == Kind::Mapping {
                Kind::File
            } else {
                first.kind
            };
            Some((flow.direction, kind))
        };
        for (flow, new) in old.iter().zip(&mut new).filter(|(_, new)| new.is_none()) {
            let wanted = sort(flow, &from);
            let fits = |other: &mut Flow| wanted.is_some() && sort(other, &to) == wanted;
            *new = unused.iter_mut().find_map(|other| other.take_if(fits));
        }
        let pair = |(old, new)| Pair::new(old, new, &from, &to);
        let pairs = Vec::from_iter(old.into_iter().zip(new).map(pair));
        let places = pairs.iter().enumerate().flat_map(|(index, pair)| {
            let numbers = pair.old.numbers.iter().enumerate();
            numbers.map(move |(place, number)| (*number, (index, place)))
        });
        Self {
            places: places.collect(),
            from,
            to,
            pairs,
        }
    }

    pub fn from(&self) -> &Messages {
        &self.from
    }

    pub fn to(&self) -> &Messages {
        &self.to
    }

    /// The message that does in the other recording what this one does.
    pub fn counterpart(&self, number: u64) -> Option<&Message> {
        let &(pair, place) = self.places.get(&number)?;
        let Pair {
            old,
            new,
            alike,
            agree,
        } = &self.pairs[pair];
        let new = new.as_ref()?;
        if place < *alike || old.direction == Direction::Out {
            return self.to.get(*new.numbers.get(place)?);
        }
        let length = |message: &Message| message.bytes.len() as u64;
        let mut candidates = new.messages(&self.to);
        let found = match old.offset_of(number, &self.from) {
            Some(offset) => candidates.find(|it| {
                let start = new.offset_of(it.number, &self.to);
                start.is_some_and(|start| (start..start + length(it)).contains(&offset))
            }),
            None if *agree => {
                let mut left: u64 = old.messages(&self.from).take(place).map(length).sum();
                candidates.find(|it| {
                    left.checked_sub(length(it))
                        .map(|rest| left = rest)
                        .is_none()
                })
            }
            None => candidates.nth(place),
        };
        found.or(new.messages(&self.to).next().filter(|_| new.is_file))
    }

    /// `None` if the patch does not fit its own recording, or would be too large in the other.
    pub fn carry(&self, patch: &Patch) -> Option<Carried> {
        patch.check(&self.from).ok()?;
        let is_unlike = |edit: &crate::Edit| {
            let place = self.places.get(&edit.message);
            edit.changing_file(&self.from).is_some()
                && place.is_some_and(|(pair, place)| *place >= self.pairs[*pair].alike)
        };
        let steady =
            (patch.edits.iter().any(is_unlike)).then(|| patch.with_steady_files(&self.from));
        let patch = steady.as_ref().unwrap_or(patch);
        let mut new = patch.clone();
        (new.process, new.edits, new.rewrites) = (self.to.process(), Vec::new(), Vec::new());
        let edited = patch.edits.iter().map(|edit| edit.message);
        let touched = edited.chain(patch.rewrites.iter().map(|it| it.content));
        let touched = BTreeSet::from_iter(touched.filter_map(|it| Some(self.places.get(&it)?.0)));
        let pairs = touched.into_iter().map(|index| &self.pairs[index]);
        let left_out =
            Vec::from_iter(pairs.filter(|it| self.carry_flow(it, patch, &mut new).is_none()));
        // A write that is no longer made cannot fail, which matters only if nothing else is left.
        let matters = |pair: &&&Pair| pair.old.direction == Direction::In || new.is_empty();
        let unread = left_out
            .iter()
            .find(matters)
            .map(|it| it.old.source.clone());
        let patch = self.with_branch(new, patch.branch)?;
        Some(Carried { patch, unread })
    }

    /// Finds a branch that is early enough for all the changes.
    fn with_branch(&self, mut patch: Patch, old: u64) -> Option<Patch> {
        if old == 0 || patch.edits.is_empty() && patch.rewrites.is_empty() {
            patch.branch = 0;
            return patch.check(&self.to).is_ok().then_some(patch);
        }
        let first_edit = patch.edits.first().map(|edit| edit.message);
        let contents = Vec::from_iter(patch.rewrites.iter().map(|it| it.content));
        let likely = self.counterpart(old).map(|it| it.number).into_iter();
        let earlier = self
            .to
            .all()
            .iter()
            .rev()
            .filter(|it| it.chosen)
            .map(|it| it.number);
        let earliest = contents.iter().copied().chain(first_edit).min()?;
        let mut candidates = (likely.chain(first_edit).chain(contents))
            .chain(earlier.filter(|number| *number < earliest));
        patch.is_within_limits().then_some(())?;
        candidates.find(|&branch| {
            patch.branch = branch;
            patch.check(&self.to).is_ok()
        })?;
        Some(patch)
    }

    /// `None` if it leaves a change out.
    fn carry_flow(&self, pair: &Pair, patch: &Patch, carried: &mut Patch) -> Option<()> {
        let (old, new) = (&pair.old, pair.new.as_ref()?);
        let (from, to) = (&*self.from, &*self.to);
        let is_alike = !old.numbers[pair.alike..]
            .iter()
            .any(|it| patch.touches(*it));
        match (old.file(from), new.file(to)) {
            (Some(one), Some(other)) if pair.agree || one.size > MAX_COMPARED => {
                carried.set_splices(other.number, patch.splices(one.number).to_vec());
            }
            (Some(one), _) if one.size > MAX_COMPARED => return None,
            (Some(_), _) | (_, Some(_)) => new.set_bytes(carried, to, &old.bytes(patch, from)),
            _ if old.direction == Direction::Out => {}
            _ if is_alike && (pair.agree || pair.alike == old.numbers.len()) => {
                for (one, other) in old.numbers.iter().zip(&new.numbers) {
                    carried.set_splices(*other, patch.splices(*one).to_vec());
                }
            }
            _ if pair.agree => return self.carry_by_offset(old, new, patch, carried),
            _ => return self.carry_in_order(old, new, patch, carried),
        }
        let edits = patch.edits.iter();
        let own = edits.filter(|it| {
            old.is_file == new.is_file && old.numbers.binary_search(&it.message).is_ok()
        });
        let copy = |edit: &crate::Edit| {
            let message = self.counterpart(edit.message)?;
            carried.edit(message, |steps| steps.clone_from(&edit.steps));
            Some(())
        };
        Vec::from_iter(own.map(copy)).into_iter().collect()
    }

    /// Each message gets what the one in its place got, and the last one all the rest.
    fn carry_in_order(
        &self,
        old: &Flow,
        new: &Flow,
        patch: &Patch,
        carried: &mut Patch,
    ) -> Option<()> {
        let mut deliveries = (old.messages(&self.from)).map(|it| patch.delivery(it, &self.from));
        for (index, message) in new.messages(&self.to).enumerate() {
            let count = if index + 1 == new.numbers.len() {
                usize::MAX
            } else {
                1
            };
            carried.edit(message, |steps| {
                *steps = deliveries.by_ref().take(count).flatten().collect()
            });
        }
        Some(())
    }

    /// For one stream that is cut into other messages.
    fn carry_by_offset(
        &self,
        old: &Flow,
        new: &Flow,
        patch: &Patch,
        carried: &mut Patch,
    ) -> Option<()> {
        let (mut all, mut old_end) = (Vec::new(), 0);
        for message in old.messages(&self.from) {
            if patch.touches(message.number) {
                let steps = patch.delivery(message, &self.from);
                all.extend(replacements(&message.bytes, steps, old_end));
            }
            old_end += message.bytes.len();
        }
        let (mut rest, mut start) = (&all[..], 0);
        for (index, message) in new.messages(&self.to).enumerate() {
            let end = start + message.bytes.len();
            let is_last = index + 1 == new.numbers.len() && end >= old_end;
            let count = rest.partition_point(|it| it.offsets.start < end || is_last);
            if count > 0 {
                let replaced = replaced(&message.bytes, start, &rest[..count]);
                carried.edit(message, |steps| *steps = replaced);
                // The last one may reach into the next message.
                rest = &rest[count - usize::from(rest[count - 1].offsets.end > end)..];
            }
            start = end;
        }
        rest.iter().all(|it| it.offsets.start < start).then_some(())
    }
}

/// The steps that take the place of a message at `start`, as changes to as few bytes as can be.
fn replacements(bytes: &[u8], mut steps: Vec<Step>, start: usize) -> Vec<Replacement> {
    let placed = |old: Range<usize>, steps| Replacement {
        offsets: start + old.start..start + old.end,
        steps,
    };
    if let [Step::Data(new)] = &steps[..] {
        let one = |hunk: Hunk| placed(hunk.old, vec![Step::Data(new[hunk.new].to_vec())]);
        return hunks(bytes, new).into_iter().map(one).collect();
    }
    let (mut old, same) = (0..bytes.len(), |(a, b): &(&u8, &u8)| a == b);
    if let Some(Step::Data(first)) = steps.first_mut() {
        old.start = first.iter().zip(bytes).take_while(same).count();
        first.drain(..old.start);
    }
    if let Some(Step::Data(last)) = steps.last_mut() {
        let both = last.iter().rev().zip(bytes[old.start..].iter().rev());
        let count = both.take_while(same).count();
        last.truncate(last.len() - count);
        old.end -= count;
    }
    vec![placed(old, steps)]
}

/// The steps for a message at `start`, given the replacements that reach into it.
fn replaced(bytes: &[u8], start: usize, replacements: &[Replacement]) -> Vec<Step> {
    fn join(steps: &mut Vec<Step>, step: Step) {
        match (steps.last_mut(), step) {
            (Some(Step::Data(last)), Step::Data(more)) => last.extend(more),
            (_, step) => steps.push(step),
        }
    }
    let within = |offset: usize| offset.saturating_sub(start).min(bytes.len());
    let (mut steps, mut next) = (Vec::new(), 0);
    for Replacement {
        offsets,
        steps: own,
    } in replacements
    {
        join(
            &mut steps,
            Step::Data(bytes[next..within(offsets.start)].to_vec()),
        );
        if let Some((first, others)) = own.split_first().filter(|_| offsets.start >= start) {
            join(&mut steps, first.clone());
            steps.extend_from_slice(others);
        }
        next = within(offsets.end);
    }
    join(&mut steps, Step::Data(bytes[next..].to_vec()));
    steps
}
