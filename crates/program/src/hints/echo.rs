//! Making a call twice, so that one trace also shows what it compares in the state that it left.

use syzlang::Target;

use crate::tree::Program;

/// The program up to call `index`, and then that call again. `None` past the limits.
pub fn echoed(target: &Target, program: &Program, index: usize) -> Option<Program> {
    let mut echo = program.calls.get(index)?.clone();
    echo.rename_definitions(|_| None);
    let mut calls = program.calls[..=index].to_vec();
    calls.push(echo);
    let mut program = Program { calls };
    program.finish(target);
    (program.calls.len() == index + 2).then_some(program)
}
