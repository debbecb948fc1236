//! What the programs ask of the support code.

use std::collections::BTreeSet;

use kernel_protocol::Effects;
use kernel_protocol::pseudo::{LOOP_CONTROL, TUN_DEVICE};
use kernel_protocol::step::Operand;
use program::Call;
use program::view::Content;
use syzlang::{CallDef, Target};

use crate::steps::Steps;
use crate::{Options, Part, Sandbox, as_pseudo};

/// The support code's `#if` lines use these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A worker makes the calls, and its parent interrupts those that block.
    Keeper,
    /// Each worker has a keeper, and so an address space, of its own.
    NewKeepers,
    /// Calls can name processes.
    Processes,
    /// Some call is not simply passed to the C library's `syscall`.
    Properties,
    /// No call is: all go through our own `syscall` instruction, which leaves `errno` alone.
    OwnEntry,
    Compat,
    Forks,
    Faults,
    Reruns,
    Threads,
    Refusals,
    /// Some call sends a netlink request.
    Netlink,
    /// Some call may take longer than others before it is interrupted.
    Patience,
    Pseudo,
    Tap,
    Images,
    Print,
    Mappings,
    Clock,
    Folder,
    Network,
    Namespaces,
    KeyQuota,
    Debugfs,
    Devpts,
    Mqueue,
    Bpffs,
}

/// Calls that deal with processes, whatever the types of their arguments.
const PROCESS_CALLS: &str = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo ptrace getppid \
    getpid gettid getpgid getpgrp getsid setpgid setsid setpriority ioprio_set syz_pidfd_open";
/// Calls that may reach the loopback interface, or make a socket that does.
const NETWORK_CALLS: &str = "socket bpf io_uring_enter syz_local_pair";
const MOUNTS: [(&str, Need); 5] = [
    ("/sys/kernel/debug", Need::Debugfs),
    ("/dev/pts", Need::Devpts),
    ("/dev/ptmx", Need::Devpts),
    ("/dev/mqueue", Need::Mqueue),
    ("/sys/fs/bpf", Need::Bpffs),
];
const AT_FDCWD: u64 = -100i64 as u64;
const AF_UNIX: u64 = 1;

#[derive(Default)]
pub struct Needs(BTreeSet<Need>);

impl Needs {
    /// The plan adds those that depend on how the programs share workers.
    pub fn of(target: &Target, parts: &[Part<'_>], options: &Options) -> Self {
        let mut needs = Self::default();
        for part in parts {
            let steps = Steps::of(target, part.program);
            for (call, steps) in part.program.calls.iter().zip(steps) {
                needs.note_call(target, call, &steps);
            }
            let requests = part.program.netlink_requests(target);
            needs.add(Need::Netlink, requests.iter().any(Option::is_some));
            let effects = part.all_effects();
            needs.add(Need::Forks, effects.has(Effects::FORKS));
            needs.add(Need::Mappings, effects.has(Effects::MAPPINGS));
            needs.add(Need::Clock, effects.has(Effects::CLOCK));
            needs.add(Need::Folder, effects.has(Effects::FILES | Effects::MOUNTS));
            let is_sandboxed = options.sandbox != Sandbox::None;
            needs.add(Need::KeyQuota, is_sandboxed && effects.has(Effects::KEYS));
        }
        needs.add(Need::Namespaces, options.sandbox == Sandbox::Namespace);
        needs.add(Need::Print, options.print_results);
        needs.add(Need::Debugfs, needs.has(Need::Faults));
        needs.add(Need::Processes, needs.has(Need::Forks));
        needs.add(Need::OwnEntry, needs.has_any(&[Need::Forks, Need::Print]));
        let properties = [
            Need::OwnEntry,
            Need::Compat,
            Need::Faults,
            Need::Reruns,
            Need::Threads,
            Need::Refusals,
            Need::Netlink,
            Need::Patience,
            Need::Pseudo,
        ];
        needs.add(Need::Properties, needs.has_any(&properties));
        needs
    }

    fn note_call(&mut self, target: &Target, call: &Call, steps: &Steps) {
        let def = &target[call.id];
        let is_among = |names: &str| names.split_whitespace().any(|it| it == def.base_name());
        self.add(Need::Compat, def.compat);
        self.add(Need::Faults, call.properties.fail_nth > 0);
        self.add(Need::Reruns, call.properties.rerun > 0);
        self.add(Need::Threads, call.properties.concurrent);
        self.add(Need::Refusals, steps.refusal(def.compat).is_some());
        self.add(Need::Patience, def.attributes.timeout_ms > 0);
        if let Some(pseudo) = as_pseudo(def) {
            // It follows the program's pointers itself, and must live through a bad one.
            self.0.extend([Need::Pseudo, Need::Mappings]);
            self.add(Need::Forks, pseudo.effects.has(Effects::FORKS));
            self.add(Need::Tap, pseudo.path == Some(TUN_DEVICE));
            self.add(Need::Images, pseudo.path == Some(LOOP_CONTROL));
            self.note_path(pseudo.path.unwrap_or_default().as_bytes());
        }
        // It can take away the thread-local storage that holds `errno`.
        self.add(Need::OwnEntry, is_among("arch_prctl"));
        self.add(Need::Folder, is_among("getcwd"));
        let is_process_call = is_among(PROCESS_CALLS) || passes_process(target, def);
        self.add(Need::Processes, is_process_call);
        let is_local = is_among("socket") && call.number_at(0) == Some(AF_UNIX);
        self.add(Need::Network, is_among(NETWORK_CALLS) && !is_local);
        let (mut names_folder, mut is_absolute) = (false, false);
        for value in call.values(target) {
            value.walk(&mut |value| match value.content {
                Content::Bytes(bytes) if crate::structs::is_text(value) => {
                    is_absolute |= bytes.starts_with(b"/");
                    self.note_path(bytes);
                }
                Content::Number { input, .. } => {
                    names_folder |= input == Some(Operand::Const(AT_FDCWD));
                }
                _ => {}
            });
        }
        self.add(Need::Folder, names_folder && !is_absolute);
    }

    fn note_path(&mut self, path: &[u8]) {
        let is_own = path.starts_with(b".") || path.starts_with(b"/proc/self/cwd");
        self.add(Need::Folder, is_own);
        for (start, need) in MOUNTS {
            self.add(need, path.starts_with(start.as_bytes()));
        }
    }

    pub fn add(&mut self, need: Need, wanted: bool) {
        if wanted {
            self.0.insert(need);
        }
    }

    pub fn has(&self, need: Need) -> bool {
        self.0.contains(&need)
    }

    pub fn has_any(&self, needs: &[Need]) -> bool {
        needs.iter().any(|&need| self.has(need))
    }

    pub fn has_named(&self, name: &str) -> bool {
        self.0.iter().any(|need| format!("{need:?}") == name)
    }
}

fn passes_process(target: &Target, def: &CallDef) -> bool {
    let resources = def.consumes.iter().chain(&def.produces);
    let mut lineages = resources.flat_map(|&id| target.lineage(id));
    lineages.any(|id| target[id].name == "pid")
}
