use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use trapline_program::corpusdb::{Error, MAX_VALUE_BYTES, Writer, key_of, read};

const HEADER: &[u8] = b"\xdb\xad\x0b\0\x02\0\0\0\x05\0\0\0\0\0\0\0";

fn deflated(value: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(value).unwrap();
    encoder.finish().unwrap()
}

/// Spelled out, so that the reader is not checked against the writer alone. `None` deletes.
fn record(key: &str, packed: Option<&[u8]>) -> Vec<u8> {
    let mut bytes = b"\xad\x1b\xee\x0f".to_vec();
    bytes.extend((key.len() as u32).to_le_bytes());
    bytes.extend(key.bytes());
    bytes.extend(packed.map_or(u64::MAX, |_| 0).to_le_bytes());
    if let Some(packed) = packed {
        bytes.extend((packed.len() as u32).to_le_bytes());
        bytes.extend(packed);
    }
    bytes
}

fn written(values: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    values.iter().for_each(|value| writer.add(value).unwrap());
    writer.finish().unwrap()
}

fn values(file: &[u8]) -> Vec<Vec<u8>> {
    let records = read(file).unwrap().records;
    records.into_iter().map(|record| record.value).collect()
}

fn distinct_values() -> impl Strategy<Value = Vec<Vec<u8>>> {
    prop::collection::btree_set(any::<Vec<u8>>(), 1..8).prop_map(Vec::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_reads_back(given in distinct_values()) {
        let file = written(&given);
        prop_assert_eq!(read(&file).unwrap().damage, []);
        prop_assert_eq!(values(&file), given);
    }

    #[test]
    fn the_last_word_on_a_key_counts(
        log in prop::collection::vec(("[a-d]", any::<Option<Vec<u8>>>()), 0..12),
    ) {
        let (mut file, mut expected) = (HEADER.to_vec(), BTreeMap::new());
        for (key, value) in log {
            file.extend(record(&key, value.as_deref().map(deflated).as_deref()));
            match value {
                Some(value) => expected.insert(key, value),
                None => expected.remove(&key),
            };
        }
        let records = read(&file).unwrap().records.into_iter();
        prop_assert_eq!(BTreeMap::from_iter(records.map(|it| (it.key, it.value))), expected);
    }

    #[test]
    fn a_cut_file_keeps_its_whole_records(given in distinct_values(), cut: Index) {
        let file = written(&given);
        let length = HEADER.len() + cut.index(file.len() - HEADER.len());
        let whole = (0..given.len()).rfind(|&count| written(&given[..count]).len() <= length);
        let whole = &given[..whole.unwrap()];
        prop_assert_eq!(values(&file[..length]), whole);
        let damage = read(&file[..length]).unwrap().damage;
        prop_assert_eq!(damage.len(), usize::from(written(whole).len() < length));
    }

    /// Nothing in the format checks a record's bytes, so the one that is hit may also just change.
    #[test]
    fn a_changed_byte_loses_no_other_record_unreported(
        given in distinct_values(),
        place: Index,
        change in 1..=255u8,
    ) {
        let mut file = written(&given);
        let place = HEADER.len() + place.index(file.len() - HEADER.len());
        file[place] ^= change;
        let kept = values(&file);
        let lost = given.iter().filter(|value| !kept.contains(value)).count();
        prop_assert!(lost <= 1 || !read(&file).unwrap().damage.is_empty());
    }

    #[test]
    fn garbage_between_records_costs_none(given in distinct_values(), garbage in "[a-z]{1,40}") {
        let mut file = HEADER.to_vec();
        for value in &given {
            file.extend(garbage.bytes());
            file.extend(record(&key_of(value), Some(&deflated(value))));
        }
        prop_assert_eq!(read(&file).unwrap().damage.len(), given.len());
        prop_assert_eq!(values(&file), given);
    }
}

#[test]
fn the_writer_lays_a_file_out_as_syzkaller_does() {
    let key = "a9993e364706816aba3e25717850c26c9cd0d89d";
    let expected = [HEADER, &record(key, Some(&deflated(b"abc")))].concat();
    assert_eq!(written(&[b"abc".to_vec()]), expected);
}

#[test]
fn a_length_that_is_too_large_costs_only_its_own_record() {
    let given = [b"one", b"two", b"six"].map(|value| value.to_vec());
    let mut file = written(&given);
    file[HEADER.len() + 4 + 4 + 40 + 8] += 70;
    assert_eq!(values(&file), given[1..]);
    assert_eq!(read(&file).unwrap().damage.len(), 1);
}

#[test]
fn both_formats_are_read_and_no_other() {
    let first = [&b"\xdb\xad\x0b\0\x01\0\0\0"[..], &record("k", Some(b""))].concat();
    assert_eq!(values(&first), [b""]);
    assert_eq!(read(b"\xdb\xad\x0b\0\x03\0\0\0"), Err(Error::Format(3)));
    assert_eq!(read(&HEADER[..12]), Err(Error::Header));
    assert_eq!(read(b"sync()\n"), Err(Error::Magic));
}

#[test]
fn explosive_compression_is_refused() {
    let (bomb, sound) = (deflated(&vec![0; MAX_VALUE_BYTES + 1]), deflated(b"sound"));
    let mut file = [
        HEADER,
        &record("bomb", Some(&bomb)),
        &record("k", Some(&sound)),
    ]
    .concat();
    let damage = read(&file).unwrap().damage;
    assert_eq!(damage[0].reason, "the record inflates to more than 8 MiB");
    assert_eq!(values(&file), [b"sound"]);

    for key in 0..20 {
        file.extend(record(&key.to_string(), Some(&bomb)));
    }
    assert!(matches!(read(&file), Err(Error::Inflation(_))));
}
