//! The results that a program's calls pass on.

use std::collections::BTreeMap;

use kernel_protocol::step::Operand;

use crate::expr::Expr;
use crate::literals::{literal, narrowed};

/// What a call yields when it fails.
pub const FAILED: u64 = u64::MAX;

pub struct Variable {
    pub name: String,
    /// What it holds unless its call has succeeded. If all its uses have the same fallback, it
    /// holds that, and they need no test. Otherwise it holds [`FAILED`].
    pub unset: u64,
}

/// By slot.
#[derive(Default)]
pub struct Variables(pub BTreeMap<u8, Variable>);

/// What a slot's variable should hold when it is unset, given all that the program passes.
pub fn unset(slot: u8, operands: &[Operand]) -> u64 {
    let mut uses = operands.iter().filter_map(|operand| match *operand {
        Operand::Result {
            slot: used,
            fallback,
            divide,
            add,
        } if used == slot => Some((divide <= 1 && add == 0).then_some(fallback)),
        _ => None,
    });
    let first = uses.next().flatten();
    let common = first.filter(|_| uses.all(|other| other == first));
    common.unwrap_or(FAILED)
}

impl Variables {
    /// For a place of `bits` bits.
    pub fn expr(&self, operand: Operand, bits: u32) -> Expr {
        let number = |value| literal(narrowed(value, bits), false);
        let (slot, fallback, divide, add) = match operand {
            Operand::Const(value) => return Expr::atom(number(value)),
            Operand::Result {
                slot,
                fallback,
                divide,
                add,
            } => (slot, fallback, divide, add),
        };
        let Variable { name, unset } = &self.0[&slot];
        let value = match (divide, add) {
            (..=1, 0) if fallback == *unset => return Expr::atom(name),
            (..=1, 0) => name.clone(),
            (..=1, _) => format!("(u64){name} + {}", literal(add, true)),
            (_, 0) => format!("(u64){name} / {}", literal(divide, true)),
            _ => format!(
                "(u64){name} / {} + {}",
                literal(divide, true),
                literal(add, true)
            ),
        };
        // The cast keeps a negative fall-back from becoming a constant that overflows its field.
        let value = match value == *name {
            true => value,
            false => format!("(long)({value})"),
        };
        Expr::atom(format!("{name} == -1 ? {} : {value}", number(fallback)))
    }
}
