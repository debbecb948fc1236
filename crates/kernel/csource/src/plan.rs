//! Which process runs which program, and how each is prepared. It follows the agent's worker.

use std::ops::Range;

use kernel_protocol::Effects;
use syzlang::Target;

use crate::needs::{Need, Needs};
use crate::{Options, Part, Sandbox};

/// How many programs an exploring worker lasts.
const WORKER_PROGRAMS: usize = 256;

pub struct Plan {
    pub needs: Needs,
    pub workers: Vec<Worker>,
    /// How many times `main` runs the list of workers.
    pub rounds: u32,
    /// The statements with which `main` prepares the machine.
    pub opening: Vec<String>,
}

pub struct Worker {
    pub programs: Range<usize>,
    /// How many times it runs its programs.
    pub rounds: u32,
    /// The statements with which it prepares itself.
    pub opening: Vec<String>,
}

impl Plan {
    pub fn new(target: &Target, parts: &[Part<'_>], options: &Options) -> Self {
        let exposed = match options.sandbox {
            Sandbox::User => Effects::IPC | Effects::KEYS,
            Sandbox::None | Sandbox::Namespace => Effects::CONTAINED,
        };
        let ends_worker = |part: &Part<'_>| {
            let apart = exposed.within(Effects::MOUNTS | Effects::NETWORK);
            !options.one_worker
                || part.threads() > 0
                || part.all_effects().has(Effects::TASK | apart)
        };
        let mut groups: Vec<Range<usize>> = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let has_room = |group: &Range<usize>| {
                group.len() < WORKER_PROGRAMS && !ends_worker(&parts[index - 1])
            };
            match groups.last_mut() {
                Some(group) if has_room(group) && part.threads() == 0 => group.end += 1,
                _ => groups.push(index..index + 1),
            }
        }
        let wanted = options.rounds.max(1);
        let inner_rounds = match groups.len() == 1 && !parts.iter().any(ends_worker) {
            true => wanted.min((WORKER_PROGRAMS / parts.len()) as u32),
            false => 1,
        };
        let rounds = wanted.div_ceil(inner_rounds);
        let is_single = groups.len() == 1 && rounds == 1;

        let mut needs = Needs::of(target, parts, options);
        let need_keeper = [Need::Threads, Need::Print, Need::Processes];
        let can_be_direct = is_single && !needs.has_any(&need_keeper);
        needs.add(Need::Keeper, !(options.direct && can_be_direct));
        needs.add(Need::NewKeepers, !is_single && !options.one_worker);
        let contained = |programs: &[Part<'_>]| {
            let effects = programs.iter().map(Part::all_effects);
            effects.fold(Effects::NONE, Effects::with).within(exposed)
        };
        // Exploring programs share a spare network, which outlives their workers.
        let shared = match options.one_worker {
            true => Effects::NETWORK,
            false => Effects::NONE,
        };
        let shares_network = contained(parts).has(shared);
        let workers = groups.into_iter().map(|programs| {
            let own = &parts[programs.clone()];
            let mut opening = Vec::new();
            if needs.has(Need::Clock) && !is_single {
                opening.push("reset_clock();".into());
            }
            let effects = contained(own).without(shared);
            opening.extend(containment(effects, &needs, options.sandbox));
            let threads = own[0].threads();
            if threads > 0 {
                opening.push(format!("start_threads({threads});"));
            }
            Worker {
                programs,
                rounds: inner_rounds,
                opening,
            }
        });
        Self {
            workers: workers.collect(),
            rounds,
            opening: main_opening(&needs, shares_network),
            needs,
        }
    }
}

fn wanted<const N: usize>(statements: [(bool, &str); N]) -> Vec<String> {
    let statements = statements.into_iter();
    let wanted = statements.filter(|&(is_wanted, _)| is_wanted);
    wanted.map(|(_, statement)| statement.into()).collect()
}

fn containment(effects: Effects, needs: &Needs, sandbox: Sandbox) -> Vec<String> {
    let has = |effect| effects.has(effect);
    wanted([
        (has(Effects::NETWORK), "enter_new_network();"),
        (has(Effects::MOUNTS), "enter_new_mounts();"),
        (needs.has(Need::Folder), "enter_work_folder();"),
        (has(Effects::IPC), "syscall(__NR_unshare, CLONE_NEWIPC);"),
        (
            has(Effects::HOST_NAME),
            "syscall(__NR_unshare, CLONE_NEWUTS);",
        ),
        (sandbox == Sandbox::User, "become_nobody();"),
        (has(Effects::KEYS), "renew_keyrings();"),
    ])
}

fn main_opening(needs: &Needs, shares_network: bool) -> Vec<String> {
    let for_machine = [
        Need::Debugfs,
        Need::Devpts,
        Need::Mqueue,
        Need::Bpffs,
        Need::KeyQuota,
        Need::Folder,
        Need::Namespaces,
        Need::Network,
    ];
    let (is_direct, main_is_keeper) = (!needs.has(Need::Keeper), !needs.has(Need::NewKeepers));
    wanted([
        (needs.has_any(&for_machine), "set_up_machine();"),
        (
            main_is_keeper && needs.has(Need::Processes),
            "if (!become_keeper())\n\treturn 0;",
        ),
        (
            main_is_keeper && needs.has(Need::Namespaces),
            "enter_namespaces();",
        ),
        (shares_network, "enter_new_network();"),
        (is_direct && needs.has(Need::Mappings), "catch_signals();"),
        (is_direct, "map_data();"),
    ])
}
