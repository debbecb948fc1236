use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

const PAGE: usize = 4096;

fn edit(dir: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(dir.join("campaign.db")).unwrap();
    change(&mut bytes);
    fs::write(dir.join("campaign.db"), bytes).unwrap();
}

fn wipe_root_of_programs(dir: &Path) {
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'programs'";
    let root: usize = sql(dir).query_row(root, [], |row| row.get(0)).unwrap();
    edit(dir, |bytes| bytes[(root - 1) * PAGE..][..PAGE].fill(0xaa));
}

#[test]
fn a_damaged_program_is_set_aside_with_its_bytes_and_its_id_is_never_reused() {
    for (change, reason) in [
        ("text = text || 'remains'", "checksum"),
        ("text = 'remains', picks = 'many'", "type"),
        ("text = 'remains' || CAST(x'ff' AS TEXT)", "UTF-8"),
        ("text = 'remains', checksum = NULL", "checksum"),
    ] {
        let dir = filled(3);
        let tamper = format!(
            "UPDATE programs SET {change} WHERE id = 2; DELETE FROM claims
            WHERE program = 2; DELETE FROM meta WHERE name = 'next_id'"
        );
        sql(dir.path()).execute_batch(&tamper).unwrap();
        assert_eq!(read(dir.path()), entries(0..2));

        let mut campaign = open(dir.path());
        assert_eq!(load(&mut campaign), entries(0..2));
        let damage = campaign.take_damage();
        assert_eq!((damage.len(), &*damage[0].what), (1, "program 2"));
        assert!(damage[0].reason.contains(reason), "{damage:?}");
        drop(campaign);

        assert_eq!(open(dir.path()).next_id(), 3);
        let kept = "SELECT count(*) FROM set_aside WHERE instr(bytes, CAST('remains' AS BLOB))";
        assert_eq!(sql(dir.path()).query_row(kept, [], |row| row.get(0)), Ok(1));
        assert_eq!(Campaign::check(dir.path()).unwrap().damage, []);
    }
}

#[test]
fn damaged_claims_cost_a_retriage_and_damaged_state_is_absent() {
    let dir = filled(2);
    let states = vec![(Scope::Build, "seen".into(), vec![1, 2])];
    open(dir.path())
        .save(&Batch {
            states,
            ..Batch::default()
        })
        .unwrap();
    let tamper =
        "UPDATE claims SET claims = x'00' WHERE program = 1; UPDATE states SET bytes = x'01'";
    sql(dir.path()).execute_batch(tamper).unwrap();

    let mut campaign = open(dir.path());
    let unknown = Entry {
        standing: None,
        earlier_claims: Vec::new(),
        ..entry(1)
    };
    assert_eq!(load(&mut campaign), [entry(0), unknown]);
    assert_eq!(campaign.state(Scope::Build, "seen").unwrap(), None);
    assert_eq!(campaign.take_damage().len(), 2);
    assert_eq!(
        Reader::open(dir.path())
            .unwrap()
            .status()
            .unwrap()
            .set_aside,
        2
    );
}

#[test]
fn a_new_build_does_not_inherit_the_claims_of_a_damaged_one() {
    let dir = filled(1);
    sql(dir.path())
        .execute_batch("UPDATE builds SET identity = 'b'")
        .unwrap();
    assert_eq!(
        Campaign::check(dir.path()).unwrap().damage[0].what,
        "build 1"
    );
    let mut campaign = Campaign::open_existing(dir.path(), Mode::Kernel).unwrap();
    assert!(!campaign.use_build(&build("b"), Generation::Latest).unwrap());
    assert_eq!(load(&mut campaign)[0].standing, None);
}

#[test]
fn losing_the_header_or_a_root_page_loses_no_program() {
    let wipe_header = |dir: &Path| edit(dir, |bytes| bytes[..PAGE].fill(0));
    let rename_column = |dir: &Path| {
        let rename = "ALTER TABLE programs RENAME COLUMN wins TO bins";
        sql(dir).execute_batch(rename).unwrap();
    };
    for harm in [wipe_header, wipe_root_of_programs, rename_column] {
        let dir = filled(200);
        harm(dir.path());
        let damaged = fs::read(dir.path().join("campaign.db")).unwrap();
        assert!(Campaign::create_or_open(dir.path(), Mode::Env).is_err());
        assert!(!dir.path().join("damaged-1.db").exists());

        let mut campaign = open(dir.path());
        assert_eq!(load(&mut campaign), entries(0..200));
        let damage = campaign.take_damage();
        assert!(
            damage[0]
                .reason
                .contains("programs salvaged: 200, lost: 0;"),
            "{damage:?}"
        );
        assert!(fs::read(dir.path().join("damaged-1.db")).unwrap() == damaged);
    }
}

#[test]
fn a_salvage_takes_in_the_log_and_revives_no_replaced_text() {
    let dir = filled(300);
    let mut campaign = open(dir.path());
    let shorten = |id| Program {
        text: "x()".into(),
        ..program(id)
    };
    let mut changes = batch(300..310);
    changes.programs.extend((0..300).map(shorten));
    campaign.save(&changes).unwrap();
    let expected = load(&mut campaign);
    let killed = copy(dir.path(), &["campaign.db", "campaign.db-wal"]);
    // The log holds no copy of this page that would hide the damage.
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'findings'";
    let root: usize = sql(dir.path())
        .query_row(root, [], |row| row.get(0))
        .unwrap();
    edit(killed.path(), |bytes| {
        bytes[(root - 1) * PAGE..][..PAGE].fill(0)
    });

    assert_eq!(load(&mut open(killed.path())), expected);
    assert!(killed.path().join("damaged-1.db-wal").exists());
}

#[test]
fn a_file_that_is_cut_short_keeps_what_is_before_the_cut() {
    let dir = filled(300);
    open(dir.path()).save(&batch(300..600)).unwrap();
    edit(dir.path(), |bytes| bytes.truncate(bytes.len() * 3 / 4));
    assert_eq!(
        Campaign::check(dir.path()).unwrap().damage[0].what,
        "campaign.db"
    );
    let mut campaign = open(dir.path());
    assert_eq!(load(&mut campaign)[..250], entries(0..250));
    assert_eq!(campaign.next_id(), 600);
}

/// What a salvage says was lost of `what`: a count, or `None` for unknown.
fn reported_loss(check: &Check, what: &str) -> Option<usize> {
    let mut parts = check.damage[0].reason.split("; ");
    let part = parts.find(|part| part.starts_with(what)).unwrap();
    let lost = part.split_once("lost: ").unwrap().1;
    (!lost.starts_with("unknown")).then(|| lost.parse().unwrap())
}

#[test]
fn a_salvage_gives_the_true_loss_or_says_that_it_is_unknown() {
    let whole = filled(100);
    let mut campaign = open(whole.path());
    for number in 0..30 {
        let occurrence = Occurrence {
            title: &format!("{number:300}"),
            ..Occurrence::default()
        };
        campaign.record_finding(&occurrence).unwrap();
    }
    drop(campaign);
    let pages = fs::read(whole.path().join("campaign.db")).unwrap().len() / PAGE;
    let (mut counted, mut unknown) = (0, 0);
    for page in (1..pages).step_by(3) {
        for is_cut in [false, true] {
            let dir = copy(whole.path(), &["campaign.db"]);
            edit(dir.path(), |bytes| match is_cut {
                true => bytes.truncate(page * PAGE),
                false => bytes[page * PAGE..][..PAGE].fill(0),
            });
            let check = Campaign::check(dir.path()).unwrap();
            if check
                .damage
                .first()
                .is_none_or(|it| it.what != "campaign.db")
            {
                continue;
            }
            let findings = Reader::open(dir.path()).unwrap().findings().unwrap();
            let programs = read(dir.path());
            for (what, lost) in [
                ("programs", 100 - programs.len()),
                ("findings", 30 - findings.len()),
            ] {
                let reported = reported_loss(&check, what);
                assert!(reported.is_none_or(|it| it == lost), "{lost}: {check:?}");
                counted += usize::from(reported.is_some());
                unknown += usize::from(reported.is_none());
            }
        }
    }
    assert!(counted > 0 && unknown > 0);
}

#[test]
fn damage_in_the_log_is_reported_and_a_torn_last_save_is_not() {
    let dir = filled(10);
    let mut campaign = open(dir.path());
    for id in 10..13 {
        campaign.save(&batch(id..id + 1)).unwrap();
    }
    let length = fs::read(dir.path().join("campaign.db-wal")).unwrap().len();
    for (offset, is_damage, left) in [(16, true, 10), (100, true, 10), (length - 1, false, 12)] {
        let killed = copy(dir.path(), &["campaign.db", "campaign.db-wal"]);
        let log = killed.path().join("campaign.db-wal");
        let mut bytes = fs::read(&log).unwrap();
        bytes[offset] ^= 1;
        fs::write(&log, bytes).unwrap();

        let check = Campaign::check(killed.path()).unwrap();
        assert_eq!(check.programs, left);
        assert_eq!(check.damage.len(), usize::from(is_damage), "{check:?}");
        if is_damage {
            assert_eq!(reported_loss(&check, "programs"), None);
            assert!(killed.path().join("damaged-1.db-wal").exists());
        }
    }
}

#[test]
fn a_salvage_that_was_killed_is_finished_by_the_next_writer() {
    for moved_already in [false, true] {
        let dir = filled(20);
        let path = |name| dir.path().join(name);
        fs::copy(path("campaign.db"), path("campaign.db.salvaged")).unwrap();
        fs::write(path("campaign.db"), "damaged").unwrap();
        if moved_already {
            fs::rename(path("campaign.db"), path("damaged-1.db")).unwrap();
        }
        assert_eq!(load(&mut open(dir.path())), entries(0..20));
        assert_eq!(fs::read(path("damaged-1.db")).unwrap(), b"damaged");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn scribbles_cost_only_nearby_programs_and_never_alter_one(
        page in any::<prop::sample::Index>(),
        offset in prop_oneof![0..16usize, 0..120usize, 0..PAGE],
        scribble in prop::collection::vec(any::<u8>(), 1..12),
    ) {
        static PRISTINE: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
        let pristine = PRISTINE.get_or_init(|| fs::read(filled(100).path().join("campaign.db")).unwrap());
        let start = page.index(pristine.len() / PAGE) * PAGE + offset;
        // A higher format number is rightly refused.
        prop_assume!(start >= 64 || start + scribble.len() <= 60);
        let mut bytes = pristine.clone();
        bytes[start..].iter_mut().zip(scribble).for_each(|(byte, new)| *byte = new);
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("campaign.db"), bytes).unwrap();

        let check = Campaign::check(dir.path()).unwrap();
        prop_assert_eq!(Campaign::check(dir.path()).unwrap().damage, []);
        let loaded = load(&mut open(dir.path()));
        prop_assert!(loaded.len() >= 60, "{check:?}");
        prop_assert!(loaded == entries(0..100) || !check.damage.is_empty());
        for Entry { program: found, standing: known, .. } in loaded {
            prop_assert!(known.is_none_or(|known| known == standing(found.id)));
            prop_assert_eq!(program(found.id), found);
        }
    }
}
