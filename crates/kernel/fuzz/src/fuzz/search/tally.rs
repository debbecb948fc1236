//! Counts that only `status` reads: each call's results, its own code and what it leaves open.

use std::collections::BTreeMap;

use engine::location;
use nix::errno::Errno;
use program::{CallTable, Program};
use syzlang::{ResourceId, Target};

use crate::guest::Execution;

/// Kernel text is far smaller than this, and KCOV's sites are at least five bytes apart.
const TEXT_SPAN: u32 = 256 << 20;
const BYTES_PER_SITE: u32 = 4;
const NOBODY: u16 = 0;
const SEVERAL: u16 = u16::MAX;

#[derive(Clone, Default)]
struct Results {
    runs: u64,
    succeeded: u64,
    errors: BTreeMap<i32, u64>,
    own_code: u64,
    left_open: u64,
}

pub struct Tally {
    /// By call.
    calls: Vec<Results>,
    /// By site: the one call that has reached it, counted from 1. Pages that are never written
    /// take no memory, and a look costs far less than in a hash table.
    owners: Vec<u16>,
    fd: Option<ResourceId>,
}

impl Tally {
    pub fn new(target: &Target) -> Self {
        let fd = target.resources.iter().position(|it| it.name == "fd");
        Self {
            calls: vec![Results::default(); target.calls.len()],
            owners: vec![NOBODY; (TEXT_SPAN / BYTES_PER_SITE) as usize],
            fd: fd.map(|index| ResourceId(index as u32)),
        }
    }

    pub fn record(
        &mut self,
        target: &Target,
        table: &CallTable,
        program: &Program,
        execution: &Execution,
    ) {
        let made = program.calls.iter().zip(&execution.calls);
        for (call, result) in made.filter(|(_, result)| result.entered) {
            // With a changed constant, it is not the call that its name says.
            if call.has_pinned() {
                continue;
            }
            let results = &mut self.calls[call.id.0 as usize];
            results.runs += 1;
            results.succeeded += u64::from(result.succeeded());
            if let Some(errno) = result.errno() {
                *results.errors.entry(errno).or_default() += 1;
            }
            let owner = u16::try_from(table.primary(call.id).0 + 1).unwrap_or(SEVERAL);
            for &edge in &result.signal {
                self.reach(location(edge), owner);
            }
        }
        let succeeded = |call: usize| execution.calls.get(call).is_some_and(|it| it.succeeded());
        let left = self.fd.map(|fd| program.left_open(target, fd, succeeded));
        for call in left.into_iter().flatten() {
            self.calls[program.calls[call].id.0 as usize].left_open += 1;
        }
    }

    fn reach(&mut self, location: u32, call: u16) {
        let owner = &mut self.owners[(location % TEXT_SPAN / BYTES_PER_SITE) as usize];
        match *owner {
            SEVERAL => {}
            same if same == call => {}
            NOBODY => {
                *owner = call;
                if call != SEVERAL {
                    self.calls[usize::from(call) - 1].own_code += 1;
                }
            }
            other => {
                *owner = SEVERAL;
                self.calls[usize::from(other) - 1].own_code -= 1;
            }
        }
    }

    pub fn report(&self, target: &Target, out: &mut store::search::Search) {
        let described = target.calls.iter().zip(&self.calls);
        for (def, results) in described.filter(|(_, it)| it.runs > 0) {
            let errors = results.errors.iter();
            let figures = store::search::Call {
                runs: results.runs,
                succeeded: results.succeeded,
                own_code: results.own_code,
                errors: errors.map(|(&errno, &n)| (errno_name(errno), n)).collect(),
            };
            out.calls.insert(def.name.clone(), figures);
            if results.left_open > 0 {
                let group = out.descriptors_left_open.entry(def.group.clone());
                *group.or_default() += results.left_open;
            }
        }
    }
}

fn errno_name(errno: i32) -> String {
    match Errno::from_raw(errno) {
        Errno::UnknownErrno => errno.to_string(),
        known => format!("{known:?}"),
    }
}
