//! One walk through a handler: its state, and statements.

use rustc_hash::{FxHashMap, FxHashSet};

use super::value::{Typed, unknown};
use super::{Choice, Data, Facts, Findings, Place, Slot, Slots, Value};
use crate::c::{Expr, Function, Program, Scope, Stmt, Ty};

/// How many expressions a walk may evaluate.
pub(super) const MAX_STEPS: usize = 200_000;

#[derive(Clone, Copy)]
pub(super) struct Local<'a> {
    pub name: &'a str,
    pub ty: Ty<'a>,
    pub slot: Slot,
}

/// A function that is being walked.
pub(super) struct Frame<'a> {
    pub function: &'a Function<'a>,
    pub locals: Vec<Local<'a>>,
    pub returned: Vec<Value<'a>>,
    /// How many of its loops lead here.
    pub loops: usize,
    /// The request fails unless its result is as this.
    wanted: Option<bool>,
    /// The labels that a `goto` has named.
    targets: Vec<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub value: Value<'a>,
    pub doubt: usize,
}

pub struct Walk<'r, 'a> {
    pub(super) program: &'r mut Program<'a>,
    pub(super) slots: &'r mut Slots<'a>,
    pub(super) found: Findings<'a>,
    pub(super) frames: Vec<Frame<'a>>,
    pub(super) stored: FxHashMap<Slot, Stored<'a>>,
    /// Of the slots whose addresses were taken, and may since have become `void *`.
    pub(super) types: FxHashMap<Slot, Ty<'a>>,
    /// The structs that the program passes, each with the pointer that leads to it.
    pub(super) passed: FxHashMap<&'a str, Slot>,
    /// The kernel's structs in which some input is stored.
    pub(super) carriers: FxHashSet<&'a str>,
    /// How many branches that may not be taken lead here.
    pub(super) doubt: usize,

    pub(super) notes_required: bool,
    pub(super) choice: Option<Choice<'a>>,
    /// The doubt at which each nest was parsed.
    pub(super) parsed_at: FxHashMap<Slot, usize>,
    /// The type that a [`Place::Each`] is known to have here.
    pub(super) attribute_types: FxHashMap<Slot, Slot>,
    /// The rows of tables that matched the command.
    pub(super) chosen_rows: Vec<(&'a Data<'a>, usize)>,
    /// Pairs of slots, of which the first was asked to be less than the second.
    pub(super) orderings: FxHashSet<(Slot, Slot)>,
    /// The last word that text was compared with, and the one that leads here.
    pub(super) last_word: Option<&'a str>,
    pub(super) keyword: Option<&'a str>,
    pub(super) last_descriptor: Option<Slot>,
    pub(super) new_descriptor: Slot,
    /// Whether a `break` was reached in the innermost loop or `switch`.
    breaks: bool,
    pub(super) steps: usize,
    pub(super) side_steps: usize,
    /// How many calls in a row had no input among their arguments.
    pub(super) side_depth: usize,
    pub(super) side_visits: FxHashMap<*const Function<'a>, u8>,
    pub(super) watched: Option<fn(&str) -> bool>,
}

impl<'r, 'a> Walk<'r, 'a> {
    pub fn new(program: &'r mut Program<'a>, slots: &'r mut Slots<'a>) -> Self {
        Self {
            found: Findings {
                argument: slots.at(Place::Input),
                is_partial: false,
                results: Vec::new(),
                facts: FxHashMap::default(),
                candidates: Vec::new(),
                new_file: None,
                calls: Vec::new(),
            },
            new_descriptor: slots.at(Place::Local),
            program,
            slots,
            frames: Vec::new(),
            stored: FxHashMap::default(),
            types: FxHashMap::default(),
            passed: FxHashMap::default(),
            carriers: FxHashSet::default(),
            doubt: 0,

            notes_required: true,
            choice: None,
            parsed_at: FxHashMap::default(),
            attribute_types: FxHashMap::default(),
            chosen_rows: Vec::new(),
            orderings: FxHashSet::default(),
            last_word: None,
            keyword: None,
            last_descriptor: None,
            breaks: false,
            steps: 0,
            side_steps: 0,
            side_depth: 0,
            side_visits: FxHashMap::default(),
            watched: None,
        }
    }

    pub fn argument(&self) -> Slot {
        self.found.argument
    }

    pub fn slot(&mut self, place: Place<'a>) -> Slot {
        self.slots.at(place)
    }

    pub fn facts(&mut self, slot: Slot) -> &mut Facts<'a> {
        self.found.facts.entry(slot).or_default()
    }

    /// Says what a member of the kernel's structs holds when the handler starts.
    pub fn preset(&mut self, record: &'a str, member: &'a str, value: Value<'a>) {
        let slot = self.slots.at(Place::Member(record, member));
        self.store(slot, value);
        self.carriers.insert(record);
    }

    /// Follows only what the handler does for one value of a field.
    pub fn choose(&mut self, choice: Option<Choice<'a>>) {
        self.choice = choice;
    }

    /// Lists the calls of these functions, and follows no other.
    pub fn watch(&mut self, is_wanted: fn(&str) -> bool) {
        self.watched = Some(is_wanted);
    }

    /// Walks a handler. Arguments that are left out are unknown.
    pub fn through(&mut self, handler: &'a Function<'a>, arguments: &[Value<'a>]) {
        for value in self.enter(handler, arguments, None) {
            if let Some(source) = value.source() {
                let result = self.slots.at(Place::Local);
                self.note_output(result, source);
                self.found.results.push(result);
            }
        }
    }

    /// From here on, an attribute that the code insists on is not needed by every request.
    pub fn cast_doubt(&mut self) {
        self.notes_required = false;
    }

    pub fn finish(self) -> Findings<'a> {
        Findings {
            is_partial: self.steps > MAX_STEPS,
            ..self.found
        }
    }

    /// Returns what the function may return.
    pub(super) fn enter(
        &mut self,
        function: &'a Function<'a>,
        arguments: &[Value<'a>],
        wanted: Option<bool>,
    ) -> Vec<Value<'a>> {
        self.frames.push(Frame {
            function,
            locals: Vec::new(),
            returned: Vec::new(),
            loops: 0,
            wanted,
            targets: Vec::new(),
        });
        for (parameter, at) in function.parameters.iter().zip(0..) {
            let slot = self.declare(parameter.name, parameter.ty);
            if let Some(&value) = arguments.get(at) {
                let value = self.convert(value, parameter.ty);
                self.store(slot, value);
            }
        }
        let (body, doubt, breaks) = (self.program.body(function), self.doubt, self.breaks);
        self.block(body);
        (self.doubt, self.breaks) = (doubt, breaks);
        self.frames.pop().map(|it| it.returned).unwrap_or_default()
    }

    pub(super) fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("code runs in a function")
    }

    pub(super) fn scope(&mut self) -> Scope {
        self.frame().function.scope
    }

    pub(super) fn local(&mut self, name: &str) -> Option<Local<'a>> {
        let mut locals = self.frame().locals.iter().rev();
        locals.find(|it| it.name == name).copied()
    }

    fn declare(&mut self, name: &'a str, ty: Ty<'a>) -> Slot {
        let slot = self.slots.at(Place::Local);
        self.frame().locals.push(Local { name, ty, slot });
        slot
    }

    pub(super) fn store(&mut self, slot: Slot, value: Value<'a>) {
        match value {
            Value::Unknown => self.stored.remove(&slot),
            _ => (self.stored).insert(
                slot,
                Stored {
                    value,
                    doubt: self.doubt,
                },
            ),
        };
    }

    /// Walks code that may not run.
    pub(super) fn perhaps<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let doubt = self.doubt;
        self.doubt += 1;
        let result = walk(self);
        self.doubt = doubt;
        result
    }

    /// The value of `({ ...; last; })`.
    pub(super) fn block_value(&mut self, statements: &'a [Stmt<'a>]) -> Typed<'a> {
        let [before @ .., Stmt::Expr(last)] = statements else {
            self.block(statements);
            return unknown();
        };
        let outer = self.frame().locals.len();
        for statement in before {
            self.statement(statement);
        }
        let value = self.evaluate(last);
        self.frame().locals.truncate(outer);
        value
    }

    /// Returns whether the end is reached.
    fn block(&mut self, statements: &'a [Stmt<'a>]) -> bool {
        let (outer, mut is_reached) = (self.frame().locals.len(), true);
        for statement in statements {
            if let Stmt::Label(label) = statement {
                is_reached |= self.frame().targets.contains(label);
            } else if is_reached {
                is_reached = self.statement(statement);
            }
        }
        self.frame().locals.truncate(outer);
        is_reached
    }

    /// Returns whether the next statement is reached.
    fn statement(&mut self, statement: &'a Stmt<'a>) -> bool {
        match statement {
            _ if self.steps > MAX_STEPS => return false,
            Stmt::Expr(expr) => drop(self.evaluate(expr)),
            Stmt::Declare(variable, Some(Expr::List(items))) => {
                self.declare(variable.name, variable.ty);
                self.initialise(variable.ty, items);
            }
            Stmt::Declare(variable, first) => {
                let first = first.as_ref().map(|it| self.evaluate(it));
                let ty = match (variable.ty, first) {
                    (Ty::Unknown, Some((_, ty))) | (ty, _) => ty,
                };
                let slot = self.declare(variable.name, ty);
                if let Some((value, _)) = first {
                    self.assign(slot, ty, value);
                }
            }
            Stmt::Block(inner) => return self.block(inner),
            Stmt::If(condition, yes, no) => return self.branch(condition, yes, no),
            Stmt::Loop([step, condition], body) => {
                let outer = self.breaks;
                self.evaluate(step);
                self.frame().loops += 1;
                // `i != count` ends a loop as `i < count` does.
                let condition = match *condition {
                    Expr::Binary("!=", counter @ Expr::Name(_), limit) => {
                        self.program.arena.alloc(Expr::Binary("<", counter, limit))
                    }
                    _ => condition,
                };
                self.test(condition, None);
                self.perhaps(|this| this.block(body));
                self.frame().loops -= 1;
                self.breaks = outer;
            }
            Stmt::Switch(selector, body) => return self.switch(selector, body),
            Stmt::Case(_) | Stmt::Default | Stmt::Label(_) => {}
            Stmt::Goto(label) => {
                self.frame().targets.push(label);
                return false;
            }
            Stmt::Break => {
                self.breaks = true;
                return false;
            }
            Stmt::Return(
                test @ (Expr::Unary("!", _)
                | Expr::Binary("&&" | "||" | "==" | "!=" | "<" | "<=" | ">" | ">=", ..)),
            ) => {
                let wanted = self.frame().wanted;
                let holds = self.test(test, wanted);
                self.frame()
                    .returned
                    .push(holds.map_or(Value::Unknown, |it| Value::Number(it.into(), None)));
                return false;
            }
            Stmt::Return(expr) => {
                let (value, returns) = (self.evaluate(expr).0, self.frame().function.returns);
                let value = self.convert(value, returns);
                self.frame().returned.push(value);
                return false;
            }
        }
        true
    }

    fn branch(&mut self, condition: &'a Expr<'a>, yes: &'a [Stmt<'a>], no: &'a [Stmt<'a>]) -> bool {
        let result = self.frame().wanted;
        let wanted = match (is_refusal(yes, result), is_refusal(no, result)) {
            (true, false) => Some(false),
            (false, true) => Some(true),
            _ => None,
        };
        self.last_word = None;
        if let Some(holds) = self.test(condition, wanted) {
            return self.block(if holds { yes } else { no });
        }
        // After `if (id < 0)`, the variable holds an error and no handle.
        let failed = match condition {
            Expr::Binary("<", Expr::Name(name), Expr::Number(0)) => self.local(name),
            _ => None,
        };
        let before = failed.map(|it| (it.slot, self.stored.remove(&it.slot)));
        let keyword = self.keyword;
        self.keyword = self.last_word.filter(|_| wanted != Some(false)).or(keyword);
        let yes_goes_on = match wanted {
            Some(true) => self.block(yes),
            _ => self.perhaps(|this| this.block(yes)),
        };
        self.keyword = keyword;
        if let Some((slot, Some(stored))) = before {
            self.stored.insert(slot, stored);
        }
        let no_goes_on = match wanted {
            Some(false) => self.block(no),
            _ => self.perhaps(|this| this.block(no)),
        };
        // What follows `if (!attribute) return 0;` is not for every call.
        if !yes_goes_on && wanted.is_none() && failed.is_none() {
            self.doubt += 1;
        }
        yes_goes_on || no_goes_on
    }

    fn switch(&mut self, selector: &'a Expr<'a>, body: &'a [Stmt<'a>]) -> bool {
        let selector = self.evaluate(selector).0;
        let start = selector.number().map(|number| {
            let matching = body.iter().position(|it| match it {
                Stmt::Case(ends) => {
                    let [first, last] = ends.each_ref().map(|it| self.evaluate(it).0.number());
                    let range = first
                        .zip(last)
                        .map(|(first, last)| first as u32..=last as u32);
                    range.is_some_and(|it| it.contains(&(number as u32)))
                }
                _ => false,
            });
            matching.or_else(|| body.iter().position(|it| matches!(it, Stmt::Default)))
        });
        let outer = (self.frame().locals.len(), self.doubt);
        let outer_breaks = std::mem::replace(&mut self.breaks, false);
        let mut is_reached = false;
        for (at, statement) in body.iter().enumerate() {
            match (statement, start) {
                (Stmt::Case(_) | Stmt::Default, Some(start)) => is_reached |= start == Some(at),
                (Stmt::Case(ends), None) => {
                    let ends = ends.each_ref().map(|it| self.evaluate(it).0);
                    self.note_case(selector, ends);
                    (is_reached, self.doubt) = (true, outer.1 + 1);
                }
                (Stmt::Default, None) => (is_reached, self.doubt) = (true, outer.1 + 1),
                (Stmt::Label(label), _) => is_reached |= self.frame().targets.contains(label),
                (Stmt::Declare(variable, _), _) if !is_reached => {
                    self.declare(variable.name, variable.ty);
                }
                _ => is_reached = is_reached && self.statement(statement),
            }
        }
        self.frame().locals.truncate(outer.0);
        self.doubt = outer.1;
        let breaks = std::mem::replace(&mut self.breaks, outer_breaks);
        is_reached || breaks || start.flatten().is_none()
    }
}

/// Whether a branch makes the request fail. `wanted` is what the caller needs the result to be.
fn is_refusal(branch: &[Stmt<'_>], wanted: Option<bool>) -> bool {
    const FAILURES: &[&str] = &[
        "err", "fail", "out", "bad", "inval", "unlock", "free", "exit", "put",
    ];
    branch.iter().any(|statement| match statement {
        Stmt::Return(Expr::Name("true") | Expr::Number(1)) => wanted == Some(false),
        Stmt::Return(Expr::Number(0)) => wanted == Some(true),
        Stmt::Return(Expr::Name("false") | Expr::Cast(_, Expr::Number(0))) => wanted != Some(false),
        Stmt::Return(Expr::Name("err" | "error" | "ret" | "retval" | "rc" | "r" | "res")) => true,
        Stmt::Return(value) => is_error(value),
        Stmt::Expr(Expr::Assign(_, value)) => is_error(value),
        Stmt::Goto(label) => FAILURES.iter().any(|it| label.contains(it)),
        _ => false,
    })
}

fn is_error(expr: &Expr<'_>) -> bool {
    match expr {
        Expr::Unary("-", Expr::Name(name)) => name.starts_with('E') || name.contains("_ERR_"),
        Expr::Unary("-", Expr::Number(1)) => true,
        Expr::Call(Expr::Name("ERR_PTR" | "PTR_ERR" | "ERR_CAST" | "invalf" | "invalfc"), _) => {
            true
        }
        _ => false,
    }
}
