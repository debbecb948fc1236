//! Sockets.

use crate::call::{Arg::*, Call, Descriptors, Flow, call};
use crate::sizes::*;

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(41, "socket", &[Int, Flags, Int]).opens(),
    call(53, "socketpair", &[Int, Flags, Int, Out(8)]).does(Descriptors::OpensPair),
    call(49, "bind", &[Fd, Address, Int]),
    call(50, "listen", &[Fd, Int]),
    call(42, "connect", &[Fd, Address, Int]).blocking(),
    call(43, "accept", &[Fd, OutAddress, Ptr]).does(Descriptors::Accepts).blocking(),
    call(288, "accept4", &[Fd, OutAddress, Ptr, Flags]).does(Descriptors::Accepts).blocking(),
    call(48, "shutdown", &[Fd, Int]),
    call(51, "getsockname", &[Fd, OutAddress, Ptr]),
    call(52, "getpeername", &[Fd, OutAddress, Ptr]),
    call(54, "setsockopt", &[Fd, Int, Int, Ptr, Int]),
    call(55, "getsockopt", &[Fd, Int, Int, OutSized, Ptr]),
    call(45, "recvfrom", &[Fd, Received, Long, Flags, OutAddress, Ptr]).flow(Flow::In),
    call(47, "recvmsg", &[Fd, ReceivedHeader, Flags]).flow(Flow::In),
    call(299, "recvmmsg", &[Fd, ReceivedHeaders, Int, Flags, OutIfAny(TIME)]).flow(Flow::In),
    call(44, "sendto", &[Fd, Sent, Long, Flags, Address, Int]).flow(Flow::Out),
    call(46, "sendmsg", &[Fd, SentHeader, Flags]).flow(Flow::Out),
    call(307, "sendmmsg", &[Fd, SentHeaders, Int, Flags]).flow(Flow::Out),
];
