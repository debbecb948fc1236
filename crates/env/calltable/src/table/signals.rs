//! Signals.

use crate::call::{Arg::*, Call, Class, array, call};
use crate::sizes::*;

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(13, "rt_sigaction", &[Int, Ptr, Out(SIGACTION), Long]).class(Class::Signal),
    call(14, "rt_sigprocmask", &[Int, Ptr, Out(SIGSET), Long]).class(Class::Signal),
    call(15, "rt_sigreturn", &[]).class(Class::Signal),
    call(127, "rt_sigpending", &[array(1, 1), Long]).class(Class::Signal),
    call(128, "rt_sigtimedwait", &[Ptr, Out(SIGINFO), Ptr, Long]).class(Class::Signal).blocking(),
    call(130, "rt_sigsuspend", &[Ptr, Long]).class(Class::Signal).blocking(),
    call(34, "pause", &[]).class(Class::Signal).blocking(),
    call(131, "sigaltstack", &[Ptr, Out(STACK)]).class(Class::Signal),
    call(62, "kill", &[Int, Int]).class(Class::Signal),
    call(200, "tkill", &[Int, Int]).class(Class::Signal),
    call(234, "tgkill", &[Int, Int, Int]).class(Class::Signal),
    call(129, "rt_sigqueueinfo", &[Int, Int, Ptr]).class(Class::Signal),
    call(297, "rt_tgsigqueueinfo", &[Int, Int, Int, Ptr]).class(Class::Signal),
    call(424, "pidfd_send_signal", &[Fd, Int, Ptr, Flags]).class(Class::Signal),
    call(282, "signalfd", &[Int, Ptr, Long]).opens(),
    call(289, "signalfd4", &[Int, Ptr, Long, Flags]).opens(),
    call(219, "restart_syscall", &[]).blocking(),
];
