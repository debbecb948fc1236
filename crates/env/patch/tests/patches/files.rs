//! Files and long messages, which patches change by splices.

use trapline_patch::{Content, Kind, Messages, Mutator, Part, Patch, Shrinker, Step, Tokens};

use crate::{PEER, input, mutants, patch, recording, rng};

const TEXT: &[u8; 24] = b"mode = calm\nlimit = 100\n";

/// A file whose size is asked for first, which is read in halves, and then once more.
pub fn file() -> Messages {
    let (head, tail) = TEXT.split_at(12);
    let reads = [head, tail, TEXT].map(|bytes| input("settings", Kind::File, bytes));
    let part = |offset, bytes: &[u8], seen| Part {
        offset,
        bytes: bytes.to_vec(),
        seen,
    };
    let parts = vec![part(0, head, 1), part(12, tail, 2)];
    let places = vec![(1, 0), (2, 12), (3, 0)];
    let content = Content::of_file(&"settings".into(), 24, 1, parts, places);
    recording(reads).with_contents(vec![content])
}

fn parse(branch: u64, body: &str) -> trapline_patch::Result<Patch> {
    format!("trapline patch 2\nprocess 1\nbranch {branch}\n{body}").parse()
}

pub fn content(patch: &Patch) -> Vec<u8> {
    let mut bytes = TEXT.to_vec();
    for splice in patch.rewrites.iter().flat_map(|it| &it.splices).rev() {
        bytes.splice(
            splice.at as usize..splice.end() as usize,
            splice.bytes.clone(),
        );
    }
    bytes
}

#[test]
fn mutants_change_only_what_the_program_has_yet_to_learn() {
    let messages = file();
    for (branch, known) in [(1, 0), (2, 12), (3, 24)] {
        let (mut mutator, mut rng) = (Mutator::new(Tokens::default(), 50), rng(branch));
        let (mut parent, mut donor) = (Patch::new(1, branch), None);
        let mut lengths = std::collections::BTreeSet::new();
        for round in 0..3000 {
            let Some(mutant) = mutator.mutate(&messages, &parent, donor.as_ref(), &mut rng) else {
                continue;
            };
            let (patch, bytes) = (&mutant.patch, content(&mutant.patch));
            patch.check(&messages).unwrap();
            assert_eq!(patch.to_string().parse::<Patch>().unwrap(), *patch);
            assert_eq!(patch.changing_files(&messages), [""; 0], "{patch}");
            assert_eq!(bytes[..known], TEXT[..known], "{patch}");
            assert!(!patch.changes(&messages).is_empty());
            lengths.insert(bytes.len());
            let next = if round % 8 == 0 {
                Patch::new(1, branch)
            } else {
                mutant.patch
            };
            donor = Some(std::mem::replace(&mut parent, next));
        }
        match branch {
            1 => assert!(lengths.contains(&0) && lengths.last() > Some(&1000)),
            _ => assert_eq!(Vec::from_iter(lengths), [24]),
        }
    }
}

#[test]
fn the_mutants_of_a_patch_that_edits_one_read_edit_the_file() {
    let (messages, parent) = (file(), patch("message 2\ndata \"limit = 7 wolves\\n\""));
    assert_eq!(parent.changing_files(&messages), ["settings"]);
    let (mut mutator, mut rng) = (Mutator::new(Tokens::default(), 50), rng(1));
    let all = (0..100).filter_map(|_| mutator.mutate(&messages, &parent, None, &mut rng));
    let all = all.inspect(|it| assert_eq!(it.patch.changing_files(&messages), [""; 0]));
    assert!(
        all.filter(|it| content(&it.patch).ends_with(b"wolves\n"))
            .count()
            > 20
    );
}

#[test]
fn a_long_message_is_mutated_all_over_without_a_copy() {
    let bytes = vec![b'A'; 20 << 20];
    let long = Content::of_message(1, &PEER.into(), &bytes, 1);
    let messages = recording([input(PEER, Kind::Stream, &bytes)]).with_contents(vec![long]);
    let mut quarters = [0; 4];
    for mutant in mutants(&mut Mutator::new(Tokens::default(), 50), &messages, 1).take(300) {
        mutant.patch.check(&messages).unwrap();
        assert!(mutant.patch.size() < 128 << 10);
        for splice in mutant.patch.rewrites.iter().flat_map(|it| &it.splices) {
            quarters[(splice.at as usize / (5 << 20)).min(3)] += 1;
        }
    }
    assert!(quarters.iter().all(|count| *count > 10), "{quarters:?}");
}

#[test]
fn shrinking_gives_a_file_its_recorded_bytes_back() {
    let body = "content 1\nreplace 0 11 \"MODE : wild\"\nreplace 20 3 \"9\"\nmessage 2\nerror EIO\nrecorded";
    let messages = file();
    let mut shrinker = Shrinker::new(parse(1, body).unwrap(), &messages);
    while let Some(candidate) = shrinker.candidate() {
        let recurs = crate::holds(&content(candidate), "wild");
        shrinker.report(recurs);
    }
    assert_eq!(content(shrinker.best()), b"mode = wild\nlimit = 100\n");
    assert_eq!(
        shrinker.best().changes(&messages),
        "settings: the file (24 bytes)\n  at byte 7, after \"mode = \": \"calm\" became \"wild\"\n"
    );
}

#[test]
fn a_patch_has_format_2_only_if_it_splices() {
    let text = "trapline patch 2\nprocess 1\nbranch 1\ncontent 1\n  replace 7 4 \"wild\"\n";
    assert_eq!(text.parse::<Patch>().unwrap().to_string(), text);
    let plain = parse(1, "message 1\nerror EIO\nrecorded").unwrap();
    assert_eq!(plain.steps(1).unwrap()[1], Step::Recorded);
    assert!(plain.to_string().starts_with("trapline patch 1\n"));
    let error = text
        .replace("patch 2", "patch 1")
        .parse::<Patch>()
        .unwrap_err();
    assert!(error.to_string().contains("needs format 2"), "{error}");
}

#[test]
fn splices_that_cannot_be_are_refused() {
    for (branch, body, problem) in [
        (1, "content 1", "has no `replace`"),
        (1, "replace 0 1 \"\"", "needs a `content` line"),
        (1, "content 1\nreplace 0 \"x\"", "an offset and a count"),
        (
            1,
            "content 1\nreplace 0 1 \"\"\ndrop",
            "needs a `message` line",
        ),
        (
            1,
            "content 1\nreplace 4 2 \"\"\nreplace 5 1 \"\"",
            "replaced twice",
        ),
        (
            1,
            "content 1\nreplace 20 18446744073709551615 \"\"",
            "only 24 bytes",
        ),
        (1, "content 2\nreplace 0 1 \"\"", "neither the first read"),
        (2, "content 1\nreplace 0 1 \"x\"", "write `branch 1`"),
        (2, "content 1\nreplace 14 1 \"\"", "write `branch 1`"),
    ] {
        let error = parse(branch, body)
            .and_then(|it| it.check(&file()))
            .unwrap_err();
        assert!(error.to_string().contains(problem), "{body}: {error}");
    }
}
