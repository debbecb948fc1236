//! Silences KCOV's sites in a guest's copy of the kernel.
//!
//! A site is a five-byte `call` of a callback, or a `jmp` to it at the end of a function. The sites
//! are found in the guest's memory and not in a file, since the kernel patches its text at boot.

use std::io;
use std::os::unix::fs::FileExt;

use base::{Context, Result};
use kbuild::Kernel;
use kernel_protocol::step::PAGE_SIZE;

use super::Guest;
use super::text::KERNEL_MAP;

const CALLBACK_PREFIX: &str = "__sanitizer_cov_trace_";
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SITE_BYTES: usize = 5;
const NO_OPERATION: [u8; SITE_BYTES] = [0x0f, 0x1f, 0x44, 0x00, 0x00];
const RETURN: [u8; SITE_BYTES] = [0xc3, 0xcc, 0xcc, 0xcc, 0xcc];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// It reports this location.
    Block(u32),
    /// It ends a function, and so reports a location in whichever caller there is.
    LastBlock,
    Comparison,
}

/// The addresses of KCOV's callbacks.
struct Callbacks {
    block: u64,
    comparisons: Vec<u64>,
}

impl Callbacks {
    /// `System.map` is far quicker to read than `vmlinux`, where there is one.
    fn of_kernel(kernel: &Kernel) -> Result<Option<Self>> {
        let map = kernel.symbol_map().map(|path| symbols::read_map(&path));
        Ok(map
            .transpose()?
            .and_then(|it| Self::of_map(&it))
            .or_else(|| {
                let vmlinux = symbols::Elf::read(kernel.vmlinux.as_ref()?).ok()?;
                let functions = vmlinux.binary().ok()?.functions();
                Self::of_symbols(functions.iter().map(|it| (it.range.start, it.symbol)))
            }))
    }

    fn of_map(map: &str) -> Option<Self> {
        let lines = map.lines().filter(|line| line.contains(CALLBACK_PREFIX));
        Self::of_symbols(lines.filter_map(|line| {
            let mut words = line.split_whitespace();
            Some((u64::from_str_radix(words.next()?, 16).ok()?, words.nth(1)?))
        }))
    }

    fn of_symbols<'s>(symbols: impl Iterator<Item = (u64, &'s str)>) -> Option<Self> {
        let (mut block, mut comparisons) = (None, Vec::new());
        for (address, name) in symbols {
            match name.strip_prefix(CALLBACK_PREFIX) {
                Some("pc") => block = Some(address),
                Some(kind) if kind.contains("cmp") || kind == "switch" => comparisons.push(address),
                _ => {}
            }
        }
        Some(Self {
            block: block?,
            comparisons,
        })
    }
}

/// Code that is contiguous in the guest's memory.
struct Stretch {
    address: u64,
    /// The address by which the host knows it.
    lasting: u64,
    /// In the memory file.
    offset: u64,
    length: usize,
}

impl Stretch {
    fn read(&self, guest: &Guest<'_>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        guest.qemu.memory.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }

    /// Each with its index in `bytes`. Other code has a site's five bytes once in 2^40.
    fn sites(&self, bytes: &[u8], callbacks: &Callbacks) -> Vec<(usize, Site)> {
        let site_at = |index: usize| {
            let distance = i32::from_le_bytes(*bytes[index + 1..].first_chunk()?);
            let end = (index + SITE_BYTES) as u64;
            let callee = (self.address.wrapping_add(end)).wrapping_add_signed(distance.into());
            let location = (self.lasting + end) as u32;
            match bytes[index] {
                CALL if callee == callbacks.block => Some(Site::Block(location)),
                JUMP if callee == callbacks.block => Some(Site::LastBlock),
                CALL if callbacks.comparisons.contains(&callee) => Some(Site::Comparison),
                _ => None,
            }
        };
        let candidates = memchr::memchr2_iter(CALL, JUMP, bytes);
        Vec::from_iter(candidates.filter_map(|index| Some((index, site_at(index)?))))
    }
}

/// The sites of a kernel and its modules. They hold for all guests that come from one snapshot.
pub struct Sites(Vec<(Stretch, Vec<(usize, Site)>)>);

impl Sites {
    /// `None` if the kernel has no symbols, or those of another build. `locations` are what
    /// this guest has reported for some call, and tell the two apart.
    pub fn find(kernel: &Kernel, guest: &mut Guest<'_>, locations: &[u32]) -> Result<Option<Self>> {
        let Some(callbacks) = Callbacks::of_kernel(kernel)? else {
            return Ok(None);
        };
        let mut all = Vec::new();
        for stretch in stretches(guest)? {
            let bytes = stretch.read(guest).cannot("read the guest's kernel")?;
            let sites = stretch.sites(&bytes, &callbacks);
            all.push((stretch, sites));
        }
        let in_kernel = &all[0].1;
        let is_site = |&&location: &&u32| {
            let index =
                (location.wrapping_sub(all[0].0.lasting as u32) as usize).wrapping_sub(SITE_BYTES);
            let found = in_kernel.binary_search_by_key(&index, |it| it.0);
            found.is_ok_and(|it| in_kernel[it].1 == Site::Block(location))
        };
        let is_this_build = 2 * locations.iter().filter(is_site).count() > locations.len();
        Ok(is_this_build.then_some(Self(all)))
    }

    /// They stay silent until the guest is restored. It must not have run since its snapshot: an
    /// emulator does not notice that the host writes to code which it has translated.
    pub fn silence(&self, guest: &Guest<'_>, is_silent: impl Fn(Site) -> bool) -> Result<()> {
        for (stretch, sites) in &self.0 {
            let mut bytes = stretch.read(guest).cannot("read the guest's kernel")?;
            for &(index, site) in sites.iter().filter(|it| is_silent(it.1)) {
                bytes[index..][..SITE_BYTES].copy_from_slice(match site {
                    Site::LastBlock => &RETURN,
                    Site::Block(_) | Site::Comparison => &NO_OPERATION,
                });
            }
            (guest.qemu.memory.write_all_at(&bytes, stretch.offset))
                .cannot("change the guest's kernel")?;
        }
        Ok(())
    }
}

/// The kernel's text, and then each page of the modules'. A site across two such pages is missed.
fn stretches(guest: &mut Guest<'_>) -> Result<Vec<Stretch>> {
    let text = guest.mailbox.text.clone();
    let size = (guest
        .qemu
        .memory
        .metadata()
        .cannot("read the guest's kernel"))?
    .len();
    let mut all = vec![Stretch {
        address: text.kernel.start,
        lasting: text.kernel.start,
        offset: text.kernel.start.saturating_sub(KERNEL_MAP),
        length: text.kernel.end.saturating_sub(text.kernel.start).min(size) as usize,
    }];
    for (section, lasting) in &text.sections {
        let mut address = section.start;
        while address < section.end {
            let end = section
                .end
                .min((address | (PAGE_SIZE - 1)).saturating_add(1));
            // A module's code for starting up is no longer mapped.
            let offset = guest.offset_of(address)?;
            all.extend(offset.filter(|&it| it < size).map(|offset| Stretch {
                address,
                lasting: lasting + (address - section.start),
                offset,
                length: (end - address) as usize,
            }));
            address = end;
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_branches_to_the_callbacks_are_sites() {
        let map = "0100 T __sanitizer_cov_trace_pc\r\n0110 T __sanitizer_cov_trace_const_cmp4\n\
                   0120 T __pfx___sanitizer_cov_trace_cmp1\n0130 T other\n";
        let callbacks = Callbacks::of_map(map).unwrap();
        let mut bytes = Vec::new();
        let branches = [
            (CALL, 0x100),
            (CALL, 0x130),
            (CALL, 0x110),
            (CALL, 0x120),
            (JUMP, 0x100),
            (JUMP, 0x130),
        ];
        for (opcode, callee) in branches {
            let end = 0x1000 + (bytes.len() + SITE_BYTES) as i32;
            bytes.push(opcode);
            bytes.extend((callee - end).to_le_bytes());
        }
        bytes.extend([CALL, 0]);
        let stretch = Stretch {
            address: 0x1000,
            lasting: 0x5000,
            offset: 0,
            length: bytes.len(),
        };
        let expected = [
            (0, Site::Block(0x5005)),
            (10, Site::Comparison),
            (20, Site::LastBlock),
        ];
        assert_eq!(stretch.sites(&bytes, &callbacks), expected);
        assert!(Callbacks::of_map("0130 T other\n").is_none());
    }
}
