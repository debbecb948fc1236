//! Numbers, by their names where they have any.

use std::cmp::Reverse;

use syzlang::{IntValues, Kind, Type};

use crate::expr::Expr;
use crate::literals::{is_negative, literal, narrowed};
use crate::names::Constants;

/// A constant of a described type, in a place of `bits` bits.
pub struct Number<'a> {
    names: Vec<&'a (String, u64)>,
    /// The bits that no name accounts for.
    rest: u64,
    is_count: bool,
}

impl<'a> Number<'a> {
    pub fn new(ty: &'a Type, value: u64, bits: u32) -> Self {
        let value = narrowed(value, bits);
        let values = match &ty.kind {
            Kind::Int { values, .. } => Some(values),
            _ => None,
        };
        let mut number = Self {
            names: Vec::new(),
            rest: value,
            is_count: match values {
                Some(IntValues::Flags { bitmask: true, .. }) => false,
                Some(IntValues::Any | IntValues::Const(_) | IntValues::Flags { .. }) => value < 256,
                _ => true,
            },
        };
        if let Some(exact) = ty.constants.iter().find(|(_, named)| *named == value) {
            (number.names, number.rest) = (vec![exact], 0);
        } else if let Some(IntValues::Flags { bitmask: true, .. }) = values
            && !is_negative(value)
        {
            let mut masks: Vec<_> = ty.constants.iter().collect();
            masks.sort_by_key(|(_, bits)| Reverse(bits.count_ones()));
            for mask @ (_, bits) in masks {
                if *bits != 0 && !is_negative(*bits) && number.rest & bits == *bits {
                    number.names.push(mask);
                    number.rest &= !bits;
                }
            }
            number.names.sort_by_key(|(_, bits)| *bits);
        }
        number
    }

    pub fn has_name(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether it is a zero with no name.
    pub fn is_blank(&self) -> bool {
        !self.has_name() && self.rest == 0
    }

    pub fn expr(&self, constants: &mut Constants) -> Expr {
        let names = self.names.iter();
        let mut terms: Vec<_> = names
            .map(|(name, value)| constants.name(name, *value))
            .collect();
        if terms.is_empty() || self.rest != 0 {
            terms.push(literal(self.rest, self.is_count));
        }
        match terms.len() {
            1 => Expr::atom(terms.remove(0)),
            _ => Expr::chain(" |", terms.into_iter().map(Expr::atom).collect()),
        }
    }
}
