//! Pseudo-calls: those that are made up from several system calls. Their names and arguments are
//! those that descriptions written for syzkaller expect.
//!
//! Each is one [C function](crate::c) in this folder, which both the agent and C reproducers run.
//! A last argument named `after` is ignored: descriptions pass a step there, to order calls.
//! To add one, write the function, list its file in [`SOURCES`] and give it a line in the table.
//!
//! The function takes each argument as a `long`, and returns a result or a negated error. The
//! arguments are fuzzed, so it never follows one as a pointer, nor lets the kernel write through
//! one unchecked. The agent and the reproducers each supply these for it:
//!
//! | Function | Does |
//! |---|---|
//! | `copy_in(to, address, size)`, `copy_out(address, from, size)` | Reads or writes the program's memory. Returns 0 or `-EFAULT` |
//! | `sys_forking(number, ...)` | A system call with five arguments, whose child exits at once |
//! | `inflate_to_file(address, size, fd)` | Unpacks a zlib stream, and returns its length |
//! | `progress++`, under `#if Keeper` | Keeps slow work from being interrupted as a blocked call |
//! | `restart_trace()`, under `#if Agent` | Leaves what it has done so far out of its coverage |

use crate::Effects;
use crate::c::{Source, sources};

/// Pseudo-calls are numbered from here on, far above every system call.
pub const FIRST_NUMBER: u32 = 1 << 16;
/// In place of `syz_open_dev`'s path: its other arguments are a major and a minor number.
pub const CHARACTER_DEVICE: u64 = 0xc;
pub const BLOCK_DEVICE: u64 = 0xb;
pub const TUN_DEVICE: &str = "/dev/net/tun";
pub const LOOP_CONTROL: &str = "/dev/loop-control";
const UINPUT: &str = "/dev/uinput";

/// Each comes after those that it uses.
pub const SOURCES: &[Source] = sources![
    "helpers.c",
    "crc.c",
    "open.c",
    "setting.c",
    "memory.c",
    "process.c",
    "netlink.c",
    "socket.c",
    "family.c",
    "tap.c",
    "control.c",
    "devices.c",
    "checksums.c",
    "wire.c",
    "pair.c",
    "ring.c",
    "image.c",
    "partner.c",
    "folder.c",
    "volume.c",
    "disk.c",
    "ext4.c",
    "fat.c",
    "overlay.c",
    "fuse_answers.c",
    "fuse.c",
    "cgroup.c",
    "input.c",
    "hid.c",
    "line.c",
    "userfault.c",
];

macro_rules! table {
    ($($variant:ident: $definition:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pseudo { $($variant),* }

        /// In the order of their numbers.
        pub const ALL: &[(Pseudo, Definition)] = &[$((Pseudo::$variant, $definition)),*];
    };
}

const FORKS: Effects = Effects::FORKS.with(Effects::TASK);
const USES_TAP: Effects = Effects::NETWORK.with(Effects::TAP);
const MAPS_RING: Effects = Effects::TASK.with(Effects::MAPPINGS);
const ENTERS_MOUNT: Effects = Effects::TASK.with(Effects::MOUNTS).with(Effects::FILES);
const SYS_USERFAULTFD: u64 = 323;
const SYS_IO_URING_SETUP: u64 = 425;
const SYS_PIDFD_OPEN: u64 = 434;
const SYS_CLONE3: u64 = 435;

table! {
    OpenDev: call("syz_open_dev", 3),
    OpenProcfs: call("syz_open_procfs", 2).effects(Effects::KEEPER.with(Effects::TASK)),
    OpenPts: call("syz_open_pts", 2).needs_path("/dev/pts"),
    WriteSetting: call("syz_write_setting", 2).effects(Effects::GLOBAL),
    ReadSetting: call("syz_read_setting", 2),
    Memcpy: call("syz_memcpy_off", 5),
    CreateResource: call("syz_create_resource", 1),
    Clone: call("syz_clone", 6).effects(FORKS),
    Clone3: call("syz_clone3", 2).effects(FORKS).needs_call(SYS_CLONE3),
    PidfdOpen: call("syz_pidfd_open", 2).needs_call(SYS_PIDFD_OPEN),
    GenetlinkFamily: call("syz_genetlink_get_family_id", 2),
    InitNetSocket: call("syz_init_net_socket", 3).tried(),
    EmitEthernet: call("syz_emit_ethernet", 3).effects(USES_TAP).needs_path(TUN_DEVICE),
    ExtractTcp: call("syz_extract_tcp_res", 3).effects(USES_TAP).needs_path(TUN_DEVICE),
    NetControl: call("syz_net_control", 2).effects(Effects::NETWORK).tried(),
    NetDevice: call("syz_net_device", 2).effects(Effects::NETWORK).tried(),
    NetTap: call("syz_net_tap", 1).effects(Effects::NETWORK).needs_path(TUN_DEVICE).tried(),
    NetReplaceTable: call("syz_net_replace_table", 4).effects(Effects::NETWORK),
    WireReflect: call("syz_wire_reflect", 5).effects(Effects::NETWORK),
    WireReceive: call("syz_wire_receive", 4).effects(Effects::NETWORK),
    WireSend: call("syz_wire_send", 7).effects(Effects::NETWORK),
    WireForge: call("syz_wire_forge", 5).effects(Effects::NETWORK),
    WirePair: call("syz_wire_pair", 7).effects(Effects::NETWORK).needs_path(TUN_DEVICE).tried(),
    LocalPair: call("syz_local_pair", 6).tried(),
    RingSetup: call("syz_io_uring_setup", 4).effects(MAPS_RING).needs_call(SYS_IO_URING_SETUP),
    RingSubmit: call("syz_io_uring_submit", 3),
    RingComplete: call("syz_io_uring_complete", 1),
    // In newer descriptions, the program passes a ring's parameters from call to call.
    RingSetupWithParams: call("syz_io_uring_setup", 5)
        .function("syz_io_uring_setup_with_params")
        .effects(MAPS_RING)
        .needs_call(SYS_IO_URING_SETUP),
    RingSubmitWithParams: call("syz_io_uring_submit", 4)
        .function("syz_io_uring_submit_with_params"),
    RingCompleteWithParams: call("syz_io_uring_complete", 2)
        .function("syz_io_uring_complete_with_params"),
    RingModify: call("syz_io_uring_modify_offsets", 4),
    MountImage: call("syz_mount_image", 7).effects(ENTERS_MOUNT).needs_path(LOOP_CONTROL),
    ReadPartTable: call("syz_read_part_table", 2).effects(Effects::FILES).needs_path(LOOP_CONTROL),
    MountExt4: call("syz_mount_ext4", 6).mounts().needs_path(LOOP_CONTROL),
    MountFat: call("syz_mount_fat", 6).mounts().needs_path(LOOP_CONTROL),
    MountDiskAgain: call("syz_mount_disk_again", 6).mounts().needs_path(LOOP_CONTROL),
    MountOverlay: call("syz_mount_overlay", 5).mounts(),
    MountFuse: call("syz_mount_fuse", 4)
        .mounts()
        .effects(ENTERS_MOUNT.with(Effects::MAPPINGS))
        .needs_path("/dev/fuse"),
    ChangeFuse: call("syz_change_fuse", 2),
    AnswerFuse: call("syz_answer_fuse", 5),
    UnmountVolume: call("syz_unmount_volume", 2).effects(ENTERS_MOUNT),
    FillFolder: call("syz_fill_folder", 4).effects(Effects::FILES),
    FillFile: call("syz_fill_file", 6),
    ReadAt: call("syz_read_at", 3),
    WriteAt: call("syz_write_at", 3),
    OpenCgroup: call("syz_open_cgroup", 2).mounts(),
    JoinCgroup: call("syz_join_cgroup", 3).effects(Effects::TASK),
    StartSleeper: call("syz_start_sleeper", 1).effects(Effects::TASK),
    OpenUinput: call("syz_open_uinput", 3).needs_path(UINPUT),
    OpenForceFeedback: call("syz_open_force_feedback", 3).effects(Effects::TASK).needs_path(UINPUT),
    OpenUhid: call("syz_open_uhid", 4).needs_path("/dev/uhid"),
    OpenHidDebug: call("syz_open_hid_debug", 2).needs_path("/sys/kernel/debug/hid"),
    OpenLine: call("syz_open_line", 2).needs_path("/dev/pts"),
    FeedLine: call("syz_feed_line", 3),
    StartGsm: call("syz_start_gsm", 2).needs_path("/sys/module/n_gsm"),
    FeedGsm: call("syz_feed_gsm", 7),
    OpenUserfault: call("syz_open_userfault", 5)
        .effects(Effects::TASK.with(Effects::MAPPINGS))
        .needs_call(SYS_USERFAULTFD),
}

#[derive(Clone, Copy)]
pub struct Definition {
    /// In descriptions, without a variant.
    pub name: &'static str,
    pub arguments: usize,
    /// In C. It differs from the name only where two forms share that.
    pub function: &'static str,
    /// Beyond those that the types of its arguments show.
    pub effects: Effects,
    /// Its first argument names a file system, and it is disabled on a kernel that lacks that.
    pub mounts: bool,
    /// The call is disabled in a guest that lacks this file.
    pub path: Option<&'static str>,
    /// The call is disabled on a kernel that lacks this system call.
    pub system_call: Option<u64>,
    /// Each variant is made once, and disabled if the kernel lacks what it is to set up.
    pub is_tried: bool,
}

const fn call(name: &'static str, arguments: usize) -> Definition {
    Definition {
        name,
        arguments,
        function: name,
        effects: Effects::NONE,
        mounts: false,
        path: None,
        system_call: None,
        is_tried: false,
    }
}

impl Definition {
    const fn function(self, function: &'static str) -> Self {
        Self { function, ..self }
    }

    const fn effects(self, effects: Effects) -> Self {
        Self { effects, ..self }
    }

    const fn mounts(mut self) -> Self {
        self.mounts = true;
        self.effects(ENTERS_MOUNT)
    }

    const fn needs_path(mut self, path: &'static str) -> Self {
        self.path = Some(path);
        self
    }

    const fn tried(mut self) -> Self {
        self.is_tried = true;
        self
    }

    const fn needs_call(mut self, number: u64) -> Self {
        self.system_call = Some(number);
        self
    }
}

impl Pseudo {
    /// `name` is without its variant.
    pub fn find(name: &str, arguments: usize) -> Option<Self> {
        let mut all = ALL.iter();
        let found = all.find(|(_, it)| it.name == name && it.arguments == arguments);
        found.map(|&(pseudo, _)| pseudo)
    }

    pub const fn number(self) -> u32 {
        FIRST_NUMBER + self as u32
    }

    pub const fn definition(self) -> &'static Definition {
        &ALL[self as usize].1
    }
}
