//! Programs are only built and inspected here. None is ever run.

mod amending;
mod bursts;
mod chains;
mod choices;
mod corpusdb;
mod episodes;
mod exchange;
mod forms;
mod language;
mod lowering;
mod properties;
mod shrinking;
mod studies;
mod text;

use std::sync::LazyLock;

use syzlang::{Consts, Source, Target};
use trapline_program::{CallTable, Program};

static KINDS: LazyLock<Target> = LazyLock::new(|| {
    let mut consts = Consts::default();
    let calls = "open close pipe socket bind read write writev mmap ioctl";
    for (number, name) in (0..).zip(calls.split(' ')) {
        consts.insert(&format!("__NR_{name}"), Some(number));
    }
    let source = Source {
        path: "kinds.txt".into(),
        text: include_str!("kinds.txt").into(),
    };
    syzlang::compile(&[source], &consts).unwrap_or_else(|errors| panic!("{errors}"))
});

static BUILT_IN: LazyLock<Target> =
    LazyLock::new(|| syzlang::descriptions::load(&[]).unwrap_or_else(|error| panic!("{error}")));

fn table(target: &Target) -> CallTable {
    CallTable::new(target, &target.call_ids().collect::<Vec<_>>()).unwrap()
}

fn parse(text: &str) -> Program {
    let program = Program::parse(&KINDS, text);
    let program = program.unwrap_or_else(|error| panic!("{}", error.render("test", text)));
    program.validate(&KINDS).unwrap();
    program
}

/// The text, with the part that all addresses share left out.
fn brief(program: &Program) -> String {
    program.validate(&KINDS).unwrap();
    program.to_text(&KINDS).replace("0x7f0000000", "")
}
