//! Short transfers and failing calls. Each mutation says whether it changed anything.

use nix::errno::Errno::{self, *};
use rand::Rng;

use super::buffer::length;
use super::order::delivering;
use crate::model::MAX_STEPS;
use crate::{Direction, Kind, Message, Step};

/// `PIPE_BUF`: a write of no more than this to a pipe is never split.
const ATOMIC_WRITE: usize = 4096;

/// What the call can return on that kind of source, through no fault of the program.
fn errors(message: &Message) -> &'static [Errno] {
    use Direction::{In, Out};
    let is = |prefix| message.source.starts_with(prefix);
    match (message.kind, message.direction) {
        (Kind::Mapping, _) => &[ENOMEM, ENODEV],
        (Kind::File, In) => &[EINTR, EIO],
        (Kind::File, Out) => &[EINTR, EIO, ENOSPC, EDQUOT, EFBIG],
        (Kind::Pipe, In) if is("pipe:") => &[EINTR, EAGAIN],
        (Kind::Pipe, Out) if is("pipe:") => &[EINTR, EAGAIN, EPIPE],
        // An inherited descriptor may just as well be a terminal or a file.
        (Kind::Pipe, In) => &[EINTR, EAGAIN, EIO],
        (Kind::Pipe, Out) => &[EINTR, EAGAIN, EPIPE, EIO, ENOSPC],
        (Kind::Stream, In) if is("tcp:") => &[EINTR, EAGAIN, ECONNRESET, ETIMEDOUT],
        (Kind::Stream, Out) if is("tcp:") => &[EINTR, EAGAIN, EPIPE, ECONNRESET, ETIMEDOUT],
        (Kind::Stream, In) => &[EINTR, EAGAIN, ECONNRESET],
        (Kind::Stream, Out) => &[EINTR, EAGAIN, EPIPE, ENOBUFS],
        (Kind::Datagram, In) if is("udp:") => &[EINTR, EAGAIN, ECONNREFUSED],
        (Kind::Datagram, Out) if is("udp:") => &[EINTR, EAGAIN, ENOBUFS, ENETUNREACH, EPERM],
        (Kind::Datagram, In) if is("netlink") => &[EINTR, EAGAIN, ENOBUFS],
        (Kind::Datagram, Out) => &[EINTR, EAGAIN, ENOBUFS, ECONNREFUSED],
        (Kind::Datagram, In) | (Kind::Other, _) => &[EINTR, EAGAIN],
    }
}

pub(super) fn fail(steps: &mut Vec<Step>, message: &Message, rng: &mut impl Rng) -> bool {
    if steps.len() >= MAX_STEPS {
        return false;
    }
    let errors = errors(message);
    let error = errors[rng.random_range(0..errors.len())];
    let at = rng.random_range(0..steps.len().max(1));
    // After a short transfer, it fails in the middle of the message.
    steps.insert(at, Step::Error(error as i32));
    true
}

pub(super) fn can_be_short(message: &Message) -> bool {
    let atomic = message.direction == Direction::Out
        && message.source.starts_with("pipe:")
        && message.bytes.len() <= ATOMIC_WRITE;
    message.kind.is_stream() && !atomic
}

/// Splits a message once, or lets it trickle.
pub(super) fn cut_short(steps: &mut Vec<Step>, message: &Message, rng: &mut impl Rng) -> bool {
    let Some((at, bytes)) = delivering(steps, message, rng) else {
        return false;
    };
    let earlier = steps[..at].iter().rev().map_while(|step| match step {
        Step::Short(most) => Some(*most as usize),
        Step::Error(_) => Some(0),
        Step::Data(_) | Step::Recorded => None,
    });
    // The most that can move while something is left.
    let most = bytes.len().saturating_sub(earlier.sum::<usize>() + 1);
    let most = most.min(u32::MAX as usize);
    if most == 0 || steps.len() >= MAX_STEPS {
        return false;
    }
    let (size, times) = match rng.random_range(0..8) {
        0 => (length(most.min(4), rng), length(MAX_STEPS, rng)),
        1 | 2 => (most + 1 - length(most, rng), 1),
        3 | 4 => (length(most, rng), 1),
        _ => (rng.random_range(1..=most), 1),
    };
    let times = times.min(most / size).min(MAX_STEPS - steps.len());
    steps.splice(at..at, std::iter::repeat_n(Step::Short(size as u32), times));
    true
}
