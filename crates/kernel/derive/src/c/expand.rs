//! Macros, and their expansion.

use std::cell::Cell;

use bumpalo::Bump;

use super::lexer::is_name;
use super::{Expr, Program, Scope};

/// The most tokens that the macros of one declaration or function may produce.
const MAX_TOKENS: usize = 1 << 20;
const MAX_NESTING: usize = 64;
/// Follows a macro's tokens in the input: from there on, the macro can be expanded again.
const END: &str = "";

pub struct Macro<'a> {
    name: &'a str,
    parameters: Option<&'a [&'a str]>,
    is_variadic: bool,
    pub(super) body: &'a [&'a str],
    is_library: bool,
    /// Whether it comes from the prelude, which no file can override.
    pub(super) is_pinned: bool,
    is_ioctl: Cell<bool>,
    /// The body as an expression, once something has asked for that.
    pub(super) meaning: Cell<Option<&'a Expr<'a>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Everything,
    /// Keeps the names of `ioctl` commands.
    Declaration,
    /// Keeps the names of constants too, and reads most of the kernel's own macros as calls: their
    /// names say more than their bodies.
    Body,
}

impl<'a> Macro<'a> {
    /// `line` is what follows `#define`, and is not empty.
    pub(super) fn new(
        arena: &'a Bump,
        line: &[&'a str],
        is_library: bool,
        is_pinned: bool,
    ) -> &'a Self {
        let (name, mut body) = (line[0], &line[1..]);
        let (mut parameters, mut is_variadic) = (None, false);
        let touches_name = |it: &&str| it.as_ptr() == name.as_bytes().as_ptr_range().end;
        if body
            .first()
            .is_some_and(|it| *it == "(" && touches_name(it))
            && let Some(end) = body.iter().position(|it| *it == ")")
        {
            is_variadic = body[end - 1] == "...";
            let groups = body[1..end].split(|it| *it == ",");
            let names = groups.filter_map(|group| match *group.first()? {
                "..." => Some("__VA_ARGS__"),
                name => Some(name),
            });
            parameters = Some(&*arena.alloc_slice_copy(&Vec::from_iter(names)));
            body = &body[end + 1..];
        }
        arena.alloc(Self {
            name,
            parameters,
            is_variadic,
            body: arena.alloc_slice_copy(body),
            is_library,
            is_pinned,
            is_ioctl: Cell::new(false),
            meaning: Cell::new(None),
        })
    }

    pub(super) fn takes_arguments(&self) -> bool {
        self.parameters.is_some()
    }

    fn expands_in(&self, mode: Mode) -> bool {
        let is_capitals = || !self.name.bytes().any(|it| it.is_ascii_lowercase());
        match (mode, self.parameters) {
            (Mode::Everything, _) | (Mode::Declaration, Some(_)) => true,
            _ if self.is_pinned => true,
            (_, None) if self.is_ioctl.get() => false,
            (Mode::Declaration, None) => true,
            (Mode::Body, None) => {
                let is_text = self.body.first().is_none_or(|it| it.starts_with('"'));
                is_text || !is_capitals() || self.name.starts_with("CONFIG_")
            }
            (Mode::Body, Some(_)) => !self.is_library || is_capitals() && !self.body.contains(&"{"),
        }
    }
}

struct Expansion<'p, 'a> {
    program: &'p Program<'a>,
    scope: Scope,
    mode: Mode,
    active: Vec<&'a str>,
    fuel: usize,
}

impl<'a> Program<'a> {
    pub(super) fn find_macro(&self, name: &str, scope: Scope) -> Option<&'a Macro<'a>> {
        self.macros.seen(name, self.unit(scope)).next()?
    }

    /// Bodies are read after their file, so an `#undef` may have followed them.
    pub(super) fn find_past_macro(&self, name: &str, scope: Scope) -> Option<&'a Macro<'a>> {
        self.macros.seen(name, self.unit(scope)).flatten().next()
    }

    /// Returns whether a new macro is a constant that is made with `_IO` or its kin.
    pub(super) fn note_if_ioctl(&self, new: &Macro<'a>, scope: Scope) -> bool {
        let first = new.body.iter().find(|it| **it != "(");
        let is_ioctl = first.is_some_and(|&first| {
            let inner = || self.find_macro(first, scope);
            first == "__ioctl" || is_name(first) && inner().is_some_and(|it| it.is_ioctl.get())
        });
        new.is_ioctl.set(is_ioctl);
        is_ioctl && !new.takes_arguments()
    }

    pub(super) fn expand(&self, tokens: &[&'a str], scope: Scope, mode: Mode) -> Vec<&'a str> {
        let mut expansion = Expansion {
            program: self,
            scope,
            mode,
            active: Vec::new(),
            fuel: MAX_TOKENS,
        };
        expansion.run(tokens, 0)
    }
}

impl<'a> Expansion<'_, 'a> {
    fn run(&mut self, tokens: &[&'a str], nesting: usize) -> Vec<&'a str> {
        let mut input = Vec::from_iter(tokens.iter().rev().copied());
        let mut output = Vec::with_capacity(tokens.len());
        while let Some(token) = input.pop() {
            if token == END {
                self.active.pop();
                continue;
            }
            let found = (is_name(token) && self.fuel > 0 && nesting < MAX_NESTING)
                .then(|| match self.mode {
                    Mode::Body => self.program.find_past_macro(token, self.scope),
                    _ => self.program.find_macro(token, self.scope),
                })
                .flatten()
                .filter(|it| it.expands_in(self.mode) && !self.active.contains(&token));
            let is_called = || input.iter().rev().find(|it| **it != END) == Some(&"(");
            let Some(found) = found.filter(|it| !it.takes_arguments() || is_called()) else {
                output.push(token);
                continue;
            };
            let arguments = self.arguments(found, &mut input);
            let replacement = self.substitute(found, &arguments, nesting);
            self.fuel = self.fuel.saturating_sub(replacement.len() + 1);
            self.active.push(token);
            input.push(END);
            input.extend(replacement.into_iter().rev());
        }
        output
    }

    fn arguments(&mut self, called: &Macro<'a>, input: &mut Vec<&'a str>) -> Vec<Vec<&'a str>> {
        let Some(parameters) = called.parameters else {
            return Vec::new();
        };
        let (mut all, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        while let Some(token) = input.pop() {
            let takes_the_rest = called.is_variadic && all.len() + 1 >= parameters.len();
            match (token, depth) {
                (END, _) => drop(self.active.pop()),
                ("(", 0) => depth = 1,
                (")", 1) => break,
                (",", 1) if !takes_the_rest => all.push(std::mem::take(&mut current)),
                _ => {
                    depth += i32::from(token == "(") - i32::from(token == ")");
                    current.push(token);
                }
            }
        }
        all.push(current);
        all.resize(parameters.len(), Vec::new());
        all
    }

    fn substitute(
        &mut self,
        called: &Macro<'a>,
        arguments: &[Vec<&'a str>],
        nesting: usize,
    ) -> Vec<&'a str> {
        let (arena, body) = (self.program.arena, called.body);
        let position = |name: &str| called.parameters?.iter().position(|it| *it == name);
        let mut expanded = vec![None; arguments.len()];
        let (mut output, mut can_paste) = (Vec::<&'a str>::new(), false);
        for (at, token) in body.iter().enumerate() {
            if matches!(*token, "#" | "##") || output.len() > MAX_TOKENS {
                continue;
            }
            let before = at.checked_sub(1).map(|at| body[at]);
            let is_pasted = before == Some("##") || body.get(at + 1) == Some(&"##");
            let quoted;
            let mut tokens = match position(token) {
                None => std::slice::from_ref(token),
                Some(index) if before == Some("#") => {
                    quoted = [&*arena.alloc_str(&format!("\"{}\"", arguments[index].concat()))];
                    &quoted
                }
                Some(index) if is_pasted => &arguments[index][..],
                Some(index) => &expanded[index]
                    .get_or_insert_with(|| self.run(&arguments[index], nesting + 1))[..],
            };
            let joins = before == Some("##") && can_paste;
            can_paste = joins || !tokens.is_empty();
            match (output.last_mut().filter(|_| joins), tokens) {
                (Some(&mut ","), []) => drop(output.pop()),
                (Some(&mut ","), _) => {}
                (Some(last), [first, rest @ ..]) => {
                    *last = arena.alloc_str(&[*last, *first].concat());
                    tokens = rest;
                }
                _ => {}
            }
            output.extend(tokens);
        }
        output
    }
}
