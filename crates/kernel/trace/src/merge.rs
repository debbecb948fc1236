//! Puts the events of tasks that were traced apart in one order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use base::Result;

use crate::event::acts_on_entry;
use crate::{Event, What};

/// Each takes a descriptor and buffers. A child that finds no room waits until the others end.
const MAX_OPEN: usize = 256;

/// Hands `take` the events of all tasks, by time. Without times, a child runs to its end before its
/// parent goes on. `open` is asked once for each task's events.
pub fn merge<S: Iterator<Item = Result<Event>>>(
    mut tasks: BTreeSet<u32>,
    mut open: impl FnMut(u32) -> Result<S>,
    mut take: impl FnMut(Event),
) -> Result<()> {
    let (mut streams, mut opened) = (BTreeMap::new(), 0u64);
    let mut due = None;
    loop {
        if streams.is_empty() && due.is_none() {
            due = tasks.pop_first().map(|task| (task, 0));
        }
        if let Some((task, time)) = due.take() {
            opened += 1;
            queue(&mut streams, open(task)?, time, opened)?;
            continue;
        }
        let Some(((_, Reverse(order)), (event, stream))) = streams.pop_first() else {
            return Ok(());
        };
        if let What::Fork { child, .. } = event.what
            && streams.len() < MAX_OPEN
            && tasks.remove(&child)
        {
            due = Some((child, event.time));
        }
        queue(&mut streams, stream, event.time, order)?;
        take(event);
    }
}

/// Each stream with its next event, by the time of that and then newest first.
type Streams<S> = BTreeMap<(u64, Reverse<u64>), (Event, S)>;

fn queue<S: Iterator<Item = Result<Event>>>(
    streams: &mut Streams<S>,
    mut stream: S,
    previous: u64,
    order: u64,
) -> Result<()> {
    if let Some(event) = stream.next().transpose()? {
        let time = match &event.what {
            What::Call(call) if acts_on_entry(&call.name) => previous,
            What::Fork { .. } => previous,
            _ => event.time,
        };
        streams.insert((time, Reverse(order)), (event, stream));
    }
    Ok(())
}
