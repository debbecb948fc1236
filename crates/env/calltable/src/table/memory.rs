//! The address space.

use crate::call::{Arg::*, Call, Class, Request, array, call};

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call(9, "mmap", &[Ptr, Long, Flags, Flags, Fd, Long]).class(Class::MemoryMap),
    call(11, "munmap", &[Ptr, Long]).class(Class::MemoryMap),
    call(25, "mremap", &[Ptr, Long, Long, Flags, Ptr]).class(Class::MemoryMap),
    call(10, "mprotect", &[Ptr, Long, Flags]).class(Class::MemoryMap),
    call(329, "pkey_mprotect", &[Ptr, Long, Flags, Int]).class(Class::MemoryMap),
    call(12, "brk", &[Ptr]).class(Class::MemoryMap),
    call(28, "madvise", &[Ptr, Long, Int]).class(Class::MemoryMap),
    call(216, "remap_file_pages", &[Ptr, Long, Flags, Long, Flags]).class(Class::Refused),
    // A key's rights live in a register, which the return from a signal handler puts back.
    call(330, "pkey_alloc", &[Flags, Flags]).class(Class::Refused),
    call(331, "pkey_free", &[Int]).class(Class::Refused),
    // Sealed mappings could not be put back as they were.
    call(462, "mseal", &[Ptr, Long, Flags]).class(Class::Refused),
    call(453, "map_shadow_stack", &[Ptr, Long, Flags]).class(Class::Refused),
    call(323, "userfaultfd", &[Flags]).class(Class::Refused),
    call(26, "msync", &[Ptr, Long, Flags]),
    call(27, "mincore", &[Ptr, Long, Depends(Request::Mincore)]),
    call(149, "mlock", &[Ptr, Long]),
    call(325, "mlock2", &[Ptr, Long, Flags]),
    call(150, "munlock", &[Ptr, Long]),
    call(151, "mlockall", &[Flags]),
    call(152, "munlockall", &[]),
    call(324, "membarrier", &[Int, Flags, Int]),
    call(237, "mbind", &[Ptr, Long, Int, Ptr, Long, Flags]),
    call(238, "set_mempolicy", &[Int, Ptr, Long]),
    call(450, "set_mempolicy_home_node", &[Ptr, Long, Long, Flags]),
    call(239, "get_mempolicy", &[Out(4), Depends(Request::NodeMask), Long, Ptr, Flags]),
    call(256, "migrate_pages", &[Int, Long, Ptr, Ptr]),
    call(279, "move_pages", &[Int, Long, Ptr, Ptr, array(4, 1), Flags]),
    call(310, "process_vm_readv", &[Int, Depends(Request::ProcessRead), Long, Ptr, Long, Flags]),
    call(311, "process_vm_writev", &[Int, Ptr, Long, Ptr, Long, Flags]),
    call(440, "process_madvise", &[Fd, Ptr, Long, Int, Flags]),
    call(448, "process_mrelease", &[Fd, Flags]),
];
