//! Reads the input as a `corpus.db`, and writes what it found to one that must read the same.

#![no_main]

use std::collections::BTreeMap;

use program::corpusdb::{MAX_VALUE_BYTES, Writer, is_database, key_of, read};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let contents = match read(file) {
        Ok(contents) => contents,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    assert!(is_database(file));
    assert!(contents.damage.iter().all(|it| it.offset < file.len()));

    let mut writer = Writer::new(Vec::new()).unwrap();
    let mut written = BTreeMap::new();
    // Setting up a compressor takes longer than the rest of a run.
    for record in contents.records.into_iter().take(4) {
        assert!(record.value.len() <= MAX_VALUE_BYTES);
        writer.add(&record.value).unwrap();
        written.insert(key_of(&record.value), record.value);
    }
    let again = read(&writer.finish().unwrap()).unwrap();
    assert_eq!(again.damage, []);
    let records = again.records.into_iter().map(|it| (it.key, it.value));
    assert_eq!(BTreeMap::from_iter(records), written);
});
