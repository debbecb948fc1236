//! A call with its arguments, and what it gets in its registers.

use kernel_protocol::Effects;
use kernel_protocol::step::{Encoding, Operand};
use program::Call;
use program::view::{Content, Value};
use syzlang::{CallDef, Kind, Register, Target};

use crate::expr::Expr;
use crate::memory::{Pointees, swapped};
use crate::numbers::Number;
use crate::steps::Steps;
use crate::text::word;

/// One call, with its values and the steps that the agent would take for it.
pub struct LoweredCall<'a> {
    pub target: &'a Target,
    pub source: &'a Call,
    pub def: &'a CallDef,
    pub values: Vec<Value<'a>>,
    pub steps: Steps,
    pub effects: Effects,
    pub replies: Option<program::Replies>,
    /// What it is called when its result is printed.
    pub label: Option<String>,
}

pub fn places(def: &CallDef) -> Vec<Register> {
    let own = (0..def.args.len() as u8).map(|arg| Register { arg, shift: 0 });
    def.registers.map_or(own.collect(), <[_]>::to_vec)
}

pub fn registers<'v, 'a>(
    pointees: &mut Pointees<'_, 'v, 'a>,
    call: &'v LoweredCall<'a>,
    places: &[Register],
) -> Vec<Expr> {
    let mut registers = Vec::new();
    for (index, (place, &operand)) in places.iter().zip(&call.steps.registers).enumerate() {
        let arg = usize::from(place.arg);
        match call.values.get(arg).filter(|_| place.shift == 0) {
            Some(value) if is_step(call.target, value) => {
                if operand != Operand::Const(0) || index + 1 < places.len() {
                    let step = pointees.declared.variables.expr(operand, 64);
                    registers.push(step.with_prefix("/*unused=*/"));
                }
            }
            Some(value) => registers.push(whole(pointees, value, &call.def.args[arg].name)),
            None => registers.push(pointees.declared.variables.expr(operand, 64)),
        }
    }
    registers
}

/// A step only puts a program's calls in a working order. The kernel ignores it.
fn is_step(target: &Target, value: &Value<'_>) -> bool {
    match value.ty.kind {
        Kind::Resource { id, .. } => target.lineage(id).any(|id| target[id].name == "step"),
        _ => false,
    }
}

fn whole<'v, 'a>(pointees: &mut Pointees<'_, 'v, 'a>, value: &'v Value<'a>, name: &str) -> Expr {
    match value.content {
        Content::Pointer { offset, ref to } => pointees.pointer(offset, to),
        Content::Number {
            input: Some(Operand::Const(number)),
            encoding,
            ..
        } => {
            let bits = match encoding {
                Encoding::Big { bytes } => 8 * u32::from(bytes),
                _ => 64,
            };
            let number = Number::new(value.ty, number, bits);
            let expr = swapped(encoding, number.expr(&mut pointees.declared.constants));
            match number.has_name() {
                true => expr,
                false => expr.with_prefix(&format!("/*{}=*/", word(name))),
            }
        }
        Content::Number {
            input: Some(result),
            ..
        } => pointees.declared.variables.expr(result, 64),
        _ => Expr::atom("0"),
    }
}
