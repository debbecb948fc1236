//! A compiler's instrumentation and the allocator's entry points, which are taken over for as long
//! as a mutant runs. The base replay never sees that, so it stays faithful whatever they do.

use env_protocol::cells::List;
use env_protocol::place::{HUB, PAGE};
use env_protocol::plain;
use env_protocol::probes::{COUNTER_BYTES, COUNTERS, Entry, Site, Use, Watch, bucket, mix};
use linux_raw_sys::general::{__NR_mprotect, PROT_EXEC, PROT_READ};

use super::code::{self, CodeWriter};
use super::{board, log, watch};
use crate::context::Context;
use crate::memory;
use crate::state::Global;
use crate::sys::{self, READ_WRITE, sys};

/// Where [`COUNT_EDGE`] lies: low enough for a short jump, and outside the runtime's image, since
/// it runs as part of the program.
const STUB: u64 = HUB - PAGE;
/// Counts the edge between the caller and the one before, whose number lies after the counters.
const COUNT_EDGE: [&[u8]; 11] = [
    &[0x69, 0x04, 0x24, 0xb1, 0x79, 0x37, 0x9e], // imul eax, [rsp], 0x9e3779b1
    &[0xc1, 0xe8, 0x10],                         // shr eax, 16
    &[0x48, 0xb9],                               // mov rcx,
    &COUNTERS.to_le_bytes(),                     //   COUNTERS
    &[0x0f, 0xb7, 0x91, 0, 0, 1, 0],             // movzx edx, word [rcx + 0x10000]
    &[0x31, 0xc2],                               // xor edx, eax
    &[0xd1, 0xe8],                               // shr eax, 1
    &[0x66, 0x89, 0x81, 0, 0, 1, 0],             // mov [rcx + 0x10000], ax
    &[0x80, 0x04, 0x11, 0x01],                   // add byte [rcx + rdx], 1
    &[0x80, 0x14, 0x11, 0x00],                   // adc byte [rcx + rdx], 0
    &[0xc3],                                     // ret
];
/// It traps as well as an `int3`, and a debugger lets it pass. No function of the allocator's takes
/// an argument in the registers that it overwrites.
const SYSCALL: u64 = 0x050f;
/// `inc byte [rdi]; ret`
const COUNT_IN_GUARD: u64 = 0xc3_07fe;
/// `mov eax, STUB; jmp rax`
const JUMP_TO_STUB: u64 = 0xb8 | STUB << 8 | 0xe0ff << 40;

/// AFL's assembler adds a site for each source file.
const MAX_APPLIED: usize = 2048;

plain! {
    /// A site that the mutant has, and the bytes that were there.
    Applied {
        number: u32,
        original: [u8; 8],
    }
}

static APPLIED: Global<List<Applied, MAX_APPLIED>> = Global::zeroed();

pub fn start() {
    sys::map_zeros(COUNTERS, COUNTER_BYTES + PAGE, READ_WRITE);
    sys::map_zeros(STUB, PAGE, READ_WRITE);
    for (byte, address) in COUNT_EDGE.into_iter().flatten().zip(STUB..) {
        memory::write(address, byte);
    }
    sys!(__NR_mprotect, STUB, PAGE, PROT_READ | PROT_EXEC);
}

fn numbered(number: u32) -> Option<(Use, Site)> {
    let site = board().sites.items().get(number as usize)?.get();
    Some((Use::from_number(site.purpose as u32)?, site))
}

fn applied() -> impl Iterator<Item = (Use, Site, [u8; 8])> {
    APPLIED.items().iter().filter_map(|slot| {
        let Applied { number, original } = slot.get();
        numbered(number).map(|(purpose, site)| (purpose, site, original))
    })
}

fn is_allocator(purpose: Use) -> bool {
    purpose as u32 >= Use::Malloc as u32
}

fn replace(writer: &mut CodeWriter, purpose: Use, address: u64, bytes: [u8; 8]) {
    if purpose == Use::CounterPointer {
        memory::write(address, &bytes);
        return;
    }
    for (byte, address) in bytes[..purpose.replaced()].iter().zip(address..) {
        writer.write(address, *byte);
    }
}

/// The address and the number of a site's counters.
fn counters(purpose: Use, site: &Site) -> Option<(u64, u64)> {
    match purpose {
        Use::Counters => Some((site.address, site.length.into())),
        Use::AflCounters => {
            let length = match memory::read::<u32>(site.extra)? {
                0 => COUNTER_BYTES,
                last => u64::from(last) + 1,
            };
            Some((memory::read(site.address)?, length.min(site.length.into())))
        }
        _ => None,
    }
}

/// Returns whether the allocator is among them.
pub fn apply() -> bool {
    let (mut writer, mut allocator) = (CodeWriter::default(), false);
    for number in code::mapped().flat_map(|mapping| mapping.sites[0]..mapping.sites[1]) {
        let Some((purpose, site)) = numbered(number) else {
            continue;
        };
        let mut original = [0; 8];
        if !memory::read_into(site.address, &mut original[..purpose.replaced()])
            || !APPLIED.push(Applied { number, original })
        {
            continue;
        }
        let new = match purpose {
            Use::CounterPointer => COUNTERS,
            Use::GuardCallback => COUNT_IN_GUARD,
            Use::PcCallback => JUMP_TO_STUB,
            _ => SYSCALL,
        };
        replace(&mut writer, purpose, site.address, new.to_le_bytes());
        allocator |= is_allocator(purpose);
        if let Some((address, length)) = counters(purpose, &site) {
            memory::clear(address, length);
        }
    }
    memory::write(COUNTERS + COUNTER_BYTES, &0u64);
    allocator
}

pub fn undo() {
    let mut writer = CodeWriter::default();
    for (purpose, site, original) in applied() {
        replace(&mut writer, purpose, site.address, original);
    }
    APPLIED.set_length(0);
}

/// The allocator's function that this call stands for.
pub fn hooked(context: &Context) -> Option<Use> {
    let address = context
        .registers
        .rip
        .wrapping_sub(Use::Malloc.replaced() as u64);
    let found =
        applied().find(|(purpose, site, _)| site.address == address && is_allocator(*purpose));
    found.map(|(purpose, ..)| purpose)
}

/// Passes on the number and the count of each edge that the mutant has taken.
fn each_edge(mut visit: impl FnMut(u64, u8)) {
    for (purpose, site, _) in applied() {
        let Some((address, length)) = counters(purpose, &site) else {
            continue;
        };
        memory::read_range(address, length, |done, part| {
            let first = u64::from(site.first_edge) + done;
            let mut scan = |counts: &[u8], offset: usize| {
                let numbered = counts.iter().zip(first + offset as u64..);
                numbered
                    .filter(|(count, _)| **count != 0)
                    .for_each(|(count, edge)| visit(edge, *count));
            };
            let (groups, rest) = part.as_chunks::<16>();
            for (index, group) in groups.iter().enumerate() {
                if u128::from_ne_bytes(*group) != 0 {
                    scan(group, index * 16);
                }
            }
            scan(rest, part.len() - rest.len());
        });
    }
}

pub fn hash() -> u64 {
    let mut hash = 0;
    each_edge(|edge, count| hash = mix(hash, edge << 8 | u64::from(count)));
    hash
}

pub fn report() {
    each_edge(report_edge);
}

/// Logs a count that is not zero, if its bucket is wanted.
pub fn report_edge(edge: u64, count: u8) {
    let Some(seen) = board().edges.get(edge as usize) else {
        return;
    };
    let (watch, bit) = (watch(), 1 << (bucket(count) - 1));
    let wanted = watch == Watch::All || (watch != Watch::Trace && seen.get() & bit == 0);
    if wanted
        && log::coverage(Entry::Edge, u64::from(bucket(count)) << 32 | edge)
        && watch == Watch::New
    {
        seen.set(seen.get() | bit);
    }
}
