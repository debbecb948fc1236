//! A program's calls as statements.

use std::collections::BTreeSet;

use kernel_protocol::step::Operand;
use kernel_protocol::{CallProperties, Effects};
use program::Replies;
use program::view::Content;
use syzlang::Target;

use crate::arguments::{self, LoweredCall};
use crate::declarations::Declarations;
use crate::expr::Expr;
use crate::literals::literal;
use crate::memory::{self, Filling, Pointees};
use crate::names::{Constants, Scope};
use crate::steps::Steps;
use crate::structs::Structs;
use crate::support::Support;
use crate::text::{comment, string};
use crate::variables::{self, FAILED, Variable, Variables};
use crate::{Part, as_pseudo};

/// Collects the constants and the types that the statements use.
pub struct Writer {
    pub declared: Declarations,
    /// The C functions of the pseudo-calls that are used.
    pub functions: BTreeSet<&'static str>,
    reserved: Scope,
}

impl Writer {
    pub fn new(support: &Support) -> Self {
        Self {
            declared: Declarations {
                constants: Constants::beside(support),
                structs: Structs::new(Scope::beside(support)),
                variables: Variables::default(),
            },
            functions: BTreeSet::new(),
            reserved: Scope::beside(support),
        }
    }

    /// With a `label`, each call gets a name that starts with it.
    pub fn statements(&mut self, target: &Target, part: &Part<'_>, label: Option<&str>) -> String {
        let calls = part
            .program
            .calls
            .iter()
            .zip(Steps::of(target, part.program));
        let requests = part.program.netlink_requests(target);
        let calls = calls.enumerate().map(|(index, (call, steps))| LoweredCall {
            target,
            source: call,
            def: &target[call.id],
            values: call.values(target),
            steps,
            effects: part.effects.get(index).copied().unwrap_or_default(),
            replies: requests.get(index).copied().flatten(),
            label: label.map(|label| format!("{label}#{index} {}", target[call.id].name)),
        });
        let calls: Vec<_> = calls.collect();
        self.declared.variables = self.name_results(target, &calls);
        let (mut text, mut was_long) = (String::new(), false);
        for call in &calls {
            let mut lines = self.statement(call);
            let is_long = lines.lines().count() > 1;
            if !text.is_empty() && (is_long || was_long) {
                text.push('\n');
            }
            if lines.lines().count() > 3 && call.def.name.contains('$') {
                lines.insert_str(0, &format!("\t/* {} */\n", comment(call.def.plain_name())));
            }
            text += &lines;
            was_long = is_long;
        }
        text
    }

    fn name_results(&self, target: &Target, calls: &[LoweredCall<'_>]) -> Variables {
        let operands: Vec<_> = calls.iter().flat_map(|it| it.steps.operands()).collect();
        let mut wanted_names = Vec::new();
        for call in calls {
            let returned = match call.def.returns {
                Some(resource) => target[resource].name.clone(),
                None => format!("{}_result", call.def.base_name()),
            };
            wanted_names.extend(call.steps.slot.map(|slot| (slot, returned)));
            for value in &call.values {
                value.walk(&mut |value| {
                    if let Content::Number { defines, .. } = value.content {
                        wanted_names.extend(defines.map(|slot| (slot, value.ty.name.clone())));
                    }
                });
            }
        }
        let mut scope = self.reserved.clone();
        let variables = wanted_names.iter().map(|&(slot, ref wanted)| {
            let (name, unset) = (scope.fresh(wanted), variables::unset(slot, &operands));
            (slot, Variable { name, unset })
        });
        Variables(variables.collect())
    }

    fn statement(&mut self, call: &LoweredCall<'_>) -> String {
        let places = arguments::places(call.def);
        let filling = Filling::of(&call.values, &places);
        let name = call.def.substitute.as_deref();
        let name = name.unwrap_or(call.def.base_name());
        let number = match as_pseudo(call.def).map(|pseudo| pseudo.function) {
            Some(function) => {
                self.functions.insert(function);
                format!("pseudo({function})")
            }
            None => {
                self.declared
                    .constants
                    .call_number(name, call.def.compat, call.steps.number.into())
            }
        };
        let mut pointees = Pointees::new(&mut self.declared, filling);
        let mut arguments = vec![Expr::atom(number)];
        arguments.extend(arguments::registers(&mut pointees, call, &places));
        let mut writes = pointees.statements();
        if filling == Filling::Raw {
            let steps = call.steps.writes();
            writes.extend(steps.filter_map(|step| memory::raw(&self.declared, &step)));
        }
        arguments.extend(self.properties(call));
        let writes: String = writes.iter().map(|write| write.lines(1, ";")).collect();
        writes + &self.with_results(call, Expr::apply("call", arguments))
    }

    fn properties(&self, call: &LoweredCall<'_>) -> Vec<Expr> {
        let properties = call.source.properties;
        let patience = CallProperties::PLAIN.with_patience(call.def.attributes.timeout_ms);
        let numbers = [
            ("compat", call.def.compat.into()),
            ("forks", call.effects.has(Effects::FORKS).into()),
            ("fail_nth", properties.fail_nth),
            ("reruns", properties.rerun),
            ("patience", patience.patience() as u32),
            ("netlink", call.replies.is_some().into()),
            (
                "keeps_replies",
                (call.replies == Some(Replies::Kept)).into(),
            ),
            ("async", properties.concurrent.into()),
        ];
        let set = numbers.into_iter().filter(|&(_, value)| value != 0);
        let set = set.map(|(name, value)| Expr::atom(format!(".{name} = {value}")));
        let mut fields: Vec<_> = set.collect();
        if let Some(slot) = call.steps.slot.filter(|_| properties.concurrent) {
            let name = &self.declared.variables.0[&slot].name;
            fields.push(Expr::atom(format!(".result = &{name}")));
        }
        fields.extend(match call.steps.refusal(call.def.compat) {
            None => None,
            Some((Operand::Const(_), _)) => Some(Expr::atom(".refused = 1")),
            Some((operand, values)) => {
                let tests = values.iter().map(|value| {
                    let passed =
                        Expr::apply("(u32)", vec![self.declared.variables.expr(operand, 64)]);
                    passed.with_prefix(&format!("{value:#x} == "))
                });
                Some(Expr::chain(" ||", tests.collect()).with_prefix(".refused = "))
            }
        });
        let label = call.label.as_ref().map(|label| string(label.as_bytes()));
        fields.extend(label.map(|label| Expr::atom(label).with_prefix(".name = ")));
        fields
    }

    fn with_results(&self, call: &LoweredCall<'_>, expr: Expr) -> String {
        let variable = |slot: u8| &self.declared.variables.0[&slot];
        let declare = |kind: &str, Variable { name, unset }: &Variable| {
            format!("\t{kind} {name} = {};\n", literal(*unset, false))
        };
        let reads = &call.steps.reads;
        let mut text = String::new();
        for &(_, _, slot) in reads {
            text += &declare("long", variable(slot));
        }
        let mut returned = call.steps.slot.map(variable);
        if let Some(awaited) = returned.take_if(|_| call.source.properties.concurrent) {
            text += &declare("volatile long", awaited);
        }
        let (open, close) = match reads.len() {
            1 => ("", ""),
            _ => (" {", "\t}\n"),
        };
        text += &match returned {
            None if reads.is_empty() => expr.lines(1, ";"),
            None => expr.with_prefix("if (").lines(1, &format!(" != -1){open}")),
            Some(Variable { name, .. }) => {
                expr.with_prefix(&format!("long {name} = ")).lines(1, ";")
            }
        };
        if !reads.is_empty() {
            if let Some(Variable { name, .. }) = returned {
                text += &format!("\tif ({name} != -1){open}\n");
            }
            for &(offset, encoding, slot) in reads {
                let assigned = format!("{} = ", variable(slot).name);
                text += &memory::fetched(offset, encoding)
                    .with_prefix(&assigned)
                    .lines(2, ";");
            }
            text += close;
        }
        if let Some(Variable { name, unset }) = returned.filter(|it| it.unset != FAILED) {
            let unset = literal(*unset, false);
            text += &format!("\tif ({name} == -1)\n\t\t{name} = {unset};\n");
        }
        text
    }
}
