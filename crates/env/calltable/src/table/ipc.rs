//! System V and POSIX queues, semaphores and shared memory, and keys.

use crate::call::{Arg::*, Call, Class, Flow, Request, call};
use crate::sizes::*;

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(29, "shmget", &[Flags, Long, Flags]),
    call(30, "shmat", &[Int, Ptr, Flags]).class(Class::MemoryMap),
    call(67, "shmdt", &[Ptr]).class(Class::MemoryMap),
    call(31, "shmctl", &[Int, Int, Depends(Request::Shmctl)]),
    call(64, "semget", &[Flags, Int, Flags]),
    call(65, "semop", &[Int, Ptr, Int]).blocking(),
    call(220, "semtimedop", &[Int, Ptr, Int, Ptr]).blocking(),
    call(66, "semctl", &[Int, Int, Int, Depends(Request::Semctl)]),
    call(68, "msgget", &[Flags, Flags]),
    call(69, "msgsnd", &[Int, Ptr, Long, Flags]).blocking(),
    call(70, "msgrcv", &[Int, Depends(Request::Msgrcv), Long, Long, Flags]).blocking(),
    call(71, "msgctl", &[Int, Int, Depends(Request::Msgctl)]),
    call(240, "mq_open", &[Text, Flags, Flags, Ptr]).opens(),
    call(241, "mq_unlink", &[Text]),
    call(242, "mq_timedsend", &[Fd, Ptr, Long, Int, Ptr]).blocking(),
    call(243, "mq_timedreceive", &[Fd, Received, Long, Out(4), Ptr]).flow(Flow::In),
    call(244, "mq_notify", &[Fd, Ptr]),
    call(245, "mq_getsetattr", &[Fd, Ptr, Out(MQ_ATTR)]),
    call(248, "add_key", &[Text, Text, Ptr, Long, Int]),
    call(249, "request_key", &[Text, Text, Text, Int]).blocking(),
    call(250, "keyctl", &[Int, Depends(Request::Keyctl), Ptr, Ptr, Ptr]),
];
