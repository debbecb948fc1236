//! What is left to arrive on an open file, or to leave by it, with the patch's edits in place.

use core::cell::Cell;
use core::ops::Range;

use calltable::Flow;
use env_protocol::Head;
use env_protocol::control_block::{Action, Change};
use env_protocol::script::{Item, ItemKind};
use linux_raw_sys::errno::{EAGAIN, EINTR};
use linux_raw_sys::general::{
    __NR_accept, __NR_accept4, __NR_getdents, __NR_getdents64, __NR_mmap,
};
use zerocopy_derive::FromZeros;

use super::descriptors::{self, Open};
use super::progress;
use super::spliced::Bytes;
use crate::base_replay::{control_block, script};
use crate::signals;

#[derive(FromZeros)]
pub struct Queue {
    next: Cell<u32>,
    end: Cell<u32>,
    /// One more than the index of the item that has begun to move.
    active: Cell<u32>,
    /// The first of its steps that is not used up, and how many of the next bytes have moved.
    step: Cell<u32>,
    done: Cell<u32>,
    /// Whether its file blocks, so that no call on it can fail with `EAGAIN`.
    blocks: Cell<bool>,
    /// In a file: the position at which the active item goes on.
    pub resumes_at: Cell<u64>,
}

/// What the next transfer does.
pub enum Front {
    Fails(u32),
    /// It moves these bytes, but no more than so many.
    Moves(Bytes, u64),
}

fn holds_bytes(change: &Change) -> bool {
    change.is(Action::Data) || change.is(Action::Recorded) || change.is(Action::Spliced)
}

/// The bytes of one step of an item.
pub fn bytes_of(item: &Item, change: &Change) -> Bytes {
    match Action::from_number(change.action) {
        Some(Action::Data) => Bytes::new(control_block::data(change.start, change.value), &[]),
        Some(Action::Recorded) => Bytes::new(script::bytes(item.bytes), &[]),
        Some(Action::Spliced) => {
            Bytes::new(script::bytes(item.bytes), control_block::splices(change))
        }
        _ => Bytes::new(&[], &[]),
    }
}

pub fn item(index: u32) -> &'static Item {
    &script::items()[index as usize]
}

impl Queue {
    pub fn reset(&self, [first, end]: [u32; 2]) {
        self.next.set(first);
        self.end.set(end);
        self.active.set(0);
    }

    /// The indices of the items that have yet to begin.
    pub fn waiting(&self) -> Range<u32> {
        self.next.get()..self.end.get()
    }

    /// The items from `first` on that have moved whole, and how many bytes of the next one have.
    pub fn moved_since(&self, first: u32) -> (Range<u32>, u64) {
        match self.active.get().checked_sub(1) {
            Some(active) => (first..active, self.done.get().into()),
            None => (first..self.next.get(), 0),
        }
    }

    pub fn skip_to(&self, index: u32) {
        self.next.set(index);
    }

    pub fn active(&self) -> Option<&'static Item> {
        self.active.get().checked_sub(1).map(item)
    }

    pub fn abandon(&self) {
        self.active.set(0);
    }

    pub fn begin(&self, index: u32, blocks: bool) {
        self.blocks.set(blocks);
        if control_block::edit(index).is_some() {
            progress::apply_edit();
        }
        self.active.set(index + 1);
        self.step.set(0);
        self.done.set(0);
        self.settle();
    }

    fn steps(&self) -> &'static [Change] {
        let all = self.active.get().checked_sub(1).map(control_block::steps);
        all.and_then(|all| all.get(self.step.get() as usize..))
            .unwrap_or_default()
    }

    pub fn front(&self) -> Option<Front> {
        let (item, steps) = (self.active()?, self.steps());
        let first = steps.first()?;
        if first.is(Action::Error) {
            return Some(Front::Fails(first.value));
        }
        let bytes = bytes_of(item, steps.iter().find(|change| holds_bytes(change))?);
        let limit = match first.is(Action::Short) {
            true => first.value.max(1).into(),
            false => u64::MAX,
        };
        Some(Front::Moves(bytes.from(self.done.get().into()), limit))
    }

    /// A transfer has failed, or has moved some of the front's bytes.
    pub fn advance(&self, count: u64) {
        if self
            .steps()
            .first()
            .is_some_and(|first| !holds_bytes(first))
        {
            self.step.update(|step| step + 1);
        }
        self.done.update(|done| done + count as u32);
        self.settle();
    }

    /// A transfer has used up the front's bytes.
    pub fn finish_step(&self) {
        let used = self.steps().iter().position(holds_bytes).unwrap_or(0);
        self.step.update(|step| step + used as u32 + 1);
        self.done.set(0);
        self.settle();
    }

    fn is_impossible(&self, error: u32) -> bool {
        match error {
            EAGAIN => self.blocks.get(),
            EINTR => !self.blocks.get() || !signals::can_interrupt(),
            _ => false,
        }
    }

    fn settle(&self) {
        while matches!(self.front(), Some(Front::Fails(error)) if self.is_impossible(error)) {
            self.step.update(|step| step + 1);
        }
        if self.front().is_none() {
            self.abandon();
        }
    }

    /// Passes the items of the events up to this one.
    fn pass(&self, event: u32) -> impl Iterator<Item = &'static Item> {
        let passed = self.waiting().map(item);
        passed
            .take_while(move |item| item.event <= event)
            .inspect(|_| self.next.update(|next| next + 1))
    }
}

/// Moves the queues on past a call that the base replay has replayed.
pub fn follow(head: &Head, event: u32) {
    let open = |arg: u8| descriptors::get(head.args[usize::from(arg)]).ok();
    let positioned = calltable::position(head.number, &head.args).is_some();
    let moved = |open: &Open, has_own_position: bool| {
        if head.result > 0 && !has_own_position {
            (open.position).update(|position| position.wrapping_add(head.result as u64));
        }
    };
    let (from, to) = match calltable::lookup(head.number).map(|call| call.flow) {
        Some(Flow::In) => (open(0).inspect(|open| moved(open, positioned)), None),
        Some(Flow::Out) => (None, open(0)),
        Some(Flow::Copy { from, to, offset }) => {
            let positioned = offset.is_some_and(|at| head.args[usize::from(at)] != 0);
            (open(from).inspect(|open| moved(open, positioned)), open(to))
        }
        _ => match head.number {
            __NR_accept | __NR_accept4 => (open(0), None),
            __NR_mmap => (open(4), None),
            __NR_getdents | __NR_getdents64 => {
                if let Some(open) = open(0) {
                    open.listed.set(event + 1);
                }
                return;
            }
            _ => return,
        },
    };
    if let Some(open) = to {
        moved(open, positioned);
        open.output.pass(event).for_each(drop);
    }
    if let Some(open) = from {
        for item in open.input.pass(event) {
            open.ended.set(item.is(ItemKind::End));
            descriptors::adopt(script::bytes(item.control), item.made as u32);
        }
    }
}
