//! How large a program may be.

use kernel_protocol::step::{DATA_SIZE, MAX_CALLS, MAX_PROGRAM_BYTES, MAX_SLOTS};
use syzlang::Target;

use crate::tree::{Arg, Handle, Program};

/// How deep arguments nest. It bounds every recursion over them.
pub(crate) const MAX_DEPTH: usize = 64;
/// How many values a program holds, counting every field and element.
pub(crate) const MAX_VALUES: u64 = 1 << 16;
const STEP_BYTES: u64 = 40;
const CALL_BYTES: u64 = 250;

/// Counts values and bytes as they are made, so that a description with a vast array in it cannot
/// exhaust memory before the result is measured.
#[derive(Default)]
pub(crate) struct Budget {
    spent: u64,
}

impl Budget {
    /// No program within the limits costs more.
    const TOTAL: u64 = MAX_VALUES + MAX_PROGRAM_BYTES as u64;

    pub fn spend(&mut self, amount: u64) -> Option<()> {
        self.spent = self
            .spent
            .checked_add(amount)
            .filter(|&sum| sum <= Self::TOTAL)?;
        Some(())
    }

    pub fn spent(&self) -> u64 {
        self.spent
    }
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Excess {
    #[error("the program has more than {MAX_CALLS} calls")]
    Calls,
    #[error("the program uses more than {MAX_SLOTS} results")]
    Results,
    #[error("the program takes more than {} MiB once encoded", MAX_PROGRAM_BYTES >> 20)]
    Bytes,
    #[error("the program holds more than {MAX_VALUES} values")]
    Values,
    #[error("values nest more than {MAX_DEPTH} deep")]
    Depth,
    #[error("a value does not fit in the {} MiB data area", DATA_SIZE >> 20)]
    DataArea,
}

impl Program {
    /// The first call with which the program passes a limit.
    pub(crate) fn first_excess(&self, target: &Target) -> Option<(usize, Excess)> {
        let (mut bytes, mut values, mut results) = (0u64, 0, 0);
        let (mut depth, mut end) = (0, 0);
        for (index, call) in self.calls.iter().enumerate() {
            bytes += CALL_BYTES;
            results += usize::from(call.result.is_some());
            call.walk(target, |site, arg| {
                values += 1;
                depth = depth.max(site.depth);
                match arg {
                    Arg::Pointer {
                        offset,
                        to,
                        squashed,
                    } => {
                        let site = site.pointee(*squashed);
                        let size = site.size_of(to).min(DATA_SIZE + 1);
                        end = end.max(u64::from(*offset) + size);
                        bytes += STEP_BYTES + if site.has_input(to) { size } else { 0 };
                    }
                    Arg::Area(area) => end = end.max(u64::from(area.offset) + u64::from(area.size)),
                    Arg::Resource { value, defines } if site.depth > 0 => {
                        let written = matches!(value, Handle::Result { .. });
                        bytes += STEP_BYTES * (u64::from(written) + u64::from(defines.is_some()));
                        results += usize::from(defines.is_some());
                    }
                    _ => {}
                }
            });
            let checks = [
                (index >= MAX_CALLS, Excess::Calls),
                (results > MAX_SLOTS, Excess::Results),
                (end > DATA_SIZE, Excess::DataArea),
                (bytes > MAX_PROGRAM_BYTES as u64, Excess::Bytes),
                (values > MAX_VALUES, Excess::Values),
                (depth > MAX_DEPTH, Excess::Depth),
            ];
            if let Some((_, excess)) = checks.into_iter().find(|(passed, _)| *passed) {
                return Some((index, excess));
            }
        }
        None
    }

    /// Numbers and lays out a new program, and cuts it down to the limits. The first call always
    /// stays, if need be with null pointers.
    pub(crate) fn finish(&mut self, target: &Target) {
        self.renumber();
        self.lay_out(target);
        let Some((index, _)) = self.first_excess(target) else {
            return;
        };
        self.calls.truncate(index.max(1));
        if index == 0 {
            self.calls[0].walk_mut(target, |_, arg| {
                if let Arg::Pointer { .. } = arg {
                    *arg = Arg::NULL;
                }
            });
            self.calls[0].update_lengths(target);
        }
        self.renumber();
    }
}
