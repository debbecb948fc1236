//! Seeded property tests of the parser.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_trace::What;
use trapline_trace::strace::Reader;

use crate::{NAMES, TERMINAL, import};

const SPLINTERS: [&str; 16] = [
    "",
    "\n",
    "\"",
    "[",
    "]",
    "{",
    "}",
    ")",
    "<",
    "\\",
    "é",
    "...",
    "-1",
    "0xffffffffffffffff",
    "=",
    "/*",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_come_back_from_a_string(bytes in vec(any::<u8>(), 1..40), is_hex: bool) {
        let escape = |byte: &u8| match *byte {
            b'"' | b'\\' if !is_hex => format!("\\{}", *byte as char),
            b' '..=b'~' if !is_hex => (*byte as char).into(),
            _ if is_hex => format!("\\x{byte:02x}"),
            _ => format!("\\{byte:03o}"),
        };
        let line = format!("write(3, \"{}\", 40) = 40", String::from_iter(bytes.iter().map(escape)));
        let event = Reader::new(line.as_bytes(), &NAMES, 0).next().unwrap().unwrap();
        let What::Call(call) = event.what else {
            panic!("{line}");
        };
        prop_assert!(call.memory.at(call.args[1]).starts_with(&bytes));
    }

    #[test]
    fn a_damaged_trace_gives_valid_programs_and_counts_that_add_up(
        edits in vec((any::<usize>(), 0..6usize, 0..SPLINTERS.len()), 1..60),
    ) {
        let mut text = TERMINAL.as_bytes().to_vec();
        for (at, length, splinter) in edits {
            let at = at % (text.len() - length);
            text.splice(at..at + length, SPLINTERS[splinter].bytes());
        }
        let summary = import(text).summary;
        let left_out: u64 = summary.left_out.values().flat_map(|it| it.values()).sum();
        prop_assert!(summary.used + left_out <= summary.calls);
    }
}

#[test]
fn endless_nesting_is_refused() {
    let line = format!("ioctl(3, 1, {}) = 0\n", "[{a=f(".repeat(100_000));
    assert_eq!(import(line).summary.used, 0);
}
