//! Takes the input as strace's output.

#![no_main]

use std::sync::LazyLock;

use syzlang::Target;
use trace::Importer;
use trace::strace::{Names, Reader, is_strace};

static TARGET: LazyLock<Target> = LazyLock::new(|| syzlang::descriptions::load(&[]).unwrap());
static NAMES: LazyLock<Names> = LazyLock::new(|| Names::new(&TARGET));

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    std::hint::black_box(is_strace(text));
    let mut importer = Importer::new(&TARGET, |_| true);
    Reader::new(text, &NAMES, 0).for_each(|event| importer.take(event.unwrap()));
    let (programs, summary) = importer.finish();
    assert!(summary.used <= summary.calls);
    for program in &programs {
        trapline_fuzz::check(&TARGET, program);
    }
});
