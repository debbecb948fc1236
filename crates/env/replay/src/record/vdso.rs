//! A vDSO whose functions make real calls.
//!
//! The kernel's own answers from a page that changes unseen. A program can find it although it is
//! hidden: through `/proc/self/auxv`, `PR_GET_AUXV` or its list of mappings.

use std::io;
use std::mem::offset_of;

use object::elf::Sym64;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

type Symbol = Sym64<LittleEndian>;

const STUB_BYTES: usize = 8;

/// Writes a stub for each function over the start of the code, and points its symbol there. A
/// function itself may be too short to hold one.
pub fn with_real_calls(original: Vec<u8>) -> io::Result<Vec<u8>> {
    rewrite(&original).ok_or_else(|| io::Error::other("its vDSO has an unknown layout"))
}

fn rewrite(original: &[u8]) -> Option<Vec<u8>> {
    let elf = ElfFile64::<LittleEndian>::parse(original).ok()?;
    let (table, _) = elf.section_by_name(".dynsym")?.file_range()?;
    let code = elf.section_by_name(".text")?;
    let (code_offset, _) = code.file_range()?;
    let mut image = original.to_vec();
    let mut put = |offset: usize, bytes: [u8; 8]| {
        *image.get_mut(offset..)?.first_chunk_mut()? = bytes;
        Some(())
    };
    let functions = (elf.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
    for (function, place) in functions.zip((0..).step_by(STUB_BYTES)) {
        put(code_offset as usize + place, stub(function.name().ok()?))?;
        let entry = table as usize + function.index().0 * size_of::<Symbol>();
        let (address, size) = (code.address() + place as u64, STUB_BYTES as u64);
        put(entry + offset_of!(Symbol, st_value), address.to_le_bytes())?;
        put(entry + offset_of!(Symbol, st_size), size.to_le_bytes())?;
    }
    Some(image)
}

fn stub(name: &str) -> [u8; STUB_BYTES] {
    let number = match name.trim_start_matches("__vdso_") {
        "clock_gettime" => libc::SYS_clock_gettime,
        "clock_getres" => libc::SYS_clock_getres,
        "gettimeofday" => libc::SYS_gettimeofday,
        "time" => libc::SYS_time,
        "getcpu" => libc::SYS_getcpu,
        // The rest differ from their calls. Users of `getrandom` ask first whether it works.
        _ => {
            let [a, b, c, d] = (-libc::ENOSYS).to_le_bytes();
            // mov rax, -ENOSYS; ret
            return [0x48, 0xc7, 0xc0, a, b, c, d, 0xc3];
        }
    };
    let [a, b, c, d] = (number as u32).to_le_bytes();
    // mov eax, number; syscall; ret
    [0xb8, a, b, c, d, 0x0f, 0x05, 0xc3]
}
