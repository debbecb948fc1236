//! A program as the engine holds it.

use std::sync::Arc;

use program::Program;
use syzlang::{CallId, Target};

/// Text takes a fifth of a tree's memory, and reading it back costs far less than a run.
#[derive(Clone)]
pub struct Subject<'t> {
    target: &'t Target,
    pub text: Arc<str>,
    pub ids: Arc<[CallId]>,
    /// It came from another worker, or is a smaller form of a program that did.
    pub delivery: Option<u64>,
}

impl<'t> Subject<'t> {
    pub fn new(target: &'t Target, program: &Program) -> Self {
        Self::with_text(target, program, &program.to_text(target))
    }

    /// `text` must read as `program`.
    pub fn with_text(target: &'t Target, program: &Program, text: &str) -> Self {
        Self {
            target,
            text: text.into(),
            ids: program.calls.iter().map(|call| call.id).collect(),
            delivery: None,
        }
    }

    fn in_form(&self, program: &Program) -> Self {
        Self {
            delivery: self.delivery,
            ..Self::new(self.target, program)
        }
    }

    pub fn program(&self) -> Program {
        Program::parse_again(self.target, &self.text).unwrap_or_default()
    }
}

impl engine::Program for Subject<'_> {
    fn calls(&self) -> usize {
        self.ids.len()
    }

    fn kind(&self, call: usize) -> u32 {
        self.ids[call].0
    }

    fn keep(&self, calls: &[usize]) -> Option<Self> {
        let mut program = self.program().truncated(calls.last()? + 1);
        for index in (0..program.calls.len())
            .rev()
            .filter(|index| !calls.contains(index))
        {
            program = program.without_call(self.target, index);
        }
        Some(self.in_form(&program))
    }

    fn dependencies(&self, call: usize) -> Vec<usize> {
        self.program().dependencies(call)
    }

    fn simplify(&self, n: usize) -> Option<Self> {
        let (target, program) = (self.target, self.program());
        let is_all_32_bit = |it: &Program| it.calls.iter().all(|call| target[call.id].compat);
        // Under `--arch 32`, a program that took the 64-bit entry would hold a disabled call.
        let simpler = (0..)
            .map_while(|step| program.simplified(target, step))
            .filter(|simpler| is_all_32_bit(simpler) || !is_all_32_bit(&program))
            .nth(n)?;
        Some(self.in_form(&simpler))
    }
}
