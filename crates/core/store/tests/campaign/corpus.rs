use crate::*;

#[test]
fn what_is_saved_comes_back_after_ten_restarts() {
    let dir = tempfile::tempdir().unwrap();
    for round in 0..10 {
        let mut campaign = open(dir.path());
        assert_eq!(load(&mut campaign), entries(0..round * 5));
        assert_eq!(campaign.next_id(), round * 5);
        assert_eq!(campaign.take_damage(), []);
        campaign.save(&batch(round * 5..round * 5 + 5)).unwrap();
    }
    assert_eq!(read(dir.path()), entries(0..50));
}

#[test]
fn builds_never_share_claims_and_an_earlier_one_keeps_its_own() {
    let dir = filled(2);
    let mut campaign = open(dir.path());
    let coverage = || Reader::open(dir.path()).unwrap().coverage().unwrap();
    let on_a = coverage();
    assert_eq!(on_a.len(), 6);

    assert!(!campaign.use_build(&build("b"), Generation::Latest).unwrap());
    assert_eq!(
        load(&mut campaign)[1],
        Entry {
            standing: None,
            earlier_claims: standing(1).claims,
            ..entry(1)
        }
    );
    assert!(coverage().is_empty());
    let mut on_b = standing(7);
    on_b.claims.truncate(1);
    campaign
        .save(&Batch {
            standings: vec![(1, on_b)],
            ..Batch::default()
        })
        .unwrap();
    assert_eq!(coverage(), [0xffff_ffff_0000_0070]);

    campaign.use_build(&build("c"), Generation::Latest).unwrap();
    let hints: Vec<_> = load(&mut campaign)
        .iter()
        .map(|entry| entry.earlier_claims.len())
        .collect();
    assert_eq!(hints, [3, 1]);

    assert!(campaign.use_build(&build("a"), Generation::Latest).unwrap());
    assert_eq!(load(&mut campaign), entries(0..2));
    assert_eq!(coverage(), on_a);
}

#[test]
fn only_a_new_text_drops_claims_elsewhere_and_a_repair_keeps_the_old_text() {
    let dir = filled(3);
    let mut campaign = open(dir.path());
    campaign.use_build(&build("b"), Generation::Latest).unwrap();
    let retyped = |id, text: &str| Program {
        text: text.into(),
        ..program(id)
    };
    let changes = Batch {
        programs: vec![program(0), retyped(1, "short()")],
        repairs: vec![retyped(2, "once()"), retyped(2, "twice()")],
        ..Batch::default()
    };
    campaign.save(&changes).unwrap();
    campaign.use_build(&build("a"), Generation::Latest).unwrap();
    let known: Vec<_> = load(&mut campaign)
        .iter()
        .map(|entry| entry.standing.is_some())
        .collect();
    assert_eq!(known, [true, false, false]);
    let reader = Reader::open(dir.path()).unwrap();
    assert!(reader.previous_texts(1).unwrap().is_empty());
    assert_eq!(
        reader.previous_texts(2).unwrap(),
        [program(2).text, "once()".into()]
    );
}

#[test]
fn usage_changes_nothing_else_and_invents_no_program() {
    let dir = filled(1);
    let mut campaign = open(dir.path());
    let mut expected = entry(0);
    expected.program.usage.picks = 77;
    let usage = vec![(0, expected.program.usage), (5, Usage::default())];
    campaign
        .save(&Batch {
            usage,
            ..Batch::default()
        })
        .unwrap();
    assert_eq!(load(&mut campaign), [expected]);
}

#[test]
fn a_fresh_generation_ignores_claims_and_state_and_deletes_nothing() {
    let dir = filled(2);
    let mut campaign = open(dir.path());
    let states = vec![
        (Scope::Build, "x".into(), vec![1]),
        (Scope::Global, "x".into(), vec![2]),
    ];
    campaign
        .save(&Batch {
            states,
            ..Batch::default()
        })
        .unwrap();
    assert_eq!(campaign.state(Scope::Build, "x").unwrap(), Some(vec![1]));

    assert!(!campaign.use_build(&build("a"), Generation::Fresh).unwrap());
    assert_eq!(campaign.state(Scope::Build, "x").unwrap(), None);
    assert_eq!(campaign.state(Scope::Global, "x").unwrap(), Some(vec![2]));
    drop(campaign);

    assert!(
        load(&mut open(dir.path()))
            .iter()
            .all(|entry| entry.standing.is_none())
    );
    let kept = "SELECT (SELECT count(*) FROM claims) + (SELECT count(*) FROM states)";
    assert_eq!(sql(dir.path()).query_row(kept, [], |row| row.get(0)), Ok(4));
}

#[test]
fn a_batch_that_fails_saves_nothing() {
    let dir = filled(1);
    let mut campaign = open(dir.path());
    let mut bad = batch(1..4);
    bad.programs[2].id = u64::MAX;
    assert!(!campaign.save(&bad).unwrap_err().is_bad_input());
    assert_eq!(load(&mut campaign), entries(0..1));
}
