//! What each call can leave behind in a guest. It goes by names and types, so that it holds for
//! users' descriptions too.

use glob::Pattern;
use kernel_protocol::Effects;
use syzlang::{BufferKind, CallDef, Kind, ResourceId, Target, Type};

use super::as_pseudo;

/// Changes that hinder no later program, such as a new umask, are left out: a clean run gets a
/// new worker anyway.
///
/// A word without `$` is a system call, with all its variants. One with `$` is a glob.
/// Pseudo-calls have theirs in [`kernel_protocol::pseudo`].
const BY_NAME: &[(Effects, &str)] = &[
    (
        Effects::FORKS.with(Effects::TASK),
        "fork vfork clone clone3",
    ),
    (
        Effects::TASK,
        "setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset \
         prctl arch_prctl seccomp landlock_restrict_self lsm_set_self_attr personality \
         unshare setns chdir fchdir chroot setsid setpgid ptrace execve execveat \
         setrlimit prlimit64 sched_setscheduler sched_setparam sched_setattr sched_setaffinity \
         set_mempolicy rt_sigaction rt_sigprocmask timer_create setitimer alarm \
         rseq set_robust_list set_thread_area io_uring_setup",
    ),
    (
        Effects::KEEPER.with(Effects::TASK),
        "mseal io_setup pkey_alloc membarrier modify_ldt acct setpriority ioprio_set \
         prctl$*SET_MM* prctl$*SET_THP* prctl$*SET_DUMPABLE prctl$*SET_MDWE prctl$*SET_MEMORY* \
         prctl$switch prctl$auto openat$proc_self_setting",
    ),
    // These return the keeper's id, which later calls can then act on.
    (Effects::KEEPER, "getpgid getpgrp getsid"),
    // The kernel may write to a ring's pages after the ring is closed.
    (
        Effects::MAPPINGS,
        "brk mmap munmap mremap shmat mlockall io_setup io_uring_setup userfaultfd",
    ),
    (
        Effects::MOUNTS,
        "mount umount2 pivot_root move_mount open_tree mount_setattr fspick fsmount",
    ),
    (Effects::IPC, "msgget semget shmget mq_open mount$shared"),
    (Effects::GLOBAL, "syz_write_at$serio*"),
    (Effects::CLOCK, "adjtimex clock_adjtime"),
    (Effects::HOST_NAME, "sethostname setdomainname"),
    (Effects::KEYS, "add_key request_key keyctl"),
    (
        Effects::NETWORK,
        "ioctl$*SIOCS* ioctl$*SIOCADD* ioctl$*SIOCDEL* ioctl$*SIOCDIF* ioctl$*SIOCDARP* \
         sendmsg$nl_route* openat$sysctl_net* setsockopt$*FLOWLABEL_MGR \
         sendmsg$genl_set_* sendmsg$genl_delete_* bpf$inject_* bpf$device_attach \
         mount$net_sysfs openat$net_sysfs openat$tun",
    ),
    (
        Effects::NETWORK,
        "sendmsg$nft_* sendmsg$ct_* sendmsg$ipset_* sendmsg$nflog_* sendmsg$tc_* sendmsg$xfrm_* \
         sendmsg$mptcp_pm_* sendmsg$ethtool_set*",
    ),
    // syzkaller names a netlink request after its command, which is in capitals.
    (
        Effects::NETWORK,
        "sendmsg$[A-Z]* sendmsg$auto_* sendmsg$nl_generic sendmsg$nl_netfilter sendmsg$nl_xfrm \
         ioctl$sock_ifreq ioctl$sock_SIOCETHTOOL ioctl$*SIOCBR* setsockopt$*_SO_SET_* \
         setsockopt$MRT* openat$sysctl openat$tcp_congestion openat$tcp_mem openat$ipvs",
    ),
    // Derived calls.
    (
        Effects::NETWORK,
        "setsockopt$auto_socket_inet* send*$auto_socket_key* send*$auto_socket_netlink* \
         ioctl$auto_dev_net_* ioctl$auto_dev_ppp*",
    ),
    (
        Effects::GLOBAL,
        "mkdir$auto_sys_* rmdir$auto_sys_* mount$auto_fs_cgroup* mount$auto_fs_cpuset",
    ),
];

/// The derived calls that write the settings which each network namespace has for itself.
const NETWORK_SETTINGS: [&str; 2] = [
    "syz_write_setting$auto_proc_sys_net",
    "syz_write_setting$auto_proc_net",
];

/// The starts of the names of calls that match a word above, but only read.
const HARMLESS: [&str; 3] = ["sendmsg$nl_route_get", "prctl$query", "prctl$PR_GET_"];

/// By `CallId`. A call and its 32-bit twin have the same effects.
pub fn of_all(target: &Target) -> Vec<Effects> {
    let rules: Vec<_> = (BY_NAME.iter())
        .flat_map(|&(effects, names)| names.split_whitespace().map(move |name| (effects, name)))
        .map(|(effects, name)| {
            (
                effects,
                name,
                Pattern::new(name).ok().filter(|_| name.contains('$')),
            )
        })
        .collect();
    let by_name = |call: &CallDef| {
        if NETWORK_SETTINGS.iter().any(|it| call.name.starts_with(it)) {
            return Effects::NETWORK;
        }
        let own = as_pseudo(call).map_or(Effects::NONE, |it| it.definition().effects);
        let (name, base) = (call.plain_name(), call.base_name());
        if HARMLESS.iter().any(|start| name.starts_with(start)) {
            return Effects::NONE;
        }
        let matching = rules.iter().filter(|(_, word, glob)| match glob {
            Some(glob) => glob.matches(name),
            None => *word == base,
        });
        matching.fold(own, |all, rule| all | rule.0)
    };
    let maps = target.reaching(|ty| matches!(ty.kind, Kind::Vma { .. }));
    let names_file = target.reaching(is_file_name);
    let holds_text =
        target.reaching(|ty| matches!(ty.kind, Kind::Buffer(BufferKind::String { .. })));
    let by_types = |call: &CallDef| {
        let has = |found: &[bool]| call.args.iter().any(|arg| found[arg.ty.0 as usize]);
        let mut effects = Effects::NONE;
        if has(&maps) {
            effects |= Effects::MAPPINGS;
        }
        // The tool that writes descriptions cannot tell a path from other text.
        if has(&names_file) || (call.attributes.automatic && has(&holds_text)) {
            effects |= Effects::FILES;
        }
        if derive::is_derived_call(&call.name) {
            effects |= Effects::UNKNOWN;
            // NetLabel's requests, for one, can make every later `socket` fail.
            let is_global = |&id: &ResourceId| target[id].name.ends_with(derive::GLOBAL_FAMILY);
            if call.consumes.iter().any(is_global) && !call.plain_name().ends_with("_dump") {
                effects |= Effects::GLOBAL;
            }
        }
        effects
    };
    let calls = target.calls.iter();
    calls.map(|call| by_name(call) | by_types(call)).collect()
}

fn is_file_name(ty: &Type) -> bool {
    match &ty.kind {
        Kind::Buffer(BufferKind::Filename { .. }) => true,
        Kind::Buffer(BufferKind::String { values, .. }) => {
            values.iter().any(|value| value.starts_with(b"."))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_twin_leaves_behind_what_its_call_does() {
        let target = syzlang::descriptions::load(&[]).unwrap();
        let effects = of_all(&target);
        let mut contained = 0;
        for (call, &own) in target.calls.iter().zip(&effects) {
            if let Some(twin) = call.twin {
                assert_eq!(own, effects[twin.0 as usize], "{}", call.name);
                contained += usize::from(own.has(Effects::CONTAINED));
            }
        }
        assert!(contained > 100, "{contained}");
    }

    #[test]
    fn derived_calls_that_change_the_whole_guest_say_so() {
        let text = "resource auto_a$global_family[int16]\n\
            sendmsg$auto_a_1(family auto_a$global_family)\n\
            sendmsg$auto_a_1_dump(family auto_a$global_family)\n\
            syz_write_setting$auto_sys_a(setting intptr, after intptr)\n\
            syz_write_setting$auto_proc_sys_net_a(setting intptr, after intptr)\n";
        let derived = vec![syzlang::Source::derived("auto_a", text.into())];
        let (target, _) = syzlang::descriptions::load_with(&[], derived).unwrap();
        let calls = target.calls.iter().zip(of_all(&target));
        let global =
            calls.filter(|it| !it.0.compat && it.0.attributes.derived && it.1.has(Effects::GLOBAL));
        let global = Vec::from_iter(global.map(|it| &*it.0.name));
        assert_eq!(global, ["sendmsg$auto_a_1", "syz_write_setting$auto_sys_a"]);
    }

    #[test]
    fn only_injected_frames_get_a_private_network() {
        let target = syzlang::descriptions::load(&[]).unwrap();
        let effects = of_all(&target);
        let is_private = |name: &str| {
            let index = target.calls.iter().position(|call| call.name == name);
            effects[index.unwrap()].has(Effects::NETWORK)
        };
        assert!(is_private("bpf$inject_router") && is_private("bpf$inject_router@32"));
        assert!(!is_private("bpf$receive_udp6"));
    }
}
