//! Clocks, sleeps and timers.

use crate::call::{Arg::*, Call, call};
use crate::sizes::*;

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(201, "time", &[Out(8)]),
    call(96, "gettimeofday", &[Out(TIME), Out(8)]),
    call(164, "settimeofday", &[Ptr, Ptr]),
    call(228, "clock_gettime", &[Int, Out(TIME)]),
    call(227, "clock_settime", &[Int, Ptr]),
    call(229, "clock_getres", &[Int, Out(TIME)]),
    call(159, "adjtimex", &[Out(TIMEX)]),
    call(305, "clock_adjtime", &[Int, Out(TIMEX)]),
    call(100, "times", &[Out(TMS)]),
    call(35, "nanosleep", &[Ptr, OutIfInterrupted(TIME)]).blocking(),
    call(230, "clock_nanosleep", &[Int, Flags, Ptr, OutIfInterrupted(TIME)]).blocking(),
    call(37, "alarm", &[Int]),
    call(36, "getitimer", &[Int, Out(ITIMER)]),
    call(38, "setitimer", &[Int, Ptr, Out(ITIMER)]),
    call(222, "timer_create", &[Int, Ptr, Out(4)]),
    call(223, "timer_settime", &[Int, Flags, Ptr, Out(ITIMER)]),
    call(224, "timer_gettime", &[Int, Out(ITIMER)]),
    call(225, "timer_getoverrun", &[Int]),
    call(226, "timer_delete", &[Int]),
    call(283, "timerfd_create", &[Int, Flags]).opens(),
    call(286, "timerfd_settime", &[Fd, Flags, Ptr, Out(ITIMER)]),
    call(287, "timerfd_gettime", &[Fd, Out(ITIMER)]),
];
