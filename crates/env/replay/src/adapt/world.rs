//! Telling the events that show the world from those that belong to the recorded build.

use std::collections::{HashMap, HashSet};

use calltable::{Arg, Class, Descriptors};
use env_protocol::{Kind, Role, flag};

use super::installed::belongs_to_build;
use crate::recording::Event;

/// The descriptor that a call is about, if any.
fn descriptor(event: &Event) -> Option<u32> {
    let (call, args) = (event.call()?, event.head.args);
    match call.name() {
        "mmap" => (args[3] as i32 & libc::MAP_ANONYMOUS == 0).then_some(args[4] as u32),
        _ => matches!(call.args().first()?, Arg::Fd | Arg::DirFd).then_some(args[0] as u32),
    }
}

/// For each event, the index of the one that opened its descriptor by a path.
fn openers(events: &[Event]) -> Vec<Option<usize>> {
    let mut open = HashMap::new();
    let opener = |(index, event): (usize, &Event)| {
        let head = &event.head;
        if event.opens() {
            open.insert(head.result as u32, index);
            return Some(index);
        }
        let descriptor = descriptor(event)?;
        match calltable::descriptors(head.number, &head.args) {
            Descriptors::Closes => open.remove(&descriptor),
            _ => open.get(&descriptor).copied(),
        }
    };
    events.iter().enumerate().map(opener).collect()
}

/// For each of an image's events, whether it would mean the same to another build.
pub fn of_the_world(events: &[Event]) -> Vec<bool> {
    let openers = openers(events);
    let shows_build = |event: &Event| {
        event.piece(Role::Library).is_some()
            || event.opens() && event.piece(Role::Path).is_some_and(belongs_to_build)
    };
    let all = events.iter().zip(&openers);
    let installed = all.clone().filter(|(event, _)| shows_build(event));
    let installed = HashSet::<usize>::from_iter(installed.filter_map(|(_, opener)| *opener));
    let is_kept = |(event, opener): (&Event, &Option<usize>)| match event.call() {
        _ if opener.is_some_and(|it| installed.contains(&it)) => false,
        Some(call) if call.class == Class::MemoryMap => descriptor(event).is_some(),
        Some(call) => call.class != Class::Thread,
        None if event.head.is(Kind::Signal) => !event.head.has(flag::FAULT),
        None => event.head.is(Kind::Thread) || event.head.is(Kind::End),
    };
    all.map(is_kept).collect()
}
