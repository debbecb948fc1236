//! Variants, links and what each program holds.

use trapline_trace::LeftOut;

use crate::{TERMINAL, import};

#[test]
fn the_loader_and_the_machines_names_are_gone() {
    let workload = import(TERMINAL);
    assert!(workload.left_out(LeftOut::Startup) > 20);
    assert_eq!(
        [LeftOut::Limit, LeftOut::Unmapped].map(|it| workload.left_out(it)),
        [0, 0]
    );
    for noise in ["libc", "ld.so", "mprotect", "books", "ledger", "door"] {
        workload.lacks(noise);
    }
}

#[test]
fn files_watches_and_mappings_are_linked() {
    let workload = import(TERMINAL);
    workload.has(&[
        "mkdir(*'./file0\\x00'",
        "inotify_init1(",
        "= inotify_add_watch(r*'./file0\\x00'",
        "= openat*'./file0\\x00'",
        "= openat*(r*'./file1\\x00'",
        "= dup*(r",
        "writev(r*swordfish",
        "fcntl$F_SETLK(r*, 0x6, *{0x1, 0x0, 0x3, 0x5",
        "mmap*(&(0x7f0000800000/0x2000)=nil, 0x2000, 0x1, 0x11, r",
        "madvise(&(0x7f0000801000/0x1000)=nil, 0x1000, 0x4)",
        "inotify_rm_watch(r*, r",
        "unlink(*ANY",
        "rmdir(*'./file0\\x00'",
    ]);
    workload.has(&["timer_create(*<r0=>", "timer_settime(r0, *0x10e1"]);
}

#[test]
fn a_connection_meets_at_a_port_that_both_ends_know() {
    import(TERMINAL).has(&[
        "r0 = socket$tcp4",
        "r1 = socket$tcp4",
        "bind*(r0, *0x1b58",
        "listen*(r0",
        "connect*(r1, *0x1b58",
        "= accept(r0",
        "setsockopt$tcp_*(r1, 0x6, 0x2, *0x4d2",
        "sendto(r1, *'ping'",
        "recvfrom(",
    ]);
}

#[test]
fn descriptors_are_followed_through_forks_and_messages() {
    let workload = import(TERMINAL);
    workload.has(&[
        "pipe2(*{<r2=>*<r3=>",
        "sendmsg$unix(r0, *[r2]",
        "write$pipe(r3, *'child'",
        "read$pipe(r2, ",
    ]);
    // The child closed only its own copy.
    workload.lacks("close(");
}

#[test]
fn a_netlink_request_gets_its_described_struct() {
    import(TERMINAL).has(&["socket$nl_route(", "sendmsg$nl_route_get_*(r0, *'lo\\x00'"]);
    let decoded = import(
        "socket(AF_NETLINK, SOCK_RAW|SOCK_CLOEXEC, NETLINK_ROUTE) = 3\n\
         write(3, [{nlmsg_len=40, nlmsg_type=RTM_SETLINK, nlmsg_flags=NLM_F_REQUEST, nlmsg_seq=9, \
         nlmsg_pid=0}, {ifi_family=AF_UNSPEC, ifi_type=ARPHRD_NETROM, ifi_index=if_nametoindex(\"lo\"), \
         ifi_flags=0, ifi_change=0}, [{nla_len=8, nla_type=IFLA_MTU}, 1280]], 40) = 40\n",
    );
    decoded.has(&["sendmsg$nl_route_*(r0, *{0x28, 0x13, 0x1*@mtu={0x8, 0x4, 0x500"]);
    decoded.lacks("ANY");
}

#[test]
fn a_family_gets_the_guests_number() {
    import(
        "socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC) = 3\n\
         sendto(3, [{nlmsg_len=20, nlmsg_type=ethtool, nlmsg_flags=NLM_F_REQUEST|NLM_F_DUMP, \
         nlmsg_seq=1, nlmsg_pid=0}, \"\\x02\\x01\\x00\\x00\"], 20, 0, NULL, 0) = 20\n",
    )
    .has(&[
        "r1 = syz_genetlink_get_family_id$ethtool(",
        "sendmsg$ethtool*{0x14, r1, ",
    ]);
}

#[test]
fn files_that_were_there_are_made_first_and_devices_stay() {
    let reader = import(
        "chdir(\"/srv/data\") = 0\nopenat(AT_FDCWD, \"notes\", O_RDONLY) = 3\n\
         openat(AT_FDCWD, \"/dev/null\", O_WRONLY|O_CREAT|O_TRUNC, 0666) = 4\n\
         sendfile(4, 3, NULL, 99) = 99\nunlink(\"/srv/data/notes\") = 0\n\
         access(\"absent\", R_OK) = -1 ENOENT (No such file or directory)\n",
    );
    reader.has(&[
        "r0 = openat(*'./file0\\x00', 0x42",
        "write(r0",
        "r1 = openat(*'./file0\\x00', 0x0",
        "r2 = openat$null(*'/dev/null\\x00'",
        "sendfile*(r2, r1",
        "unlink(*'./file0\\x00'",
    ]);
    assert!(reader.programs.last().unwrap().starts_with("access("));
}

#[test]
fn a_peer_that_was_not_traced_gets_a_stand_in() {
    let address = "{sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr(\"192.0.2.7\")}, 16";
    let start = "socket(AF_INET, SOCK_STREAM, IPPROTO_IP) = 3";
    let server = import(format!(
        "{start}\nbind(3, {address}) = 0\nlisten(3, 1) = 0\naccept(3, NULL, NULL) = 4\nread(4, \"GET\", 99) = 3\n"
    ));
    server.has(&[
        "listen*(r0",
        "connect*(r",
        "= accept(r0",
        "write(r*, *0x3)",
        "read(",
    ]);
    server.lacks("0xc0000207");
    let client = import(format!(
        "{start}\nconnect(3, {address}) = 0\nread(3, \"OK\", 99) = 2\n"
    ));
    client.has(&[
        "listen*(r1",
        "connect*(r0",
        "accept4*(r1",
        "write(",
        "read(r0",
    ]);
}

#[test]
fn a_descriptor_or_a_long_name_is_never_dropped_to_fit_a_variant() {
    let name = "a name that is longer than any described one";
    let calls = import(format!(
        "memfd_create(\"{name}\", 0) = 3\nnewfstatat(3, \"\", {{st_size=0, ...}}, AT_EMPTY_PATH) = 0\n"
    ));
    calls.has(&["r0 = memfd_create", "newfstatat(r0"]);
    let hex = String::from_iter(name.bytes().map(|it| format!("{it:02x}")));
    assert!(calls.programs[0].contains(name) || calls.programs[0].contains(&hex));
}

#[test]
fn ids_are_linked() {
    let ids = import(
        "add_key(\"user\", \"a\", \"b\", 1, KEY_SPEC_PROCESS_KEYRING) = 123456789\n\
         msgget(IPC_PRIVATE, IPC_CREAT|0600) = 5\nkeyctl(KEYCTL_REVOKE, 123456789) = 0\n\
         msgsnd(5, {mtype=2, mtext=\"hello\"}, 5, 0) = 0\nmsgctl(5, IPC_RMID, NULL) = 0\n",
    );
    ids.has(&["r0 = add_key$user(", "keyctl$REVOKE(0x3, r0)"]);
    ids.has(&[
        "r0 = msgget",
        "msgsnd(r0, *{0x2, 'hello*, 0x5, 0x0)",
        "msgctl$IPC_RMID(r0",
    ]);
    assert_eq!(ids.programs.len(), 2);
}

#[test]
fn a_command_that_is_not_described_is_kept_as_it_was() {
    import("eventfd2(0, 0) = 3\nioctl(3, _IOC(_IOC_WRITE, 0xee, 0x1, 0x4), [7]) = 0\n")
        .has(&["ioctl*(r0, 0x4004ee01!, *0x7"]);
}

#[test]
fn a_long_loop_gives_few_short_programs() {
    let round = |at| {
        format!(
            "openat(AT_FDCWD, \"log{at}\", O_RDWR|O_CREAT, 0600) = 3\nwrite(3, \"{at:05}\", 5) = 5\nclose(3) = 0\n"
        )
    };
    let many = import(String::from_iter((0..2000).map(round)));
    assert_eq!(many.programs.len(), 1);
    assert_eq!((many.summary.used, many.summary.repeats()), (3, 5997));
}
