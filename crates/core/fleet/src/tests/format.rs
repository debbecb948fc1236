//! A bundle's bytes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::bundle::{MAX_BYTES, MAX_PROGRAMS};
use crate::ledger::Sent;

const JSON: &str = r#"{"run":"00000000000000aa","programs":["sync()\n"],"findings":[{"title":"a bug","kind":"crash","count":2,"reproduced":{"hits":9,"tries":10},"report":"text","files":{"patch.txt":"p"}}]}"#;
/// [`JSON`], as format 1 stores it for the recording whose fingerprint is all ones.
const ENCRYPTED: &[u8] = include_bytes!("bundle-1.bin");

fn recording(byte: u8) -> Space {
    Space::of_recording(&[byte; 32])
}

fn refusal(space: &Space, bytes: &[u8]) -> String {
    space.decode(bytes).unwrap_err().to_string()
}

#[test]
fn format_1_is_read() {
    let bundle = recording(1).decode(ENCRYPTED).unwrap();
    assert_eq!(serde_json::to_string(&bundle).unwrap(), JSON);
    assert_eq!(
        recording(1).folder,
        "v1/env-73d4a82e267326127239cce1a8c69cd1"
    );

    let later = JSON.replace(r#""run""#, r#""later":[1],"run""#);
    let body = zstd::bulk::compress(later.as_bytes(), 1).unwrap();
    let plain = [&b"trapline bundle 1\n"[..], &body].concat();
    assert_eq!(Space::kernel().decode(&plain), Ok(bundle));

    let cursor = r#"{"shelf":3,"noticed":["ab"],"owed":[{"shelf":1,"name":"cd"}]}"#;
    let read: Cursor = serde_json::from_str(cursor).unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), cursor);
    let sent = r#"{"next_id":5,"imported":{"7":9},"findings":{"ef":{"count":1,"reproduced":null}},"last":{"shelf":1,"name":"cd"},"runs":["aa"]}"#;
    let read: Sent = serde_json::from_str(sent).unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), sent);
    assert!((6..=10).all(|id| read.is_imported(id) == (7..=9).contains(&id)));
}

#[test]
fn only_a_holder_of_the_recording_can_read_or_write_its_bundles() {
    // Too short and too varied to compress, so only encryption hides it.
    let secret = "hunter2-Zq8";
    let shows = |bytes: &[u8]| {
        bytes
            .windows(secret.len())
            .any(|it| it == secret.as_bytes())
    };
    let [plain, sealed] = [Space::kernel(), recording(1)].map(|it| it.wrap(secret.as_bytes()));
    let (plain, sealed) = (plain.unwrap(), sealed.unwrap());
    assert!(shows(&plain) && !shows(&sealed));
    assert!(refusal(&recording(2), ENCRYPTED).contains("no holder"));
    assert!(refusal(&recording(1), &plain).contains("no holder"));
    assert_ne!(recording(1).folder, recording(2).folder);
}

#[test]
fn bundles_past_the_limits_are_refused() {
    let space = Space::kernel();
    let refusal_of = |json: &str| refusal(&space, &space.wrap(json.as_bytes()).unwrap());
    assert!(refusal_of(&" ".repeat(MAX_BYTES + 1)).contains("more than 16 MiB"));
    assert!(refusal_of(&format!(r#"{{"later":{}"#, "[".repeat(100_000))).contains("JSON"));
    let many = serde_json::json!({ "programs": vec![""; MAX_PROGRAMS + 1] });
    assert!(refusal_of(&many.to_string()).contains("too many"));
    assert!(refusal(&space, b"trapline bundle 2\n").contains("no bundle"));
}

#[test]
fn every_text_counts_towards_a_bundles_size() {
    for short in [r#""a bug""#, r#""crash""#, r#""patch.txt""#, r#""text""#] {
        let json = JSON.replace(short, &format!(r#""{}""#, "a".repeat(9999)));
        assert!(serde_json::from_str::<Bundle>(&json).unwrap().size() > 9999);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_comes_back(text in any::<String>(), is_private in any::<bool>()) {
        let space = if is_private { recording(1) } else { Space::kernel() };
        let bytes = space.encode(&bundle(&text)).unwrap();
        prop_assert_eq!(space.decode(&bytes), Ok(bundle(&text)));
    }

    #[test]
    fn a_changed_or_shortened_bundle_causes_no_panic(at in any::<prop::sample::Index>(), by in 1..=255u8) {
        for (space, is_sealed) in [(Space::kernel(), false), (recording(1), true)] {
            let mut bytes = space.wrap(JSON.as_bytes()).unwrap();
            let at = at.index(bytes.len());
            prop_assert!(space.decode(&bytes[..at]).is_err());
            bytes[at] ^= by;
            prop_assert!(space.decode(&bytes).is_err() || !is_sealed);
        }
    }
}
