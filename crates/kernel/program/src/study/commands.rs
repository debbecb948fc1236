//! Finding the commands of a descriptor, from what its driver compares a made-up number with.
//!
//! A driver may compare the whole number, or first its type and then look its ordinal up in a
//! table. So each part that is compared is set in turn, and the new number is tried.

use std::sync::Arc;

use kernel_protocol::step::DATA_START;
use rustc_hash::FxHashSet;
use syzlang::{CallId, IntValues, Kind, ResourceId, Target};

use super::bench::{Bench, unused_var};
use super::pointers::{UNMAPPED, UNTYPED_SIZE};
use super::{Asked, EBADF, EFAULT, ENOTTY, Learner, Outcome, Step, Topic};
use crate::learned::row::{Link, Row};
use crate::learned::{Lessons, Role, Source, Span, copied_bytes, takes_any_command};
use crate::tree::{Arg, Call, Handle, Program};

/// No driver has it, and each of its parts is easy to tell among operands.
const MADE_UP: u32 = 0xc05c_d39b;
const ORDINAL: u32 = 0xff;
const TYPE: u32 = 0xff00;
const SIZE: u32 = 0x3fff_0000;
const DIRECTION: u32 = 0xc000_0000;
/// The parts that drivers compare, each with how far it is shifted down for that.
const PARTS: [(u32, u32); 8] = [
    (u32::MAX, 0),
    (!SIZE, 0),
    (TYPE | ORDINAL, 0),
    (TYPE, 0),
    (TYPE, 8),
    (ORDINAL, 0),
    (SIZE, 0),
    (SIZE, 16),
];
const MOST_NUMBERS: usize = 2048;

/// A kind of descriptor.
pub(super) struct Device {
    call: CallId,
    on: Option<Source>,
    /// Numbers that have been tried, or that are described, or that the kernel handles itself.
    known: FxHashSet<u32>,
    /// The places where the kernel compares a number before any driver does.
    generic: FxHashSet<u32>,
    /// The error for a number that is no command, once that is known.
    refusal: Option<Option<u16>>,
}

pub(super) struct Tries {
    device: usize,
    /// Each is tried with a bad pointer and with a good one. With none, the made-up number is
    /// tried on `/dev/null` and on the device.
    numbers: Vec<Candidate>,
}

#[derive(Clone, Copy)]
struct Candidate {
    number: u32,
    /// The bits that are still made up.
    open: u32,
}

fn descriptor_type(target: &Target, call: CallId) -> Option<ResourceId> {
    match target[target[call].args.first()?.ty].kind {
        Kind::Resource { id, .. } => Some(id),
        _ => None,
    }
}

/// The commands that have a call of their own for these kinds of descriptor.
fn described(target: &Target, kinds: &[ResourceId]) -> FxHashSet<u32> {
    let mut numbers = FxHashSet::default();
    for id in target
        .call_ids()
        .filter(|&id| target[id].base_name() == "ioctl")
    {
        let suits = |wanted| kinds.iter().any(|&kind| target.satisfies(kind, wanted));
        if descriptor_type(target, id).is_some_and(suits)
            && let Some(Kind::Int { values, .. }) =
                target[id].args.get(1).map(|it| &target[it.ty].kind)
        {
            match values {
                IntValues::Const(value) => numbers.extend([*value as u32]),
                IntValues::Flags { values, .. } => {
                    numbers.extend(values.iter().map(|&it| it as u32))
                }
                _ => {}
            }
        }
    }
    numbers
}

/// Starts the lesson of an untyped command. Unless `is_pointer` says, its number does.
fn add(
    target: &Target,
    lessons: &mut Lessons,
    call: CallId,
    number: u32,
    on: Option<Source>,
    is_pointer: Option<bool>,
) -> Option<usize> {
    let lesson = lessons.add(target, call, number, on)?;
    let size = copied_bytes(number.into()).map(|it| it as u32);
    let field = lessons[lesson].field_mut(&Span::register());
    if is_pointer.unwrap_or(size.is_some()) {
        let size = size.unwrap_or(UNTYPED_SIZE);
        field.role = Role::Pointer { size, count: None };
    }
    Some(lesson)
}

fn has_like(lessons: &Lessons, call: CallId, number: u32) -> bool {
    let mut known = lessons.of_call(call).iter();
    known.any(|&it| (lessons[it].number ^ number) & (TYPE | ORDINAL) == 0)
}

impl Learner {
    fn device(&self, call: CallId, on: Option<&Source>) -> Option<usize> {
        (self.devices.iter()).position(|it| it.call == call && it.on.as_ref() == on)
    }

    /// Whether it is an untyped call whose commands have yet to be looked for.
    pub(super) fn is_unexplored(&self, target: &Target, call: CallId) -> bool {
        let is_known = |kind| self.untyped.contains_key(&kind);
        takes_any_command(target, &target[call])
            && !descriptor_type(target, call).is_some_and(is_known)
    }

    /// Starts a lesson for a number that a hint or a mutation has come upon, if the device
    /// answers it as it does no other.
    pub(super) fn adopt_command(
        &self,
        target: &Target,
        lessons: &mut Lessons,
        (program, index): (&Program, usize),
        errno: Option<u16>,
    ) -> Option<usize> {
        let call = &program.calls[index];
        let (number, opener) = (call.number_at(1)? as u32, program.opener_of(call)?);
        let opener = lessons.of(opener);
        let mut devices = self.devices.iter().filter(|it| it.call == call.id);
        let device = devices.find(|it| it.on.as_ref().map(|on| on.lesson) == opener)?;
        let is_command = ![Some(ENOTTY), Some(EBADF)].contains(&errno)
            && device.refusal.is_some_and(|it| it != errno || it.is_none())
            && number != MADE_UP
            && !device.known.contains(&number)
            && !has_like(lessons, call.id, number)
            && !(self.is_hazard)(number);
        is_command.then(|| add(target, lessons, call.id, number, device.on.clone(), None))?
    }
}

impl Program {
    /// The call that made the descriptor of `call`.
    fn opener_of(&self, call: &Call) -> Option<&Call> {
        let descriptor = call.descriptor()?;
        self.calls.iter().find(|it| it.makes(descriptor))
    }
}

fn trying(target: &Target, bench: &Bench, number: u32, argument: Option<u64>) -> Call {
    let (mut call, mut row) = (bench.call.clone(), Row::zeros(8));
    match argument {
        Some(argument) => row.set_number(0, 8, argument),
        None => {
            let size = copied_bytes(number.into()).map_or(UNTYPED_SIZE, |it| it as u32);
            row.set_link(0, Link::Pointer(Row::zeros(size)));
        }
    }
    call.args[1] = Arg::Int(number.into());
    call.set_row(target, &row);
    call
}

impl Step<'_> {
    /// The bench's call is an untyped one, on the descriptor that `on` gives or else on its own.
    pub(super) fn look_for_commands(&mut self, bench: &Arc<Bench>, on: Option<Source>) {
        let (target, call) = (self.target, bench.call.id);
        let Some(kind) = descriptor_type(target, call) else {
            return;
        };
        let device = self.learner.device(call, on.as_ref()).unwrap_or_else(|| {
            let maker = on.as_ref().and_then(|it| self.lessons[it.lesson].id);
            let kind = maker.map_or(Some(kind), |id| target[id].returns);
            self.learner.devices.push(Device {
                call,
                on,
                known: described(target, kind.as_slice()),
                generic: FxHashSet::default(),
                refusal: None,
            });
            self.learner.devices.len() - 1
        });
        self.learner.untyped.entry(kind).or_insert(call);
        let own = trying(target, bench, MADE_UP, Some(DATA_START));
        let mut control = own.clone();
        control.args[0] = Arg::resource(Handle::Plain(0));
        let numbers = Vec::new();
        self.ask(
            bench,
            vec![control, own],
            Asked::Commands(Tries { device, numbers }),
        );
    }

    /// A driver may take other commands once the bench's has succeeded.
    pub(super) fn look_for_later_commands(&mut self, bench: &Bench, lesson: usize) {
        if takes_any_command(self.target, &self.target[bench.call.id]) {
            let mut later = bench.clone();
            later.topic = Topic::Commands(bench.call.id);
            later.before.push(bench.call.clone());
            self.look_for_commands(&Arc::new(later), self.lessons[lesson].on.clone());
        }
    }

    /// What the bench's call leaves at `source` may be a descriptor with commands of its own.
    pub(super) fn look_for_commands_on(&mut self, bench: &Bench, source: &Source) -> Option<()> {
        let id = *self.learner.untyped.get(&bench.device?)?;
        self.learner
            .device(id, Some(source))
            .is_none()
            .then_some(())?;
        let (mut child, mut maker) = (bench.clone(), bench.call.clone());
        let var = maker.define(self.target, source.span.as_ref(), || {
            unused_var(&bench.before)
        })?;
        child.topic = Topic::Commands(id);
        child.before.push(maker);
        child.call = Program::minimal(self.target, id).calls.pop()?;
        child.call.set_descriptor(var);
        self.look_for_commands(&Arc::new(child), Some(source.clone()));
        Some(())
    }

    fn try_commands(&mut self, bench: &Arc<Bench>, device: usize, numbers: &[Candidate]) {
        for numbers in numbers.chunks(bench.room() / 2) {
            let both = numbers.iter().flat_map(|it| {
                [Some(UNMAPPED), None]
                    .map(|argument| trying(self.target, bench, it.number, argument))
            });
            let (tries, numbers) = (both.collect(), numbers.to_vec());
            self.ask(bench, tries, Asked::Commands(Tries { device, numbers }));
        }
    }

    pub(super) fn try_other_commands(&mut self, bench: &Arc<Bench>, asked: &Tries, culprit: usize) {
        if let Some((before, [_, after @ ..])) = asked.numbers.split_at_checked(culprit / 2) {
            self.try_commands(bench, asked.device, &[before, after].concat());
        }
    }

    pub(super) fn take_commands(
        &mut self,
        bench: &Arc<Bench>,
        asked: &Tries,
        tries: &[Outcome<'_>],
    ) {
        let device = &mut self.learner.devices[asked.device];
        let mut found = Vec::new();
        if let ([], [control, own]) = (&asked.numbers[..], tries) {
            if own.errno() == Some(EBADF) || own.result.is_none() {
                return;
            }
            device.refusal = Some(own.errno());
            let (number, open) = (MADE_UP, u32::MAX);
            let generic = suggested(Candidate { number, open }, control, &FxHashSet::default());
            device
                .generic
                .extend(control.comparisons.iter().map(|it| it.site));
            device.known.extend(generic.iter().map(|it| it.number));
            found = suggested(Candidate { number, open }, own, &device.generic);
        }
        let (on, refusal) = (device.on.clone(), device.refusal);
        for (&candidate, [bad, good]) in asked.numbers.iter().zip(tries.as_chunks().0) {
            let closer = suggested(candidate, good, &self.learner.devices[asked.device].generic);
            let is_answered = Some(good.errno()) != refusal || bad.errno() == Some(EFAULT);
            let is_command = match candidate.open {
                0 => is_answered || good.errno() != Some(ENOTTY),
                open => {
                    open & ORDINAL == 0
                        && is_answered
                        && closer.is_empty()
                        && !has_like(self.lessons, bench.call.id, candidate.number)
                }
            };
            if is_command && self.lessons.find(bench.call.id, candidate.number).is_none() {
                // With the same outcome for both, it may have failed before it got to the pointer.
                let is_pointer =
                    (bad.errno() == Some(EFAULT) || bad.succeeded()).then(|| !bad.succeeded());
                self.add_command(bench, candidate.number, on.clone(), is_pointer);
            }
            found.extend(closer);
        }
        found.retain(|it| !(self.learner.is_hazard)(it.number));
        let known = &mut self.learner.devices[asked.device].known;
        found.retain(|it| known.len() < MOST_NUMBERS && known.insert(it.number));
        self.try_commands(bench, asked.device, &found);
    }

    fn add_command(
        &mut self,
        bench: &Bench,
        number: u32,
        on: Option<Source>,
        is_pointer: Option<bool>,
    ) {
        let (target, call) = (self.target, bench.call.id);
        if let Some(lesson) = add(target, self.lessons, call, number, on, is_pointer) {
            let is_pointer = self.lessons[lesson].role(&Span::register()).is_pointer();
            let call = trying(target, bench, number, (!is_pointer).then_some(0));
            let topic = Topic::Command(lesson);
            self.ask(
                &Arc::new(Bench {
                    topic,
                    ..bench.clone()
                }),
                vec![call],
                Asked::Bench,
            );
        }
    }
}

/// The numbers that would meet the comparisons which were made with the candidate.
fn suggested(
    Candidate { number, open }: Candidate,
    outcome: &Outcome<'_>,
    ignored: &FxHashSet<u32>,
) -> Vec<Candidate> {
    let mut found = Vec::new();
    // A small number matches by chance, and leads no further than the made-up one did.
    let parts = PARTS.into_iter().filter(|&(part, _)| match part {
        u32::MAX => number > ORDINAL,
        _ => open & part & !DIRECTION != 0,
    });
    for (part, shift) in parts {
        let own = u64::from((number & part) >> shift);
        for it in outcome
            .comparisons
            .iter()
            .filter(|it| !ignored.contains(&it.site))
        {
            // A command is an `int` in some drivers, and is then extended with its sign.
            let is_own = |operand: u64| operand == own || operand == own as i32 as u64;
            let other = match (is_own(it.first) && !it.constant, is_own(it.second)) {
                (false, true) => it.first,
                (true, false) => it.second,
                _ => continue,
            };
            let other = other as u32;
            if part == u32::MAX && !it.constant && it.bytes < 4 || other > part >> shift {
                continue;
            }
            found.push(Candidate {
                number: number & !part | other << shift & part,
                open: open & !part,
            });
        }
    }
    // Nothing is compared with the index of a table but its bounds.
    let has_type = open & TYPE == 0 && open & ORDINAL != 0;
    let is_bounded = found
        .iter()
        .any(|it| it.open & ORDINAL == 0 && it.open != 0);
    if (has_type || is_bounded) && found.iter().filter(|it| it.open == 0).count() < 2 {
        let mut all = Vec::from_iter((0..=ORDINAL).map(|ordinal| Candidate {
            number: number & !ORDINAL | ordinal,
            open: open & !ORDINAL,
        }));
        found.append(&mut all);
    }
    found
}
