//! Where a guest's code lies, and the addresses by which the host knows it in every boot.

use std::ops::Range;

use super::modules::{Modules, ROOM};

/// What the kernel's addresses have above their low 32 bits.
pub const LOCATION_BASE: u64 = 0xffff_ffff_0000_0000;

/// The kernel's text lies this far above its physical address.
pub const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;

#[derive(Clone)]
pub struct Text {
    pub kernel: Range<u64>,
    /// Each section of a module in this boot, and its lasting address.
    pub sections: Vec<(Range<u64>, u64)>,
}

impl Text {
    pub fn new(kernel: Range<u64>) -> Self {
        Self {
            // No location may be zero.
            kernel: kernel.start.max(LOCATION_BASE + 1)..kernel.end,
            sections: Vec::new(),
        }
    }

    /// `starts` come from the guest: one for each section of code, in order.
    pub fn add_modules(&mut self, modules: &Modules, starts: &[u64]) {
        let all = (modules.iter()).flat_map(|it| it.code.iter().map(|section| (it.base, section)));
        for ((base, section), &start) in all.zip(starts) {
            let now = start..start.saturating_add(section.size);
            self.sections.push((now, base + section.offset));
        }
    }

    /// `None` for an address in no code that the host knows.
    #[inline]
    pub fn place(&self, pc: u64) -> Option<u64> {
        if self.kernel.contains(&pc) {
            return Some(pc);
        }
        let (now, lasting) = self.sections.iter().find(|it| it.0.contains(&pc))?;
        Some(lasting + (pc - now.start))
    }

    /// A module's data is loaded close to its code.
    pub fn is_near_module(&self, value: u64) -> bool {
        (self.sections.iter()).any(|(now, _)| value.abs_diff(now.start) < ROOM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_has_the_same_addresses_wherever_it_is_loaded() {
        let [kernel, lasting] = [0x8100_0000, 0xa000_0000].map(|it| LOCATION_BASE + it);
        for start in [lasting + 0x1000, lasting + 0x2000_0000] {
            let mut text = Text::new(kernel..kernel + 9);
            text.sections.push((start..start + 9, lasting));
            let places = [kernel, start + 5, start + 9, lasting].map(|pc| text.place(pc));
            assert_eq!(places, [Some(kernel), Some(lasting + 5), None, None]);
        }
    }
}
