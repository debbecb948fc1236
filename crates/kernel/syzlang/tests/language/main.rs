//! The description language, tested through its text.

mod calls;
mod constants;
mod layout;
mod mistakes;
mod robustness;
mod syzkaller;
mod twins;
mod types;

use trapline_syzlang::{CallDef, Consts, Errors, Kind, Source, Target, Type, compile};

fn source(path: &str, text: &str) -> Source {
    Source {
        path: path.into(),
        text: text.into(),
    }
}

/// What the compiler gets of a file that was saved with this text.
fn through_a_file(saved: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, saved).unwrap();
    base::file::read_text(file.path(), 1).unwrap()
}

fn consts() -> Consts {
    let text = "__NR_call = 7\nONE = 1\nTWO = 2\nEIGHT = 8\nGONE = ???";
    let mut consts = Consts::default();
    consts.read(&source("test.txt.const", text)).unwrap();
    consts
}

fn attempt(text: &str) -> Result<Target, Errors> {
    compile(&[source("folder/test.txt", text)], &consts())
}

fn target(text: &str) -> Target {
    attempt(text).unwrap()
}

fn call<'t>(target: &'t Target, name: &str) -> &'t CallDef {
    &target[target.call_named(name).unwrap()]
}

/// What the first argument of `call` points to.
fn pointee(target: &Target) -> &Type {
    match target[call(target, "call").args[0].ty].kind {
        Kind::Pointer { to, .. } => &target[to],
        ref other => panic!("not a pointer: {other:?}"),
    }
}

/// Descriptions with `|` in place of line breaks.
fn lines(text: &str) -> String {
    text.replace('|', "\n")
}

#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let error = attempt(text).map(drop).expect_err(text).to_string();
    assert!(error.contains(expected), "wanted {expected:?} in:\n{error}");
}
