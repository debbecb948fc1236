//! Giving a mutant other arguments and environment variables.

use env_protocol::control_block::{FIRST_FILE, FIRST_STRING};
use env_protocol::probes::STRINGS;

use super::control_block;
use crate::state::launch;
use crate::sys::{self, READ_WRITE};
use crate::{emulate, memory};

pub fn prepare() {
    sys::map_zeros(STRINGS.start, STRINGS.end - STRINGS.start, READ_WRITE);
}

/// Aims the pointers on the first stack at the patch's strings, which end in their zeros.
pub fn apply() {
    let mut place = STRINGS.start;
    for change in control_block::patch() {
        if (FIRST_STRING..FIRST_FILE).contains(&change.item)
            && memory::write(place, control_block::data(change.start, change.value))
        {
            let pointer = launch().stack + 8 * u64::from(change.item - FIRST_STRING);
            memory::write(pointer, &place);
            place += u64::from(change.value);
            emulate::apply_edit();
        }
    }
}
