//! Takes the input as a guest's console output.

#![no_main]

use vm::crashlog::{Report, Scanner, Source, annotate};

fn is_printable(text: &str) -> bool {
    (text.bytes()).all(|byte| byte == b'\n' || byte == b' ' || byte.is_ascii_graphic())
}

fn check(report: &Report) {
    let Report { title, text, .. } = report;
    assert!(is_printable(title) && !title.contains('\n'), "{title:?}");
    assert!((1..=300).contains(&title.len()), "{title:?}");
    assert!(is_printable(text), "{text:?}");
    let annotated = annotate(text, |place| {
        let source = Source {
            function: place.symbol.into(),
            file: "file.c".into(),
            line: place.size as u32,
        };
        vec![source; place.offset as usize % 3]
    });
    assert!(annotated.lines().count() >= text.lines().count());
}

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let mut scanner = Scanner::new();
    // The host asks for the report while it is still arriving.
    let (first, second) = output.split_at(output.len() / 2);
    for part in [first, second] {
        scanner.feed(part);
        assert_eq!(scanner.started(), scanner.report().inspect(check).is_some());
    }
    assert!(is_printable(&scanner.log()));
    if let Some(dump) = scanner.dump() {
        std::hint::black_box((dump.is_idle(0), dump.is_idle(1), dump.is_reclaiming()));
        let reports = [
            dump.lockup(0, true, 0xffff_c900_0000_0000),
            dump.lockup(1, false, 0),
            dump.blocked_init(),
        ];
        reports.iter().flatten().for_each(check);
    }
});
