//! Calls that the agent makes up from several system calls. Their names and arguments are those
//! that descriptions written for syzkaller expect.

/// Pseudo-calls are numbered from here on, far above every system call.
pub const FIRST_NUMBER: u32 = 1 << 16;
/// The most that a file system's image may take once it is inflated.
pub const MAX_IMAGE_BYTES: u64 = 256 << 20;
/// In place of `syz_open_dev`'s path: its other arguments are a major and a minor number.
pub const CHARACTER_DEVICE: u64 = 0xc;
pub const BLOCK_DEVICE: u64 = 0xb;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pseudo {
    OpenDev,
    OpenProcfs,
    OpenPts,
    GenetlinkFamily,
    InitNetSocket,
    EmitEthernet,
    ExtractTcp,
    MountImage,
    ReadPartTable,
    RingSetup,
    RingSubmit,
    RingComplete,
    /// In newer descriptions, the program passes a ring's parameters from call to call.
    RingSetupWithParams,
    RingSubmitWithParams,
    RingCompleteWithParams,
    RingModify,
    Memcpy,
    Clone,
    Clone3,
    PidfdOpen,
    CreateResource,
}

/// In the order of their numbers, each with its name and how many arguments it takes.
pub const ALL: [(Pseudo, &str, usize); 21] = [
    (Pseudo::OpenDev, "syz_open_dev", 3),
    (Pseudo::OpenProcfs, "syz_open_procfs", 2),
    (Pseudo::OpenPts, "syz_open_pts", 2),
    (Pseudo::GenetlinkFamily, "syz_genetlink_get_family_id", 2),
    (Pseudo::InitNetSocket, "syz_init_net_socket", 3),
    (Pseudo::EmitEthernet, "syz_emit_ethernet", 3),
    (Pseudo::ExtractTcp, "syz_extract_tcp_res", 3),
    (Pseudo::MountImage, "syz_mount_image", 7),
    (Pseudo::ReadPartTable, "syz_read_part_table", 2),
    (Pseudo::RingSetup, "syz_io_uring_setup", 4),
    (Pseudo::RingSubmit, "syz_io_uring_submit", 3),
    (Pseudo::RingComplete, "syz_io_uring_complete", 1),
    (Pseudo::RingSetupWithParams, "syz_io_uring_setup", 5),
    (Pseudo::RingSubmitWithParams, "syz_io_uring_submit", 4),
    (Pseudo::RingCompleteWithParams, "syz_io_uring_complete", 2),
    (Pseudo::RingModify, "syz_io_uring_modify_offsets", 4),
    (Pseudo::Memcpy, "syz_memcpy_off", 5),
    (Pseudo::Clone, "syz_clone", 6),
    (Pseudo::Clone3, "syz_clone3", 2),
    (Pseudo::PidfdOpen, "syz_pidfd_open", 2),
    (Pseudo::CreateResource, "syz_create_resource", 1),
];

impl Pseudo {
    /// `name` is without its variant.
    pub fn find(name: &str, arguments: usize) -> Option<Self> {
        let found = ALL.iter().find(|it| (it.1, it.2) == (name, arguments));
        found.map(|it| it.0)
    }

    pub fn numbered(number: u32) -> Option<Self> {
        let index = number.checked_sub(FIRST_NUMBER)?;
        ALL.get(index as usize).map(|it| it.0)
    }

    pub const fn number(self) -> u32 {
        FIRST_NUMBER + self as u32
    }
}

const _: () = {
    let mut index = 0;
    while index < ALL.len() {
        assert!(ALL[index].0 as usize == index);
        index += 1;
    }
};
