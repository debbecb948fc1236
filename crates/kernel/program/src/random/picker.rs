//! The caller's say in which call comes next.

use syzlang::CallId;

use super::{CallTable, Rng};

/// Calls are drawn from a table, by its weights. A picker can name a call instead, or refuse one.
/// It sees each call under its [`CallTable::primary`] id.
pub trait Picker {
    /// A call to follow `earlier`, or `None` to leave it to the table.
    fn propose(
        &mut self,
        _earlier: &[CallId],
        _table: &CallTable,
        _rng: &mut Rng,
    ) -> Option<CallId> {
        None
    }

    /// Whether to draw again. After a few refusals in a row it is no longer asked.
    fn skips(&mut self, _earlier: &[CallId], _call: CallId, _rng: &mut Rng) -> bool {
        false
    }

    /// The call that was settled on. Producers that it pulls in are not chosen.
    fn chose(&mut self, _call: CallId) {}
}

/// Leaves every choice to the table.
impl Picker for () {}
