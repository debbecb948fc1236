//! Numbers, ranges, flag sets and resources.

use rustc_hash::FxHashSet;

use super::types::{Position, too_deep};
use super::{Compiler, MAX_SIZE};
use crate::ast::{Atom, Body, Decl, Expr, MAX_NESTING};
use crate::errors::{Checked, Mistake};
use crate::scope::{Namespace, POINTER_SIZE};
use crate::{Abi, IntValues, Resource, ResourceId, lexer};

/// Takes the place of a constant with no value. No call that reaches it is ever made.
const STAND_IN: u64 = 1;

/// A flag set with the sets inside it spelled out.
#[derive(Default)]
pub(super) struct FlagSet<'a> {
    numbers: Vec<u64>,
    pub strings: Vec<Vec<u8>>,
    missing: Option<&'a str>,
    /// Whether it lacks a value that it has on x86-64.
    partial: bool,
}

impl<'a> Compiler<'a> {
    pub(super) fn constant(&self, name: &'a str) -> Option<u64> {
        let recorded = match self.abi {
            _ if name == POINTER_SIZE => Some(self.pointer_bytes.into()),
            Abi::Amd64 => self.consts.get(name),
            Abi::I386 => self.consts.get_32(name),
        };
        recorded.or_else(|| match self.scope.get(Namespace::Define, name)?.body {
            // C reads other numbers that start with a zero as octal.
            Body::Define(text) if text == "0" || text.starts_with("0x") => lexer::number(text),
            Body::Define(text) if !text.starts_with(['0', '+']) => lexer::number(text),
            _ => None,
        })
    }

    fn head_value(&mut self, expr: &Expr<'a>) -> Checked<u64> {
        match expr.head {
            Atom::Number(value) => Ok(value),
            Atom::Name(name) if expr.args.is_empty() => {
                Ok(self.constant(name).unwrap_or_else(|| {
                    self.missing.get_or_insert(name);
                    STAND_IN
                }))
            }
            _ => Err(expr
                .span
                .mistake("expected a number or the name of a constant")),
        }
    }

    pub(super) fn value(&mut self, expr: &Expr<'a>) -> Checked<u64> {
        if !expr.is_bare() {
            return Err(expr
                .span
                .mistake("expected a number or the name of a constant"));
        }
        self.head_value(expr)
    }

    /// `min:max`, or one value that is both. Either bound may be negative.
    pub(super) fn range(&mut self, expr: &Expr<'a>) -> Checked<(u64, u64)> {
        let (min, max) = match &expr.colons[..] {
            [] => self.value(expr).map(|value| (value, value))?,
            [max] if expr.args.is_empty() => (self.head_value(expr)?, self.value(max)?),
            _ => return Err(expr.span.mistake("expected a range such as `1:8`")),
        };
        if self.missing.is_some() {
            return Ok((STAND_IN, STAND_IN));
        }
        if min > max && min as i64 > max as i64 {
            return Err(expr.span.mistake("this range ends before it starts"));
        }
        Ok((min, max))
    }

    /// A range of sizes or lengths.
    pub(super) fn count(&mut self, expr: &Expr<'a>) -> Checked<(u64, u64)> {
        let (min, max) = self.range(expr)?;
        if min.max(max) > MAX_SIZE {
            return Err(expr
                .span
                .mistake(format!("a size must be between 0 and {MAX_SIZE}")));
        }
        Ok((min, max))
    }

    pub(super) fn size(&mut self, expr: &Expr<'a>) -> Checked<u64> {
        self.value(expr)?;
        Ok(self.count(expr)?.0)
    }

    pub(super) fn set_named(&self, expr: &Expr<'a>) -> Option<&'a Decl<'a>> {
        self.scope.get(Namespace::Flags, expr.word()?)
    }

    pub(super) fn flag_set(&mut self, decl: &'a Decl<'a>) -> Checked<FlagSet<'a>> {
        let mut set = FlagSet::default();
        self.gather(decl, &mut set, 0)?;
        if !set.strings.is_empty() && (!set.numbers.is_empty() || set.missing.is_some()) {
            return Err(decl
                .span
                .mistake(format!("`{}` mixes strings with numbers", decl.name)));
        }
        let mut seen = FxHashSet::default();
        set.numbers.retain(|&value| seen.insert(value));
        Ok(set)
    }

    fn gather(&mut self, decl: &'a Decl<'a>, set: &mut FlagSet<'a>, depth: usize) -> Checked<()> {
        let Body::Flags(values) = &decl.body else {
            return Ok(());
        };
        if depth > MAX_NESTING {
            return Err(too_deep(decl));
        }
        self.spend(values.len(), decl.span)?;
        for value in values {
            match value.head {
                Atom::Number(number) => set.numbers.push(number),
                Atom::Text(ref text) => {
                    self.spend(text.len() / 16, decl.span)?;
                    set.strings.push(text.to_vec());
                }
                Atom::Name(name) => match (self.set_named(value), self.constant(name)) {
                    (Some(inner), _) => self.gather(inner, set, depth + 1)?,
                    (None, Some(number)) => set.numbers.push(number),
                    (None, None) => {
                        set.missing = set.missing.or(Some(name));
                        set.partial |= self.consts.get(name).is_some();
                    }
                },
            }
        }
        Ok(())
    }

    pub(super) fn flags(&mut self, name: &Expr<'a>) -> Checked<IntValues> {
        let decl = self.set_named(name).ok_or_else(|| unknown_set(name))?;
        let set = self.flag_set(decl)?;
        if !set.strings.is_empty() {
            let mistake = name
                .span
                .mistake(format!("`{}` is a set of strings", decl.name));
            return Err(mistake.help(format!("use it as `string[{}]`", decl.name)));
        }
        if set.numbers.is_empty() || set.partial {
            self.missing = self.missing.or(set.missing);
            return Ok(IntValues::Any);
        }
        Ok(IntValues::Flags {
            bitmask: is_bitmask(&set.numbers),
            values: set.numbers,
        })
    }

    pub(super) fn resource(&mut self, decl: &'a Decl<'a>, depth: usize) -> Checked<ResourceId> {
        if let Some(&id) = self.resources.get(decl.name) {
            return Ok(id);
        }
        let Body::Resource { base, special: own } = &decl.body else {
            return Err(decl
                .span
                .mistake(format!("`{}` is not a resource", decl.name)));
        };
        if depth > MAX_NESTING {
            return Err(too_deep(decl));
        }
        let (parent, format, mut special) = match self.resource_named(base) {
            Some(parent) => {
                let id = self.resource(parent, depth + 1)?;
                if self.target.lineage(id).count() > MAX_NESTING {
                    return Err(too_deep(decl));
                }
                (
                    Some(id),
                    self.target[id].format,
                    self.target[id].special.clone(),
                )
            }
            None => (
                None,
                self.base(Some(base), Position::Element, base.span)?,
                Vec::new(),
            ),
        };
        for value in own {
            let value = self.value(value)?;
            if self.missing.take().is_none() {
                special.push(value);
            }
        }
        if special.is_empty() {
            special.push(0);
        }
        self.spend(special.len(), decl.span)?;
        let id = ResourceId(self.target.resources.len() as u32);
        let constants = self.special_constants(parent, own);
        self.target.resources.push(Resource {
            name: decl.name.into(),
            parent,
            format,
            special,
            constants,
            wildcard: false,
        });
        self.resources.insert(decl.name, id);
        Ok(id)
    }

    fn resource_named(&self, expr: &Expr<'a>) -> Option<&'a Decl<'a>> {
        let decl = self.scope.get(Namespace::Type, expr.word()?)?;
        matches!(decl.body, Body::Resource { .. }).then_some(decl)
    }
}

pub(super) fn unknown_set(name: &Expr<'_>) -> Mistake {
    match name.word() {
        Some(word) => (name.span.mistake(format!("unknown set `{word}`")))
            .help(format!("declare it as `{word} = FIRST, SECOND`")),
        None => name.span.mistake("expected the name of a set"),
    }
}

/// Real masks hold a few compound values, such as `O_SYNC`, so most values being single bits is
/// enough. A run such as 1, 2, 3, 4 is an enumeration all the same.
fn is_bitmask(values: &[u64]) -> bool {
    let set: Vec<u64> = values.iter().copied().filter(|&value| value != 0).collect();
    let union = set.iter().fold(0, |all, value| all | value);
    let disjoint =
        set.iter().map(|v| u64::from(v.count_ones())).sum::<u64>() == u64::from(union.count_ones());
    let is_run = set.iter().all(|&value| value <= set.len() as u64);
    let single_bits = set.iter().filter(|value| value.is_power_of_two()).count();
    set.len() > 1 && (disjoint || (!is_run && single_bits * 3 >= set.len() * 2))
}
