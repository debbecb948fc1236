//! The lists of `epoll`.

use core::cell::Cell;

use env_protocol::Head;
use env_protocol::script::Medium;
use linux_raw_sys::errno::{EEXIST, EINVAL, ENOENT, EPERM};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;
use zerocopy_derive::FromZeros;

use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::descriptors::{self, Open};
use super::waiting::{self, READABLE, Turn, WRITABLE};
use super::{clock, recorded};
use crate::base_replay::script::Event;
use crate::memory;
use crate::state::Global;
use crate::table::table;

/// The size of `epoll_event`: the events, and then the program's own word in two halves.
const EVENT_BYTES: u64 = 12;

#[derive(Clone, Copy, FromZeros)]
struct Watch {
    /// The numbers of the open files of the list, and of what is watched.
    list: u32,
    open: u32,
    descriptor: u32,
    events: u32,
    data: [u32; 2],
    /// Events that are not reported again, for it is edge-triggered or for one use.
    spent: u32,
}

table!(WATCHES: Cell<Watch> = RESTORED[4]);
#[unsafe(link_section = ".restored")]
static COUNT: Global<Cell<usize>> = Global::zeroed();

fn all() -> &'static [Cell<Watch>] {
    &WATCHES.items()[..COUNT.get()]
}

fn of(list: &Open) -> impl Iterator<Item = &'static Cell<Watch>> + Clone {
    let list = list.number();
    all().iter().filter(move |watch| watch.get().list == list)
}

fn remove(unwanted: impl Fn(&Watch) -> bool) {
    for index in (0..COUNT.get()).rev() {
        if unwanted(&all()[index].get()) {
            all()[index].set(all()[COUNT.get() - 1].get());
            COUNT.update(|count| count - 1);
        }
    }
}

/// An open file has lost its last descriptor.
pub fn forget(open: &Open) {
    remove(|watch| watch.list == open.number() || watch.open == open.number());
}

pub fn check_change(call: &mut Call) -> Answer {
    let [list, operation, descriptor, event, ..] = call.args;
    if let Some(result) = call.stepped() {
        return Ok(result);
    }
    let (list, open) = (descriptors::get(list)?, descriptors::get(descriptor)?);
    let known = of(list).any(|watch| watch.get().descriptor == descriptor as u32);
    match (operation as u32, known) {
        _ if open.medium() == Medium::File => fail(EPERM),
        (EPOLL_CTL_DEL, true) => Ok(0),
        (EPOLL_CTL_ADD, false) | (EPOLL_CTL_MOD, true) => fetch::<[u32; 3]>(event).map(|_| 0),
        (EPOLL_CTL_ADD, true) => fail(EEXIST),
        (EPOLL_CTL_DEL | EPOLL_CTL_MOD, false) => fail(ENOENT),
        _ => fail(EINVAL),
    }
}

/// Takes the effect of a call that has succeeded.
pub fn follow(head: &Head) {
    let _ = match head.number {
        __NR_epoll_ctl => change(head.args),
        __NR_epoll_wait | __NR_epoll_pwait | __NR_epoll_pwait2 => spend(head),
        _ => Ok(()),
    };
}

fn change([list, operation, descriptor, event, ..]: [u64; 6]) -> Result<(), Halt> {
    let (list, open) = (
        descriptors::get(list)?.number(),
        descriptors::get(descriptor)?,
    );
    let descriptor = descriptor as u32;
    remove(|watch| (watch.list, watch.descriptor) == (list, descriptor));
    if operation as u32 != EPOLL_CTL_DEL
        && let Some(place) = WATCHES.items().get(COUNT.get())
    {
        let [events, data @ ..] = fetch::<[u32; 3]>(event)?;
        place.set(Watch {
            list,
            open: open.number(),
            descriptor,
            events,
            data,
            spent: 0,
        });
        COUNT.update(|count| count + 1);
    }
    Ok(())
}

fn spend(head: &Head) -> Result<(), Halt> {
    let fleeting = |watch: &&Cell<Watch>| watch.get().events & (EPOLLET | EPOLLONESHOT) != 0;
    for entry in of(descriptors::get(head.args[0])?).filter(fleeting) {
        let mut watch = entry.get();
        let reported = (0..head.result as u64)
            .filter_map(|index| memory::read::<[u32; 3]>(head.args[1] + index * EVENT_BYTES))
            .find(|[_, data @ ..]| *data == watch.data);
        let ended = descriptors::get(watch.descriptor.into()).is_ok_and(|open| open.ended.get());
        watch.spent |= match reported {
            Some(_) if watch.events & EPOLLONESHOT != 0 => u32::MAX,
            Some([events, ..]) if ended => events | READABLE,
            Some([events, ..]) => events & WRITABLE,
            None => 0,
        };
        entry.set(watch);
    }
    Ok(())
}

pub fn wait(call: &mut Call) -> Answer {
    let [list, results, room, timeout, ..] = call.args;
    let (list, room) = (descriptors::get(list)?, i64::from(room as i32));
    if room <= 0 {
        return fail(EINVAL);
    }
    let timeout = match call.number {
        __NR_epoll_pwait2 => clock::duration(timeout, 1)?,
        _ => waiting::milliseconds(timeout),
    };
    let watches = of(list).map(Cell::get).filter_map(|watch| {
        let open = descriptors::get(watch.descriptor.into()).ok()?;
        (open.number() == watch.open).then_some((open, watch.events & !watch.spent, watch.data))
    });
    let mut turn = Turn::default();
    (watches.clone()).for_each(|(open, wanted, _)| turn.include(open, wanted));
    // The program's words are often pointers, which a mutant may have at other addresses.
    let still_watched = |event: Event| {
        let bytes = event.pieces().next().map_or(&[][..], |piece| piece.bytes);
        event.head().result <= room
            && bytes.chunks_exact(EVENT_BYTES as usize).all(|then| {
                let events = u32::from(then[0]) & (POLLIN | POLLOUT);
                of(list)
                    .map(Cell::get)
                    .any(|watch| watch.data.as_bytes() == &then[4..] && events & !watch.events == 0)
            })
    };
    if let Some(event) = turn.precedent(call, timeout, still_watched) {
        return recorded::repeat(call, event);
    }
    let mut found = 0;
    for (open, wanted, [low, high]) in watches {
        let ready = turn.ready(open, wanted);
        if ready != 0 && found < room {
            give(
                results.wrapping_add(found as u64 * EVENT_BYTES),
                &[ready, low, high],
            )?;
            found += 1;
        }
    }
    match found {
        0 => call.wait(timeout, 0),
        _ => Ok(found),
    }
}
