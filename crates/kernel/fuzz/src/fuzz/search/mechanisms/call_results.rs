//! Counts that only `status` reads: each call's results, its own code and what it leaves open.

use std::collections::BTreeMap;

use engine::location;
use syzlang::ResourceId;

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |state| Box::new(Tally::new(state.target)),
    has_switch: false,
    ..Definition::named("call-results")
};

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

struct Tally {
    /// By call.
    calls: Vec<Results>,
    /// By site: the one call that has reached it, counted from 1. Pages that are never written
    /// take no memory, and a look costs far less than in a hash table.
    owners: Vec<u16>,
    fd: Option<ResourceId>,
}

impl Tally {
    fn new(target: &Target) -> Self {
        let fd = target.resources.iter().position(|it| it.name == "fd");
        Self {
            calls: vec![Results::default(); target.calls.len()],
            owners: vec![NOBODY; (TEXT_SPAN / BYTES_PER_SITE) as usize],
            fd: fd.map(|index| ResourceId(index as u32)),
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
}

impl Mechanism for Tally {
    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        // With a changed constant, it is not the call that its name says.
        for (_, it) in run.traced().filter(|(_, it)| !it.call.has_pinned()) {
            let results = &mut self.calls[it.call.id.0 as usize];
            results.runs += 1;
            results.succeeded += u64::from(it.result.succeeded());
            if let Some(errno) = it.result.errno() {
                *results.errors.entry(errno).or_default() += 1;
            }
            let owner = u16::try_from(it.id.0 + 1).unwrap_or(SEVERAL);
            for &edge in &it.result.signal {
                self.reach(location(edge), owner);
            }
        }
        if let Some(fd) = self.fd.filter(|_| !run.compares()) {
            let succeeded = |call: usize| run.calls[call].result.succeeded();
            for call in run.proposal.program.left_open(state.target, fd, succeeded) {
                self.calls[run.calls[call].call.id.0 as usize].left_open += 1;
            }
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let mut left_open = BTreeMap::<&str, u64>::new();
        let described = state.target.calls.iter().zip(&self.calls);
        for (def, results) in described.filter(|(_, it)| it.runs > 0) {
            let errors = results.errors.iter();
            let figures = store::search::Call {
                runs: results.runs,
                succeeded: results.succeeded,
                own_code: results.own_code,
                errors: errors
                    .map(|(&errno, &n)| (base::errno::name(errno), n))
                    .collect(),
            };
            out.calls.insert(def.name.clone(), figures);
            if results.left_open > 0 {
                *left_open.entry(&def.group).or_default() += results.left_open;
            }
        }
        out.set("descriptors_left_open", left_open);
    }
}
