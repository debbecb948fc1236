//! Finding `cpuid`, `rdrand` and `rdseed` in a program or library.
//!
//! No setting makes these fault on every processor, so the host marks each one in memory. Their
//! bytes also occur inside other instructions and in data. A match therefore counts only within a
//! function that the unwind table lists, and that decodes cleanly from its start to its end.

use std::cell::LazyCell;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use memchr::memmem;
use object::{Object, ObjectSection, SectionKind};
use symbols::Binary;

/// The file offsets of each such instruction's `0f` byte, in order.
pub fn find(file: &[u8]) -> Vec<u64> {
    let Ok(elf) = object::File::parse(file) else {
        return Vec::new();
    };
    let functions =
        LazyCell::new(|| Binary::parse(file).map_or(Vec::new(), |it| it.unwind_ranges()));
    let mut marks = Vec::new();
    for section in elf
        .sections()
        .filter(|section| section.kind() == SectionKind::Text)
    {
        let (Ok(code), Some((offset, _))) = (section.data(), section.file_range()) else {
            continue;
        };
        let random =
            memmem::find_iter(code, b"\x0f\xc7").filter(|at| code.get(at + 2) >= Some(&0xf0));
        let mut matches: Vec<_> = memmem::find_iter(code, b"\x0f\xa2").chain(random).collect();
        if matches.is_empty() {
            continue;
        }
        matches.sort_unstable();
        for function in functions.iter() {
            let [start, end] = [function.start, function.end]
                .map(|at| at.wrapping_sub(section.address()) as usize);
            let first = matches.get(matches.partition_point(|at| *at < start));
            if first.is_some_and(|at| *at < end)
                && let Some(body) = code.get(start..end)
            {
                let found = in_function(body).into_iter();
                marks.extend(found.map(|at| offset + (start + at) as u64));
            }
        }
    }
    marks.sort_unstable();
    marks
}

fn in_function(body: &[u8]) -> Vec<usize> {
    let mut found = Vec::new();
    for instruction in Decoder::new(64, body, DecoderOptions::NONE) {
        let start = instruction.ip() as usize;
        match (
            instruction.mnemonic(),
            &body[start..start + instruction.len()],
        ) {
            (Mnemonic::INVALID, _) => return Vec::new(),
            (Mnemonic::Cpuid, [0x0f, _]) => found.push(start),
            // The runtime reads an operand-size prefix and a REX prefix, and no other.
            (Mnemonic::Rdrand | Mnemonic::Rdseed, [prefixes @ .., 0x0f, _, _])
                if matches!(prefixes, [] | [0x66] | [0x40..=0x4f] | [0x66, 0x40..=0x4f]) =>
            {
                found.push(start + prefixes.len());
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn instructions_are_marked_and_operands_that_look_like_them_are_not() {
        // mov eax, 0xa20f; cpuid; rdrand rax; ret
        let body = b"\xb8\x0f\xa2\x00\x00\x0f\xa2\x48\x0f\xc7\xf0\xc3";
        assert_eq!(in_function(body), [5, 8]);
    }

    #[test]
    fn a_function_that_holds_data_is_left_alone() {
        assert_eq!(in_function(b"\x0f\xa2\xc3\x06\x07"), [0usize; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_yield_only_marks_on_an_escape_byte(bytes in vec(prop_oneof![any::<u8>(), Just(0x0f), Just(0xa2), Just(0)], 0..64)) {
            prop_assert!(in_function(&bytes).iter().all(|at| bytes[*at] == 0x0f));
        }
    }
}
