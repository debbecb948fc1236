//! Memory for code of the runtime's making, near enough to a file's code for a jump to reach it.
//!
//! It is there only while the base replay stands at a branch, so no recorded mapping can meet it.

use core::ops::Range;

use env_protocol::cells::{List, Slot};
use env_protocol::place::{PAGE, overlaps};
use env_protocol::probes::Mapping;
use env_protocol::rewriting::{JUMP_BYTES, MAX_BRANCHES, MAX_SHORTCUTS};
use linux_raw_sys::general::*;

use crate::memory;
use crate::state::Global;
use crate::sys::{READ_WRITE, sys};

/// The most that one stub takes.
pub const STUB_BYTES: u64 = 48;
/// Where each kind of stub starts in an area. Its first page is for comparisons.
pub const SHORTCUTS: u64 = PAGE;
pub const DETOURS: u64 = SHORTCUTS + MAX_SHORTCUTS as u64 * STUB_BYTES;
const AREA_BYTES: u64 = DETOURS + MAX_BRANCHES as u64 * STUB_BYTES;
/// Half of a jump's reach, which leaves the other half to the file's size.
const DISTANCE: u64 = 1 << 30;
const MAX_AREAS: usize = 24;

pub const JUMP: u8 = 0xe9;

/// The address of a mapping, and that of its area.
static AREAS: Global<List<[u64; 2], MAX_AREAS>> = Global::zeroed();

fn areas() -> impl Iterator<Item = [u64; 2]> {
    AREAS.items().iter().map(Slot::get)
}

pub fn area_of(mapping: &Mapping) -> Option<u64> {
    areas().find_map(|[owner, area]| (owner == mapping.address).then_some(area))
}

/// Makes the area if there is none yet.
pub fn make_area(mapping: &Mapping) -> Option<u64> {
    area_of(mapping).or_else(|| {
        AREAS.spare().first()?;
        let start = mapping.address & !(PAGE - 1);
        let distances = (0..MAX_AREAS as u64).map(|step| DISTANCE + step * AREA_BYTES);
        let places = distances.map(|it| start.checked_sub(it).unwrap_or(start + it));
        let flags = MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        let protection = READ_WRITE | PROT_EXEC;
        let area = { places }.find(|&at| {
            sys!(__NR_mmap, at, AREA_BYTES, protection, flags, -1i64, 0) == at as i64
        })?;
        AREAS.push([mapping.address, area]).then_some(area)
    })
}

pub fn overlap(range: &Range<u64>) -> bool {
    areas().any(|[_, area]| overlaps(range, &(area..area + AREA_BYTES)))
}

pub fn release() {
    areas().for_each(|[_, area]| _ = sys!(__NR_munmap, area, AREA_BYTES));
    AREAS.set_length(0);
}

/// The bytes of a jump at `from`. `None` if it cannot reach so far.
pub fn jump(from: u64, to: u64) -> Option<[u8; JUMP_BYTES]> {
    let distance = to.wrapping_sub(from + JUMP_BYTES as u64) as i64;
    let [a, b, c, d] = i32::try_from(distance).ok()?.to_le_bytes();
    Some([JUMP, a, b, c, d])
}

/// A stub in the making. Its steps give `None` if it outgrows its room or a distance its field.
pub struct Stub {
    address: u64,
    bytes: [u8; STUB_BYTES as usize],
    length: usize,
}

impl Stub {
    pub fn at(address: u64) -> Self {
        Self {
            address,
            bytes: [0; _],
            length: 0,
        }
    }

    fn end(&self) -> u64 {
        self.address + self.length as u64
    }

    pub fn put(&mut self, code: &[u8]) -> Option<()> {
        let place = self.bytes.get_mut(self.length..self.length + code.len())?;
        place.copy_from_slice(code);
        self.length += code.len();
        Some(())
    }

    /// Instructions that lay at `from`. Unless `relative_at` is zero, they hold a distance there.
    pub fn put_moved(&mut self, code: &[u8], from: u64, relative_at: u8) -> Option<()> {
        let (start, shift) = (self.length, from.wrapping_sub(self.end()) as i64);
        self.put(code)?;
        if relative_at != 0 {
            let rest = self.bytes.get_mut(start + usize::from(relative_at)..)?;
            let field = rest.first_chunk_mut()?;
            let distance = i64::from(i32::from_le_bytes(*field)) + shift;
            *field = i32::try_from(distance).ok()?.to_le_bytes();
        }
        Some(())
    }

    pub fn put_jump(&mut self, to: u64) -> Option<()> {
        self.put(&jump(self.end(), to)?)
    }

    pub fn write(&self) -> Option<()> {
        memory::write(self.address, &self.bytes[..self.length]).then_some(())
    }
}
