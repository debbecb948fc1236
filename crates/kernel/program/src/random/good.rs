//! Arguments that have served a call well, for use in other programs.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use syzlang::CallId;

use crate::learned::Lessons;
use crate::tree::{Arg, Call};

const KEPT_PER_CALL: usize = 4;
/// In values, a word of a buffer counting as one. With 3,000 calls, all that is kept stays under
/// 4 * 3,000 * 128 * 40 bytes = 60 MB, and is a twentieth of that in practice.
const LARGEST_KEPT: usize = 128;

/// A copy shares what it holds.
#[derive(Clone, Default)]
pub struct GoodArguments {
    /// The latest few for each call.
    kept: FxHashMap<CallId, Arc<VecDeque<Vec<Arg>>>>,
    pub lessons: Lessons,
}

impl GoodArguments {
    pub fn keep(&mut self, call: &Call) {
        if call.has_pinned() || call.args.iter().map(values).sum::<usize>() > LARGEST_KEPT {
            return;
        }
        let kept = Arc::make_mut(self.kept.entry(call.id).or_default());
        kept.truncate(KEPT_PER_CALL - 1);
        kept.push_front(call.args.clone());
    }

    pub(super) fn of(&self, call: CallId) -> Option<&VecDeque<Vec<Arg>>> {
        self.kept.get(&call).map(|kept| &**kept)
    }

    /// The number of calls for which any are kept.
    pub fn calls(&self) -> usize {
        self.kept.len()
    }
}

fn values(arg: &Arg) -> usize {
    1 + match arg {
        Arg::Pointer { to: inner, .. } | Arg::Union { value: inner, .. } => values(inner),
        Arg::Group(members) => members.iter().map(values).sum(),
        Arg::Data(bytes) => bytes.len() / 8,
        _ => 0,
    }
}
