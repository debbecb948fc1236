//! Campaigns that earlier releases wrote. Their dumps are never edited.

use crate::*;

#[test]
fn a_campaign_of_format_1_opens_whole() {
    let dir = tempfile::tempdir().unwrap();
    sql(dir.path())
        .execute_batch(include_str!("format-1.sql"))
        .unwrap();
    let check = Campaign::check(dir.path()).unwrap();
    assert_eq!(
        (check.programs, check.set_aside, check.damage),
        (3, 1, vec![])
    );

    let reader = Reader::open(dir.path()).unwrap();
    let status = reader.status().unwrap();
    assert_eq!((status.mode, status.dormant), (Some(Mode::Kernel), 1));
    assert_eq!((status.coverage_seen, status.run.executions), (12, 34));
    assert_eq!(reader.flakiness().unwrap().calls["close"].triaged, 5);
    assert_eq!(reader.flakiness().unwrap().histogram[9], 2);
    assert_eq!(reader.build().unwrap(), Some(build("a")));
    assert_eq!(reader.previous_texts(1).unwrap(), ["old()\n"]);
    assert_eq!(
        reader.state(Scope::Global, "options").unwrap().unwrap(),
        b"global"
    );
    let finding = &reader.findings().unwrap()[0];
    assert_eq!(
        (&*finding.id, &*finding.title),
        ("24c2248097c5", "BUG in f")
    );
    assert_eq!(finding.reproduced, Some(Reproduced { hits: 2, tries: 3 }));
    drop(reader);

    let mut campaign = open(dir.path());
    let mut expected = entries(0..3);
    expected[2].standing.as_mut().unwrap().dormant = Some("close is disabled".into());
    assert_eq!(load(&mut campaign), expected);
    assert_eq!(
        campaign.state(Scope::Build, "seen").unwrap().unwrap(),
        b"of build a"
    );
    assert_eq!(campaign.next_id(), 4);
}
