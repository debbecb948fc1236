//! Which derived calls give way to written ones.
//!
//! Names say nothing here, so a call is known by what it addresses. A written call that opens the
//! same file takes over the device, but for the commands that no written call makes.

use std::collections::{BTreeMap, BTreeSet};

use syzlang::{CallDef, CallId, IntValues, Kind, ResourceId, Struct, Target, TypeId};

use super::questions::strings;

/// A range of more values than this is not about any of them.
const MOST_VALUES: u64 = 32;
/// `SOCK_NONBLOCK` and `SOCK_CLOEXEC` lie above it.
const SOCKET_TYPE_MASK: u64 = 0xf;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Path(Vec<u8>),
    Family(Vec<u8>),
    FileSystem(Vec<u8>),
    Socket {
        family: u64,
        kind: u64,
    },
    Protocol {
        family: u64,
        kind: u64,
        protocol: u64,
    },
    Command(u32),
    Request {
        family: Vec<u8>,
        command: u64,
    },
    Option {
        sets: bool,
        level: u64,
        name: u64,
    },
}

#[derive(Default)]
pub struct Precedence<'t> {
    /// Each derived call that gives way, with the group that it gives way to.
    pub displaced: Vec<(CallId, &'t str)>,
    /// For each derived group, a written one that describes its interface.
    pub written: BTreeMap<&'t str, &'t str>,
    /// The group of a written call for each subject.
    described: BTreeMap<Subject, &'t str>,
}

impl<'t> Precedence<'t> {
    /// Only the written calls that `count` displace any.
    pub fn new(target: &'t Target, counts: impl Fn(&CallDef) -> bool) -> Self {
        let calls = || target.call_ids().filter(|&id| !target[id].compat);
        let mut groups = BTreeMap::<&str, Vec<CallId>>::new();
        for id in calls().filter(|&id| target[id].attributes.derived) {
            groups.entry(&target[id].group).or_default().push(id);
        }
        let mut precedence = Self::default();
        if groups.is_empty() {
            return precedence;
        }
        let reader = Reader::new(target);
        let written = target
            .calls
            .iter()
            .filter(|it| !it.compat && !it.attributes.derived && counts(it));
        let with_group = |call: &'t CallDef| {
            reader
                .subjects(call)
                .into_iter()
                .map(|it| (it, &*call.group))
        };
        let described = BTreeMap::from_iter(written.flat_map(with_group));
        for (group, ids) in groups {
            precedence.settle(&reader, &described, group, &ids);
        }
        Self {
            described,
            ..precedence
        }
    }

    /// A written group for a driver with these commands, if the written calls have half of them.
    pub fn writer_of_commands(&self, commands: &[u32]) -> Option<&'t str> {
        let groups = commands
            .iter()
            .filter_map(|&it| self.described.get(&Subject::Command(it)).copied());
        let groups = Vec::from_iter(groups);
        groups
            .first()
            .copied()
            .filter(|_| 2 * groups.len() >= commands.len())
    }

    fn settle(
        &mut self,
        reader: &Reader<'t>,
        described: &BTreeMap<Subject, &'t str>,
        group: &'t str,
        ids: &[CallId],
    ) {
        let target = reader.target;
        let all = Vec::from_iter(ids.iter().map(|&id| (id, reader.subjects(&target[id]))));
        let rival =
            |subjects: &[Subject]| subjects.iter().find_map(|it| described.get(it).copied());
        let is_entry = |it: &Subject| {
            !matches!(
                it,
                Subject::Command(_) | Subject::Request { .. } | Subject::Option { .. }
            )
        };
        // Every family's group has a socket, which says nothing of the family.
        let is_netlink = !group.starts_with("auto_socket_");
        let is_own_entry = |it: &Subject| {
            is_entry(it)
                && !(is_netlink && matches!(it, Subject::Socket { .. } | Subject::Protocol { .. }))
        };
        let entries = || all.iter().filter(|it| it.1.iter().any(is_own_entry));
        let Some(writer) = entries().find_map(|it| rival(&it.1)) else {
            return;
        };
        self.written.insert(group, writer);
        let is_taken_over = entries().all(|it| rival(&it.1).is_some());
        let is_new = |subjects: &[Subject]| match subjects {
            [] => !is_taken_over,
            _ => rival(subjects).is_none(),
        };
        let mut kept = BTreeSet::from_iter(all.iter().filter(|it| is_new(&it.1)).map(|it| it.0));
        let mut pending = Vec::from_iter(kept.iter().copied());
        while let Some(user) = pending.pop() {
            for &wanted in target[user]
                .consumes
                .iter()
                .filter(|&&it| target[it].name.starts_with(group))
            {
                let makes = |id: &CallId| {
                    target[*id]
                        .produces
                        .iter()
                        .any(|&it| target.satisfies(it, wanted))
                };
                let has_other = kept.iter().any(|it| *it != user && makes(it));
                let makers = ids.iter().copied().filter(|it| !has_other && makes(it));
                pending.extend(makers.filter(|&it| kept.insert(it)));
            }
        }
        let displaced = all.iter().filter(|it| !kept.contains(&it.0));
        (self.displaced).extend(displaced.map(|it| (it.0, rival(&it.1).unwrap_or(writer))));
    }
}

struct Reader<'t> {
    target: &'t Target,
    /// The name of the generic netlink family that each resource is the number of.
    families: BTreeMap<ResourceId, Vec<u8>>,
}

impl<'t> Reader<'t> {
    fn new(target: &'t Target) -> Self {
        let lookups = target
            .calls
            .iter()
            .filter(|it| it.base_name() == "syz_genetlink_get_family_id");
        let family = |call: &CallDef| Some((call.returns?, strings(target, call, 0).pop()?));
        let families = lookups
            .filter(|it| !it.args.is_empty())
            .filter_map(family)
            .collect();
        Self { target, families }
    }

    fn subjects(&self, call: &CallDef) -> Vec<Subject> {
        let texts = |at: usize| {
            (at < call.args.len())
                .then(|| strings(self.target, call, at))
                .into_iter()
                .flatten()
        };
        let numbers = |at: usize| {
            call.args
                .get(at)
                .map_or(Vec::new(), |arg| self.values(arg.ty))
        };
        let pairs = |at: usize| {
            let seconds = numbers(at + 1);
            Vec::from_iter(
                numbers(at)
                    .into_iter()
                    .flat_map(|a| seconds.iter().map(move |&b| (a, b))),
            )
        };
        match call.base_name() {
            "open" | "openat" | "openat2" | "syz_open_dev" => {
                let first = |path: Vec<u8>| {
                    Vec::from_iter(path.iter().map(|&it| if it == b'#' { b'0' } else { it }))
                };
                let paths = texts(0).chain(texts(1)).filter(|it| it.starts_with(b"/"));
                paths.map(first).map(Subject::Path).collect()
            }
            "syz_genetlink_get_family_id" => texts(0).map(Subject::Family).collect(),
            "mount" => texts(2).map(Subject::FileSystem).collect(),
            "syz_mount_image" => texts(0).map(Subject::FileSystem).collect(),
            "socket" | "syz_init_net_socket" => {
                let (protocols, mut subjects) = (numbers(2), Vec::new());
                for (family, kind) in pairs(0)
                    .into_iter()
                    .map(|it| (it.0, it.1 & SOCKET_TYPE_MASK))
                {
                    subjects.extend(protocols.iter().map(|&protocol| Subject::Protocol {
                        family,
                        kind,
                        protocol,
                    }));
                    if protocols.is_empty() || !call.attributes.derived {
                        subjects.push(Subject::Socket { family, kind });
                    }
                }
                subjects
            }
            "ioctl" => numbers(1)
                .into_iter()
                .map(|it| Subject::Command(it as u32))
                .collect(),
            name @ ("setsockopt" | "getsockopt") => {
                let sets = name == "setsockopt";
                pairs(1)
                    .into_iter()
                    .map(|(level, name)| Subject::Option { sets, level, name })
                    .collect()
            }
            "sendmsg" => self.requests(call).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    fn values(&self, ty: TypeId) -> Vec<u64> {
        match &self.target[ty].kind {
            Kind::Int {
                values: IntValues::Const(value),
                ..
            } => vec![*value],
            Kind::Int {
                values: IntValues::Flags { values, .. },
                ..
            } => values.clone(),
            &Kind::Int {
                values: IntValues::Range { min, max, .. },
                ..
            } if max.wrapping_sub(min) < MOST_VALUES => (min..=max).collect(),
            _ => Vec::new(),
        }
    }

    /// A message has its family's number in its second field, and its command first in its sixth.
    fn requests(&self, call: &CallDef) -> Option<Vec<Subject>> {
        let (&id, family) = call
            .consumes
            .iter()
            .find_map(|it| self.families.get_key_value(it))?;
        let (mut pending, mut seen) = (vec![call.args.get(1)?.ty], BTreeSet::new());
        let mut commands = Vec::new();
        while let Some(ty) = pending.pop() {
            let kind = &self.target[ty].kind;
            match kind {
                _ if !seen.insert(ty) => {}
                Kind::Struct(Struct { fields, .. })
                    if fields.len() > 5
                        && matches!(self.target[fields[1].ty].kind, Kind::Resource { id: own, .. } if own == id) =>
                {
                    let inner = |&ty: &TypeId| syzlang::children(&self.target[ty].kind).next();
                    let first = std::iter::successors(Some(fields[5].ty), inner)
                        .take(4)
                        .last()?;
                    commands.extend(self.values(first));
                }
                _ => pending.extend(syzlang::children(kind)),
            }
        }
        Some(
            commands
                .into_iter()
                .map(|command| Subject::Request {
                    family: family.clone(),
                    command,
                })
                .collect(),
        )
    }
}
