//! The built-in descriptions against the test kernel's table of system calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

const TABLE: &str = "arch/x86/entry/syscalls/syscall_64.tbl";

/// The number of each call of the 64-bit entry, by name.
fn kernel_calls() -> BTreeMap<String, u64> {
    let (source, _) = kbuild::Kernel::open(None).unwrap().headers().unwrap();
    let table = fs::read_to_string(source.join(TABLE)).unwrap();
    let rows =
        table.lines().filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [number, "common" | "64", name, ..] => {
                    Some((name.to_owned(), number.parse().ok()?))
                }
                _ => None,
            },
        );
    rows.collect()
}

#[test]
fn every_call_in_the_kernels_table_is_described_under_its_number() {
    let expected = kernel_calls();
    assert!(expected.len() > 370, "{TABLE} has {} calls", expected.len());
    let target = syzlang::descriptions::load(&[]).unwrap();
    let described: BTreeSet<_> = (target.calls.iter().filter(|call| !call.compat))
        .filter_map(|call| Some((call.base_name().to_owned(), call.number?)))
        .collect();
    let expected = BTreeSet::from_iter(expected);
    let missing: Vec<_> = expected.difference(&described).collect();
    let unknown: Vec<_> = described.difference(&expected).collect();
    assert!(missing.is_empty(), "not described: {missing:?}");
    assert!(unknown.is_empty(), "not in {TABLE}: {unknown:?}");
}
