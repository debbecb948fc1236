//! Decides which calls are worth following, and follows them.

use super::value::{Typed, unknown};
use super::walk::MAX_STEPS;
use super::{Data, Place, Value, Walk};
use crate::c::{Expr, Function, Ty, Variable};

const MAX_DEPTH: usize = 12;
/// A call that gets no input may still make a handle or a file. Such side calls get this much of a
/// walk: so many steps in all, so many calls deep, and so many visits to one function.
const MAX_SIDE_STEPS: usize = MAX_STEPS / 40;
const MAX_SIDE_DEPTH: usize = 3;
const MAX_SIDE_VISITS: u8 = 3;
/// The most functions that one call through a pointer is taken to reach.
const MAX_CALLEES: usize = 64;

impl<'a> Walk<'_, 'a> {
    /// The request fails unless the result is as `wanted`.
    pub(super) fn call(
        &mut self,
        whole: &'a Expr<'a>,
        callee: &'a Expr<'a>,
        written: &'a [Expr<'a>],
        wanted: Option<bool>,
    ) -> Typed<'a> {
        let name = match *callee {
            Expr::Name(name) if self.local(name).is_none() => name,
            _ => "",
        };
        if matches!(name, "__ioctl" | "__offset") {
            let scope = self.scope();
            let number = self.program.constant(whole, scope);
            return (
                number.map_or(Value::Unknown, |it| Value::Number(it, None)),
                Ty::Unknown,
            );
        }
        let plain = name.trim_start_matches('_');
        if let Some(result) = self.single_transfer(plain, written) {
            return result;
        }
        let arguments = Vec::from_iter(written.iter().map(|it| self.evaluate(it)));
        let values = Vec::from_iter(arguments.iter().map(|it| it.0));
        if let Some(is_wanted) = self.watched {
            if is_wanted(name) {
                self.found.calls.push((name, values));
            }
            return unknown();
        }
        let known = (self.transfer(plain, &arguments))
            .or_else(|| self.netlink_call(plain, &arguments))
            .or_else(|| self.text_call(plain, &values).map(|it| (it, Ty::Unknown)))
            .or_else(|| self.library_call(plain, &arguments));
        if let Some(result) = known {
            return result;
        }
        let callees = self.callees(callee, &values);
        let (mut returned, mut is_followed) = (Vec::new(), false);
        for &function in &callees {
            let doubt = self.doubt;
            self.doubt += usize::from(callees.len() > 1);
            if let Some(values) = self.follow(function, &arguments, wanted) {
                returned.extend(values);
                is_followed = true;
            }
            self.doubt = doubt;
        }
        if !is_followed {
            let is_handler =
                name.is_empty() || values.iter().any(|it| matches!(it, Value::Command(..)));
            arguments
                .iter()
                .for_each(|&it| self.note_escape(it, is_handler));
        }
        let ty = callees.first().map_or(Ty::Unknown, |it| it.returns);
        (self.best_of(&returned), ty)
    }

    fn callees(&mut self, callee: &'a Expr<'a>, arguments: &[Value<'a>]) -> Vec<&'a Function<'a>> {
        let value = self.evaluate(callee).0;
        let mut all = Vec::from_iter(value.choices().iter().filter_map(|it| it.function()));
        // A call through a table of operations reaches what any such table has there. The tables
        // that are left out are described by themselves.
        if let Value::Of(slot) = value
            && let Place::Member(record, member) = self.slots.place(slot)
            && !matches!(
                record,
                "file_operations"
                    | "proc_ops"
                    | "block_device_operations"
                    | "tty_operations"
                    | "proto_ops"
                    | "proto"
            )
            && arguments.iter().any(|&it| self.is_followed(it))
        {
            let has_command = arguments.iter().any(|it| matches!(it, Value::Command(..)));
            for table in Data::all(self.program, record) {
                let function = table.member(self.program, member).function();
                all.extend(function.filter(|it| has_command || self.is_near(it)));
            }
            all.dedup_by_key(|it| std::ptr::from_ref(*it));
            // Each gives the same attributes another meaning.
            let has_attributes = arguments.iter().any(|&it| {
                matches!(
                    self.contents(it),
                    Value::Attribute(_) | Value::Attributes(_)
                )
            });
            if all.len() > if has_attributes { 2 } else { MAX_CALLEES / 4 } {
                all.clear();
            }
        }
        all.truncate(MAX_CALLEES);
        all
    }

    /// Whether a function belongs to the same part of the kernel as its caller.
    fn is_near(&mut self, function: &Function<'a>) -> bool {
        let scope = self.scope();
        let [own, other] = [scope, function.scope].map(|it| self.program.part(it));
        !function.is_library && (scope == function.scope || own == other)
    }

    /// Whether an argument leads to more of the input than one number.
    fn leads_to_input(&self, (value, ty): Typed<'a>) -> bool {
        let tag = ty.innermost_tag().map(|it| it.0);
        match self.contents(value) {
            _ if tag.is_some_and(|it| it == "genl_info" || self.passed.contains_key(it)) => true,
            Value::Of(slot) | Value::From(slot, _) if self.slots.is_input(slot) => {
                slot == self.found.argument || matches!(ty, Ty::Pointer { .. })
            }
            _ => self.is_followed(value),
        }
    }

    fn is_carrier(&self, ty: Ty<'a>) -> bool {
        ty.innermost_tag()
            .is_some_and(|it| self.carriers.contains(it.0))
    }

    fn follow(
        &mut self,
        function: &'a Function<'a>,
        arguments: &[Typed<'a>],
        wanted: Option<bool>,
    ) -> Option<Vec<Value<'a>>> {
        let is_running = self
            .frames
            .iter()
            .any(|it| std::ptr::eq(it.function, function));
        if is_running || self.frames.len() >= MAX_DEPTH {
            return None;
        }
        let is_near = self.is_near(function);
        // What takes any memory, as `kfree` does, knows nothing of the input.
        let takes_anything = |it: &Variable<'_>| {
            matches!(
                it.ty,
                Ty::Pointer {
                    to: Ty::Void,
                    user: false
                }
            )
        };
        let mut pairs = arguments.iter().zip(function.parameters);
        let gets_input = pairs.any(|(&it, parameter)| {
            (is_near || !takes_anything(parameter)) && {
                self.leads_to_input(it)
                    || is_near && (self.is_followed(it.0) || self.is_carrier(it.1))
            }
        });
        let (depth, steps) = (self.side_depth, self.steps);
        if gets_input {
            self.side_depth = 0;
        } else {
            if !is_near || depth >= MAX_SIDE_DEPTH || self.side_steps > MAX_SIDE_STEPS {
                return None;
            }
            let visits = self.side_visits.entry(function).or_default();
            if *visits >= MAX_SIDE_VISITS {
                return None;
            }
            *visits += 1;
            self.side_depth += 1;
        }
        let returned = self.enter(
            function,
            &Vec::from_iter(arguments.iter().map(|it| it.0)),
            wanted,
        );
        self.side_depth = depth;
        if !gets_input && depth == 0 {
            self.side_steps += self.steps - steps;
        }
        Some(returned)
    }

    /// Only another handler takes a pointer as an integer.
    fn note_escape(&mut self, (value, ty): Typed<'a>, is_handler: bool) {
        match self.contents(value) {
            Value::Of(_) if matches!(ty, Ty::Int { .. }) && !is_handler => {}
            Value::Of(slot) | Value::Attribute(slot) | Value::Attributes(slot)
                if self.slots.is_input(slot) =>
            {
                self.facts(slot).escapes = true;
            }
            // The callee may fill the variable in.
            Value::Address(slot)
                if self.slots.place(slot) == Place::Local
                    && ty.element().is_some_and(Ty::is_scalar)
                    && !self
                        .stored
                        .get(&slot)
                        .is_some_and(|it| self.is_followed(it.value)) =>
            {
                self.store(slot, Value::Unknown);
            }
            _ => {}
        }
    }
}
