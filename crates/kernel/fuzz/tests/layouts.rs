//! The built-in descriptions against the test kernel's own headers.

use std::fs;
use std::path::{Path, PathBuf};

use syzlang::descriptions::{self, Headers};

fn headers() -> Headers {
    let (source, build) = kbuild::Kernel::open(None).unwrap().headers().unwrap();
    Headers {
        source,
        build,
        include: vec![repository().join("testkernel/canary")],
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

#[test]
fn struct_layouts_match_the_compilers() {
    let report = descriptions::check_layouts(
        &[repository().join("descriptions")],
        &headers(),
        syzlang::Abi::Amd64,
    )
    .unwrap();
    let mismatches: Vec<_> = report.mismatches.iter().map(ToString::to_string).collect();
    assert!(mismatches.is_empty(), "{mismatches:#?}");
    assert!(report.checked > 100 && report.fields > 400, "{report:?}");
}

#[test]
fn stored_constants_are_those_of_the_headers() {
    let (original, copy) = (
        repository().join("descriptions"),
        tempfile::tempdir().unwrap(),
    );
    for entry in fs::read_dir(&original).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|it| it == "txt") {
            fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
    }
    let reports = descriptions::extract_consts(&[copy.path().into()], &headers()).unwrap();
    assert!(reports.len() > 30);
    for report in reports {
        let stored = fs::read_to_string(original.join(report.path.file_name().unwrap())).unwrap();
        assert_eq!(
            fs::read_to_string(&report.path).unwrap(),
            stored,
            "{:?}",
            report.path
        );
    }
}
