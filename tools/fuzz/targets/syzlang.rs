//! Takes the input as up to three files, parted by NULs: descriptions, their constants, and
//! descriptions that they override. What compiles is then used to make programs.

#![no_main]

use program::{CallTable, Program, Rng};
use rand::SeedableRng;
use syzlang::{Consts, Errors, Target};
use trapline_fuzz::{check, invent_consts, source};

fn compile(text: &str) -> Result<Target, Errors> {
    let mut files = text.splitn(3, '\0');
    let [own, values, base] = ["own.txt", "own.txt.const", "base.txt"]
        .map(|path| source(path, files.next().unwrap_or_default()));
    let mut consts = Consts::default();
    consts.read(&values)?;
    let mut again = Consts::default();
    let written = source("written.const", &consts.to_string());
    again.read(&written).unwrap();

    let (own, base) = ([own], [base]);
    invent_consts(&base[0], &[], &mut consts)?;
    invent_consts(&own[0], &base, &mut consts)?;
    let target = syzlang::compile_over(&base, &own, &consts)?;
    syzlang::layouts(&base, &own, &consts).unwrap();
    Ok(target)
}

fn make_programs(target: &Target) {
    let calls = Vec::from_iter(target.call_ids());
    for &call in calls.iter().take(4) {
        check(target, &Program::minimal(target, call));
    }
    if let Ok(table) = CallTable::new(target, &calls) {
        let mut rng = Rng::seed_from_u64(0);
        let mut program = program::generate(target, &table, &mut rng);
        check(target, &program);
        program::mutate(target, &table, &mut rng, &mut program, None);
        check(target, &program);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match compile(&String::from_utf8_lossy(bytes)) {
        Ok(target) => make_programs(&target),
        Err(errors) => {
            let shown = errors.to_string();
            assert!(shown.contains("-->"), "{shown}");
            assert!(!shown.contains(|it: char| it.is_control() && it != '\n'));
        }
    }
});
