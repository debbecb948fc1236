//! Programs, each call with what it must return.

use libc::{
    E2BIG, EACCES, EAFNOSUPPORT, EAGAIN, EFAULT, EINTR, EINVAL, EIO, ENODEV, ENOENT, ENOMSG,
    ENOTSOCK, ENOTTY, ENXIO, EPERM,
};

use crate::inputs::{self, MARK, MARK_AT, compressed};

/// Stands for any result that is no error.
pub const SUCCESS: i64 = i64::MAX;
/// Where the agent's mailbox is, and where the C has nothing.
const MAILBOX: &str = "0x10000000";

#[derive(Clone, Default)]
pub struct Case {
    pub text: String,
    pub results: Vec<i64>,
}

impl Case {
    pub fn then(mut self, lines: impl AsRef<str>, results: &[i64]) -> Self {
        self.text += &format!("{}\n", lines.as_ref());
        self.results.extend(results);
        self
    }

    pub fn gives(self, line: impl AsRef<str>, result: i64) -> Self {
        self.then(line, &[result])
    }

    pub fn fails(self, line: impl AsRef<str>, errno: i32) -> Self {
        self.gives(line, (-errno).into())
    }

    /// Reads it from the file `r1`.
    fn finds_mark(self, offset: usize) -> Self {
        self.gives(format!("pread64(r1, &AUTO=<r2=>0x0, AUTO, {offset})"), 8)
            .gives("syz_create_resource(r2)", i64::from_le_bytes(*MARK))
    }
}

pub fn case() -> Case {
    Case::default()
}

pub fn settings() -> Case {
    const NAME: &str = "&AUTO='/proc/self/comm\\x00'";
    case()
        .gives(
            format!("syz_write_setting(&AUTO={{{NAME}, &AUTO='three', AUTO}}, 0)"),
            5,
        )
        .gives(format!("syz_read_setting({NAME}, 0)"), 6)
        .fails(
            "syz_write_setting(&AUTO={&AUTO='/sys/none\\x00', &AUTO='1', AUTO}, 0)",
            ENOENT,
        )
        .fails("syz_read_setting(&AUTO='/sys/none\\x00', 0)", ENOENT)
        .fails("syz_write_setting(0x0, 0)", EFAULT)
}

pub fn opening() -> Vec<Case> {
    let devices = case()
        .gives("syz_open_dev(&AUTO='/dev/loop#\\x00', 93, 0x2)", 3)
        .fails("syz_open_dev(&AUTO='/dev/loop#\\x00', 39, 0x42)", ENOENT)
        .gives("r0 = syz_open_dev$numbered(0xc, 1, 5)", 4)
        .gives("read(r0, &AUTO=\"\"/7, AUTO)", 7)
        .gives("syz_open_dev$numbered(0xb, 7, 2)", 5);
    let removed = case()
        .fails("syz_open_dev(&AUTO='/dev/ttyS#\\x00', 0, 0x2)", ENOENT)
        .fails("syz_open_dev$numbered(0xc, 5, 1)", ENOENT)
        .fails("syz_open_dev$numbered(0xc, 1, 11)", ENOENT)
        .fails("mknod(&AUTO='./file0\\x00', 0x2180, 0x501)", EPERM);
    let own_files = case()
        .gives("r0 = getpid()", SUCCESS)
        .gives("r1 = syz_open_procfs(r0, &AUTO='comm\\x00')", 3)
        .gives("write(r1, &AUTO='abc', AUTO)", 3)
        .gives("r2 = syz_open_procfs(0, &AUTO='comm\\x00')", 4)
        .gives("read(r2, &AUTO=\"\"/99, AUTO)", 4)
        .gives("syz_open_procfs(0xffffffff, &AUTO='fd\\x00')", 5)
        .fails("syz_open_procfs(1, &AUTO='mem\\x00')", ENOENT);
    let terminals = case()
        .gives("r0 = open(&AUTO='/dev/ptmx\\x00', 0x102)", 3)
        .fails("syz_open_pts(r0, 0x102)", EIO)
        .gives("ioctl$any(r0, 0x40045431, &AUTO)", 0)
        .gives("r1 = syz_open_pts(r0, 0x102)", 4)
        .gives("write(r1, &AUTO='ab', AUTO)", 2)
        .fails("syz_open_pts(0, 0x102)", ENOTTY);
    vec![devices, removed, own_files, terminals]
}

pub fn memory() -> Vec<Case> {
    let copies = case()
        .gives(
            "syz_memcpy_off(0x20001ff0, 12, &AUTO='../dev/zero\\x00', 2, 10)",
            0,
        )
        .gives("open$at_address(0x20001ffc, 0)", 3)
        .fails(
            format!("syz_memcpy_off({MAILBOX}, 0, &AUTO='garbage!', 0, 8)"),
            EFAULT,
        )
        .fails(
            "syz_memcpy_off(0x20fffffc, 0, &AUTO='garbage!', 0, 8)",
            EFAULT,
        )
        .fails(format!("syz_open_dev({MAILBOX}, 0, 0)"), EFAULT)
        .fails("syz_open_procfs(0, 0xffffffff81000000)", EFAULT)
        .fails("syz_io_uring_complete(0x1234)", EFAULT);
    // FIGETBSZ writes over the word that it was given.
    let overlaid = case()
        .gives("r0 = open(&AUTO='/sys\\x00', 0)", 3)
        .gives("ioctl$shared_word(r0, 2, &AUTO={7, <r1=>0x0})", 0)
        .gives("syz_create_resource(r1)", 4096);
    vec![copies, overlaid]
}

pub fn processes() -> Vec<Case> {
    let children = case()
        .gives("r0 = syz_clone(0x111, 0, 0, 0, 0, 0)", SUCCESS)
        .gives("syz_pidfd_open(r0, 0)", 3)
        .gives("wait4(r0, AUTO, 0)", SUCCESS)
        .gives("r1 = syz_clone3(&AUTO=[0x100, 0, 0, 0, 17], 64)", SUCCESS)
        .gives("wait4(r1, AUTO, 0)", SUCCESS)
        .fails("syz_clone3(&AUTO, 999)", E2BIG)
        .fails("syz_pidfd_open(1, 0)", EPERM);
    let waits = case()
        .gives("nanosleep$patient(&AUTO=[0, 300000000])", 0)
        .fails("nanosleep(&AUTO=[99, 0])", EINTR);
    vec![children, waits]
}

pub fn rings() -> Vec<Case> {
    // IORING_OP_SOCKET, for a stream socket of the local family.
    let socket = |mark: u32| format!("&AUTO=[0x10000002d, 1, 0, 0, {mark:#x}]");
    let mut older = case().gives(
        "r0 = syz_io_uring_setup(1, &AUTO, &AUTO=<r1=>0x0, &AUTO=<r2=>0x0)",
        3,
    );
    // More than either queue holds.
    for (mark, result) in [(0x12345, 4), (7, -ENOMSG), (0x23456, 6)] {
        older = older
            .gives(format!("syz_io_uring_submit(r1, r2, {})", socket(mark)), 0)
            .gives("io_uring_enter(r0, 9, 0, 0)", 1)
            .gives("syz_io_uring_complete(r1)", result.into());
    }
    // With wide entries in both queues, and no array of indexes.
    let newer = case()
        .gives(
            "r0 = syz_io_uring_setup$newer(4, &AUTO=[0, 0, 0x10c00], &AUTO=<r1=>0x0, \
             &AUTO=<r2=>0x0, &AUTO=<r3=>0x0)",
            3,
        )
        .gives(
            format!("syz_io_uring_submit$newer(r1, r2, r3, {})", socket(7)),
            0,
        )
        .gives(
            format!("syz_io_uring_submit$newer(r1, r2, r3, {})", socket(0x12345)),
            0,
        )
        .gives("io_uring_enter(r0, 9, 0, 0)", 2)
        .fails("syz_io_uring_complete$newer(r1, r2)", ENOMSG)
        .gives("syz_io_uring_complete$newer(r1, r2)", 5)
        .gives("syz_io_uring_modify_offsets(r1, r2, 44, 3)", 0)
        .gives("io_uring_enter(r0, 9, 0, 0)", 1);
    vec![older.fails("syz_io_uring_complete(r1)", EAGAIN), newer]
}

fn look_for_tap(socket: &str) -> String {
    format!("ioctl$SIOCGIFINDEX({socket}, AUTO, &AUTO='syz_tun'/40)")
}

pub fn netlink() -> Case {
    let family =
        |name: &str, fd: &str| format!("syz_genetlink_get_family_id(&AUTO='{name}\\x00', {fd})");
    case()
        .gives(family("nlctrl", "0xffffffff"), 16)
        .gives("r0 = socket(16, 3, 16)", 3)
        .fails(family("no such family", "r0"), ENOENT)
        .gives(family("tcp_metrics", "r0"), SUCCESS)
        .fails(family("nlctrl", "0"), ENOTSOCK)
        // No earlier program's device is here.
        .fails(look_for_tap("r0"), ENODEV)
}

fn bound(family: u8, kind: u32) -> Case {
    let [high, low] = inputs::PORT;
    let address = format!("\"{family:02x}00{high:02x}{low:02x}\"/28");
    case()
        .gives(format!("r0 = socket({family}, {}, 0)", kind | 0x800), 3)
        .gives(format!("bind(r0, &AUTO={address}, AUTO)"), 0)
}

pub fn datagram() -> Case {
    bound(2, 2)
        .gives(inputs::emit_datagram(), 47)
        .gives("read(r0, &AUTO=\"\"/99, AUTO)", 5)
        .fails("syz_extract_tcp_res(&AUTO, 0, 0)", EAGAIN)
}

pub fn connection(is_six: bool, port: u8) -> Case {
    let (family, header) = if is_six { (10, 74) } else { (2, 54) };
    bound(family, 1)
        .gives("listen(r0, 1)", 0)
        .then(inputs::handshake(is_six, port), &[header, 0, header + 3])
        .gives("r1 = accept(r0, AUTO, AUTO)", 4)
        // With a byte unread, closing resets the connection, and nothing is sent again later.
        .gives("read(r1, &AUTO=\"\"/2, AUTO)", 2)
}

/// The tap device tells the program's own network from the first. It ends with a socket in `r0`.
pub fn first_network() -> Case {
    case()
        .gives(inputs::emit_datagram(), 47)
        .gives("r0 = syz_init_net_socket(16, 3, 16)", SUCCESS)
        .fails(look_for_tap("r0"), ENODEV)
        .gives("r1 = socket(16, 3, 16)", 3)
        .gives(look_for_tap("r1"), 0)
        .fails("syz_init_net_socket(39, 3, 0)", EAFNOSUPPORT)
        .fails("syz_init_net_socket(16, 3, 0)", EPERM)
        .fails("syz_init_net_socket(2, 2, 0)", EPERM)
}

pub fn configuring_the_first_network() -> Case {
    first_network()
        .fails("ioctl$SIOCSIFFLAGS(r0, AUTO, &AUTO='lo'/40)", EPERM)
        .gives("r2 = socket(2, 2, 0)", SUCCESS)
        .gives("ioctl$SIOCSIFFLAGS(r2, AUTO, &AUTO='lo'/40)", 0)
}

/// Long enough for the kernel to act on a carrier that has gone.
pub fn pause() -> Case {
    case().gives("nanosleep$patient(&AUTO=[1, 200000000])", 0)
}

fn mount(variant: &str, kind: &str, options: &str, image: &str) -> String {
    format!(
        "r0 = syz_mount_image{variant}(&AUTO='{kind}\\x00', &AUTO='./file0\\x00', 0, \
         &AUTO='{options}\\x00', 1, AUTO, {image})"
    )
}

pub fn ext4() -> Case {
    case()
        .gives(
            mount("", "ext4", "noquota", &compressed(&inputs::ext4(), 6)),
            3,
        )
        .gives("r1 = open(&AUTO='./file\\x00', 0)", 4)
        .finds_mark(MARK_AT)
        .gives("mknod(&AUTO='./zero\\x00', 0x2180, 0x105)", 0)
        .fails("openat(r0, &AUTO='zero\\x00', 0)", EACCES)
        // The image asks for a panic on an error, and this is one.
        .gives(
            "r3 = open(&AUTO='/sys/fs/ext4/loop0/trigger_fs_error\\x00', 1)",
            5,
        )
        .gives("write(r3, &AUTO='x', AUTO)", 1)
}

/// Nothing is left on the first loop device.
pub fn cleared() -> Case {
    case()
        .gives("r0 = open(&AUTO='/dev/loop0\\x00', 0)", 3)
        .fails("ioctl$any(r0, 0x4c05, &AUTO)", ENXIO)
}

pub fn other_images() -> Vec<Case> {
    let refused = |line: String, errno| case().fails(line, errno);
    let partitions = |level| {
        let image = compressed(&inputs::disk(), level);
        case()
            .gives(format!("syz_read_part_table(AUTO, {image})"), 0)
            .gives("r1 = open(&AUTO='./file1\\x00', 0)", 3)
            .finds_mark(0)
            .fails("open(&AUTO='./file2\\x00', 0)", ENOENT)
    };
    vec![
        refused(mount("", "ext4", "", &compressed(&[1; 8192], 6)), EINVAL),
        refused(
            mount("$bytes", "ext4", "", "&AUTO=\"789c636060\"") + " (async)",
            EINVAL,
        ),
        refused(mount("$bytes", "ext4", "errors=panic", "&AUTO"), EPERM),
        case().gives(mount("$bytes", "tmpfs", "size=1m", "&AUTO"), 3),
        // Stored as it is, with fixed codes, and with codes of its own.
        partitions(0),
        partitions(1),
        partitions(9),
        cleared(),
    ]
}
