//! Cases for volumes and devices. Of these, the test kernel has only ext4 and terminals.

use kbuild::Profile;
use libc::{EBADF, EBUSY, EINVAL, ENODEV, ENOENT, ENOSYS, ENOTTY, EPERM, ESRCH};
use trapline_kernel::Runner;

use crate::cases::{Case, SUCCESS, case};
use crate::{NEVER, calls, machine, reaches, run};

const BLOCK_LISTS: [u32; 3] = [0x3c, 0x2, 0x3];
const CLUSTERS: [u32; 3] = [0x28, 0x42, 0x27b];
const CHECKSUMS: [u32; 3] = [0x142c, 0x86c2, 0x46b];
const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;

/// `shape` has a byte each for the size of a block, more groups, a short group and small inodes.
fn mount_ext4([compat, incompat, ro_compat]: [u32; 3], shape: u32, options: &str) -> String {
    let layout = format!("[{compat}, {incompat}, {ro_compat}, 0, 0, 0, 0, {shape}, 0]");
    format!(
        "r0 = syz_mount_ext4(&AUTO='ext4\\x00', &AUTO={layout}, 0, &AUTO='{options}\\x00', 0, 0)"
    )
}

fn mount_again(damage: &str, count: usize) -> String {
    format!("syz_mount_disk_again(&AUTO='ext4\\x00', 0, 0, &AUTO=[{damage}], {count}, 0)")
}

/// Any flaw that the kernel finds would make the volume refuse what follows.
fn fresh_ext4(features: [u32; 3], shape: u32) -> Case {
    case()
        .gives(mount_ext4(features, shape, "errors=remount-ro"), 3)
        .gives("r1 = open(&AUTO='./file2\\x00', 2)", 4)
        .gives("lseek(r1, 0, 2)", 20000)
        .gives("syz_fill_file(r1, 0xffffffff, 6, 0x8000, 0x8000, 100)", 100)
        .gives("syncfs(r0)", 0)
        .gives("syz_fill_folder(r0, 1, 2, 255)", 0)
        .gives("open(&AUTO='./file1/a\\x00', 2)", 5)
}

/// What was committed before the file system stopped comes back from the journal.
fn replayed() -> Case {
    case()
        .gives(mount_ext4(CHECKSUMS, 0, ""), 3)
        .gives("syz_fill_folder(r0, 0, 2, 0)", 0)
        .fails(mount_again("", 0), EBUSY)
        .gives(
            format!("ioctl$patient(r0, {EXT4_IOC_SHUTDOWN}, &AUTO=[1])"),
            0,
        )
        .gives("syz_unmount_volume(r0, 0)", 0)
        .fails("open(&AUTO='./n1\\x00', 0)", ENOENT)
        .gives(mount_again("", 0), 3)
        .gives("open(&AUTO='./n1\\x00', 0)", 4)
}

/// The fourth row of the superblock has its magic number, from the ninth byte on.
fn damaged() -> Case {
    let add_to_magic = |value: u32| format!("3, {value}, {}", 8 | 2 << 8 | 1 << 16);
    case()
        .gives(mount_ext4(CLUSTERS, 0, ""), 3)
        .gives("syz_unmount_volume(r0, 0)", 0)
        .fails(mount_again(&add_to_magic(1), 1), EINVAL)
        .gives(mount_again(&add_to_magic(0xffff), 1), 3)
}

fn settings() -> Case {
    case()
        .gives(mount_ext4(CLUSTERS, 0, ""), 3)
        .gives("r1 = open(&AUTO='/sys/fs/ext4/features\\x00', 0)", 4)
        .gives("syz_read_at(r1, &AUTO='fast_commit\\x00', 0)", 10)
        .gives("open(&AUTO='./file0\\x00', 0x201)", 5)
        .gives("syz_write_at(r0, &AUTO='file0=abc\\x00', 0)", 3)
        .gives("syz_read_at(r0, &AUTO='file0\\x00', 0)", 3)
        .fails("syz_write_at(r0, &AUTO='file0=FROZEN\\x00', 0)", EPERM)
        // Only a sleeper's id is written, and never the keeper's.
        .gives("r2 = syz_start_sleeper(0)", SUCCESS)
        .gives("syz_join_cgroup(r0, &AUTO='file0\\x00', r2)", SUCCESS)
        .fails("syz_join_cgroup(r0, &AUTO='file0\\x00', 1)", ESRCH)
        .fails(
            mount_ext4(CLUSTERS, 0, "errors=panic").replace("r0 = ", ""),
            EPERM,
        )
}

fn line() -> Case {
    case()
        .gives("r0 = syz_open_line(0, &AUTO=<r1=>0)", SUCCESS)
        .gives("syz_feed_line(r0, &AUTO='abc\\x0a', AUTO)", 0)
        .gives("read(r0, &AUTO=\"\"/99, AUTO)", 4)
        .gives("write(r1, &AUTO='ab', AUTO)", 2)
        .fails("syz_start_gsm(r0, &AUTO=[1])", ENOTTY)
        .fails("syz_feed_gsm(r0, 0, 0, 0x3f, 0, 0, 0)", ENOTTY)
}

fn lacking() -> Case {
    case()
        .fails(
            "syz_mount_fat(&AUTO='vfat\\x00', &AUTO=[0], 0, 0, 0, 0)",
            ENODEV,
        )
        .fails(
            "syz_mount_overlay(&AUTO='overlay\\x00', 1, 0, 0, 0)",
            ENODEV,
        )
        .fails("syz_mount_fuse(&AUTO='fuse\\x00', &AUTO=[7], 0, 0)", ENOENT)
        .fails("syz_change_fuse(0, &AUTO=[0])", EBADF)
        .fails("syz_answer_fuse(0, 0, 0, 0, 0)", EBADF)
        .fails("syz_open_cgroup(&AUTO='cgroup2\\x00', 0)", ENODEV)
        .fails("syz_open_uinput(&AUTO=[0], 0, &AUTO)", ENOENT)
        .fails("syz_open_force_feedback(&AUTO=[0], 0, 1)", ENOENT)
        .fails("syz_open_uhid(&AUTO=[3], &AUTO=[0], 4, &AUTO)", ENOENT)
        .fails("syz_open_hid_debug(&AUTO='rdesc\\x00', 0)", ENOENT)
        .fails("syz_open_userfault(0x20800000, 0x1000, 0, 0, 1)", ENOSYS)
}

pub fn cases() -> Vec<Case> {
    vec![
        fresh_ext4(BLOCK_LISTS, 0x0100_0200),
        fresh_ext4(CLUSTERS, 0x0001_0100),
        fresh_ext4(CHECKSUMS, 0x0000_0202),
        replayed(),
        damaged(),
        settings(),
        line(),
        lacking(),
    ]
}

#[test]
fn the_calls_after_long_traces_or_megabytes_of_data_are_still_traced() {
    let (calls, machine) = (calls(), machine(Profile::Kasan));
    let mut heavy = case().gives(mount_ext4(CHECKSUMS, 0, ""), 3);
    for _ in 0..4 {
        heavy = (heavy.gives("syz_unmount_volume(3, 0)", 0)).gives(mount_again("", 0), 3);
    }
    let data = "a".repeat(2_000_000);
    let large = case()
        .gives("r0 = open(&AUTO='./file0\\x00', 0x42)", 3)
        .gives(
            format!("write$bytes(r0, &AUTO='{data}trapline', AUTO)"),
            2_000_008,
        )
        .gives("pread64(r0, &AUTO=<r1=>0x0, AUTO, 2000000)", 8)
        .gives("syz_create_resource(r1)", i64::from_le_bytes(*b"trapline"));
    let cases = [heavy, large.clone(), line(), large];
    let runs = run(&mut Runner::new(&machine, &NEVER), &calls, &cases);
    assert!(reaches(&runs[0][8], "ext4_register_sysfs"));
    assert!(reaches(&runs[3][2], "shmem_file_read_iter"));
}
