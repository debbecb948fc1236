//! The ways in which people save strace's output.

use trapline_trace::strace::{Reader, is_strace};
use trapline_trace::{Importer, LeftOut};

use crate::{Imported, NAMES, TARGET, TERMINAL, import};

const PIPE: &str =
    "pipe2([3, 4], O_CLOEXEC) = 0\nwrite(4, \"a\\n\", 2) = 2\nread(3, \"a\\n\", 9) = 2\n";

#[test]
fn options_and_line_ends_change_no_program() {
    let plain = import(TERMINAL);
    assert_eq!(plain.left_out(LeftOut::Unreadable), 0);
    assert_eq!(plain.left_out(LeftOut::UnknownName), 0);
    for text in [
        include_str!("raw.txt"),
        include_str!("verbose.txt"),
        &format!("\u{feff}{}", TERMINAL.replace('\n', "\r\n")),
    ] {
        assert!(is_strace(text.as_bytes()));
        assert_eq!(import(text).programs, plain.programs);
    }
}

#[test]
fn whatever_comes_before_a_call_is_skipped() {
    let plain = import(PIPE).programs;
    assert_eq!(plain.len(), 1);
    for start in [
        "812   ",
        "812<my shell> 10:11:12 ",
        "[pid   812] 10:11:12.000345 (+     0.000021) ",
        "1700000000 ",
        "     0.000052 [  22] [00007f3a276d5000] ",
        "Working... ",
        "50% done[pid 812] ",
    ] {
        let text = String::from_iter(PIPE.lines().map(|it| format!("{start}{it} <0.000011>\n")));
        assert_eq!(import(text).programs, plain, "{start}");
    }
}

#[test]
fn other_output_within_and_between_calls_is_skipped() {
    let mixed = import(
        "pipe2([3, 4], O_CLOEXEC) = 0\n\
         write(1, \"open(a) failed\\n\", 15open(a) failed\n) = 15\n \
         > /usr/lib/libc.so.6(write+0x10) [0xf8340]\n\
         --- SIGALRM {si_signo=SIGALRM, si_code=SI_KERNEL} ---\n\
         write(4, \"a\\n\", 2) = 2\n\
         read(3, a child's line\nand another\n\"a\\n\", 9) = 2\n\
         % time     seconds  usecs/call     calls    errors syscall\n",
    );
    assert_eq!(mixed.programs, import(PIPE).programs);
    assert_eq!(
        (mixed.summary.calls, mixed.left_out(LeftOut::Inherited)),
        (4, 1)
    );
}

#[test]
fn a_write_comes_before_the_read_that_it_ends() {
    let threads = import(
        "7 pipe2([3, 4], O_CLOEXEC) = 0\n\
         7 clone3({flags=CLONE_VM|CLONE_FILES|CLONE_THREAD, exit_signal=0} <unfinished ...>\n\
         8 read(3,  <unfinished ...>\n\
         7 <... clone3 resumed> => {parent_tid=[8]}, 88) = 8\n\
         7 write(4, \"a\\n\", 2 <unfinished ...>\n\
         8 <... read resumed>\"a\\n\", 9) = 2\n\
         7 <... write resumed>) = 2\n\
         8 read(3,  <unfinished ...>\n\
         8 +++ killed by SIGKILL +++\n",
    );
    assert_eq!(threads.programs, import(PIPE).programs);
    assert_eq!(threads.left_out(LeftOut::Unfinished), 1);
}

#[test]
fn the_files_of_several_tasks_are_merged() {
    for times in [
        ["", "", "", ""],
        ["10:00:01 ", "10:00:02 ", "10:00:03 ", "10:00:04 "],
    ] {
        let [a, b, c, d] = times;
        let parent = format!(
            "{a}pipe2([3, 4], O_CLOEXEC) = 0\n{b}fork() = 8\n{b}read(3, \"a\\n\", 9) = 2\n{d}+++ exited with 0 +++\n"
        );
        let child =
            format!("{c}close(3) = 0\n{c}write(4, \"a\\n\", 2) = 2\n{c}+++ exited with 0 +++\n");
        let open = |pid| {
            let text = if pid == 7 { &parent } else { &child };
            Ok(Reader::new(text.as_bytes(), &NAMES, pid).map(|it| Ok(it.unwrap())))
        };
        let mut importer = Importer::new(&TARGET, |_| true);
        trapline_trace::merge([7, 8].into(), open, |event| importer.take(event)).unwrap();
        assert_eq!(
            Imported::from(importer).programs,
            import(PIPE).programs,
            "{a}"
        );
    }
}

#[test]
fn a_cut_string_keeps_its_length() {
    let cut = import("memfd_create(\"a\", 0) = 3\nwrite(3, \"abc\"..., 500) = 500\n");
    cut.has(&["write*(r0, *'abc*, 0x1f4)"]);
    assert_eq!(cut.summary.incomplete, 1);
}

#[test]
fn each_call_that_is_left_out_has_its_reason() {
    let some = import(
        "fsync(9) = 0\nkill(4711, SIGTERM) = 0\nmunmap(0x7f0012340000, 4096) = 0\n\
         eventfd2(0, 0) = 3\nioctl(3, NO_SUCH_COMMAND, 0) = 0\nsyscall_0x3e7(0, 0) = -1 ENOSYS (No)\n\
         openat(AT_FDCWD, \"/proc/sys/kernel/panic\", O_WRONLY) = 4\nwrite(4, \"1\", 1) = 1\n\
         unlink(\"/dev/null\") = 0\nflock(3, LOCK_\n",
    );
    use LeftOut::*;
    let reasons = [
        Inherited,
        OtherProcess,
        Unmapped,
        UnknownName,
        Undescribed,
        Dependent,
        Unfinished,
    ];
    assert_eq!(reasons.map(|it| some.left_out(it)), [1; 7]);
    assert_eq!(
        (
            some.left_out(Setting),
            some.summary.used,
            some.summary.repeats()
        ),
        (2, 1, 0)
    );
}

#[test]
fn a_setting_is_written_only_through_a_description_that_writes_it() {
    let open = |path| {
        import(format!(
            "openat(AT_FDCWD, \"/proc/{path}\", O_WRONLY|O_CREAT, 0666) = 3\nwrite(3, \"1\", 1) = 1\n"
        ))
    };
    open("sys/net/ipv6/conf/all/forwarding").has(&["r0 = openat$sysctl_net_", "write*(r0"]);
    assert_eq!(open("filesystems").left_out(LeftOut::Setting), 1);
}

#[test]
fn a_program_is_no_trace() {
    let program = "# read(3, \"\", 1) = 0\nr0 = dup(0x1)\nwrite(r0, &AUTO='f(1) = 2', AUTO)\n";
    assert!(!is_strace(program.as_bytes()));
}
