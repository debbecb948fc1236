//! The parser's place in a list of expanded tokens.

use super::lexer::is_name;
use super::program::FileId;
use super::{Program, Scope};

/// Stands for a function's body, whose macros are not expanded until it is needed.
pub const BODY: &str = "{...}";
const MAX_DEPTH: usize = 256;

pub struct Parser<'p, 'a> {
    pub(super) program: &'p mut Program<'a>,
    pub(super) tokens: &'p [&'a str],
    pub(super) at: usize,
    pub(super) scope: Scope,
    pub(super) file: FileId,
    /// The variables of the function, which hide types of the same name.
    pub(super) locals: Vec<&'a str>,
    depth: usize,
}

impl<'p, 'a> Parser<'p, 'a> {
    pub(super) fn new(
        program: &'p mut Program<'a>,
        tokens: &'p [&'a str],
        scope: Scope,
        file: FileId,
    ) -> Self {
        Self {
            program,
            tokens,
            at: 0,
            scope,
            file,
            locals: Vec::new(),
            depth: 0,
        }
    }

    /// Empty past the end.
    pub(super) fn ahead(&self, distance: usize) -> &'a str {
        self.tokens.get(self.at + distance).copied().unwrap_or("")
    }

    pub(super) fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    pub(super) fn take(&mut self) -> &'a str {
        self.at += 1;
        self.tokens.get(self.at - 1).copied().unwrap_or("")
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        self.at += usize::from(is_next);
        is_next
    }

    pub(super) fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    pub(super) fn name(&mut self) -> Option<&'a str> {
        is_name(self.peek()).then(|| self.take())
    }

    /// Whether the list that is being read ends here. Takes its closing bracket.
    pub(super) fn ends(&mut self, bracket: &str) -> bool {
        self.eat(bracket) || self.peek().is_empty()
    }

    /// Passes over one token, or over brackets and all between them.
    pub(super) fn skip(&mut self) {
        let mut depth = 0;
        loop {
            match self.take() {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                "" => return,
                _ => {}
            }
            if depth <= 0 {
                return;
            }
        }
    }

    pub(super) fn skip_to(&mut self, ends: &[&str]) {
        while !ends.contains(&self.peek()) && !self.peek().is_empty() {
            self.skip();
        }
    }

    /// Guards the stack against text that nests without end.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = (self.depth < MAX_DEPTH).then(|| parse(self)).flatten();
        self.depth -= 1;
        result
    }

    pub(super) fn keep<T>(&self, item: T) -> &'a T {
        self.program.arena.alloc(item)
    }

    pub(super) fn keep_all<T: Copy>(&self, items: &[T]) -> &'a [T] {
        self.program.arena.alloc_slice_copy(items)
    }
}
