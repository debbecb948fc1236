//! The values of constant expressions.

use super::expand::Mode;
use super::parser::Parser;
use super::{Expr, Program, Scope, Ty};

/// Names that stand for each other would never end.
const MAX_NAMES: usize = 24;

/// What `_IOW('x', 1, struct y)` and the like say.
#[derive(Clone, Copy)]
pub struct IoctlMacro<'a> {
    pub number: u32,
    pub argument: Option<Ty<'a>>,
}

pub fn unary(operator: &str, value: i64) -> Option<i64> {
    match operator {
        "-" => Some(value.wrapping_neg()),
        "+" => Some(value),
        "~" => Some(!value),
        "!" => Some((value == 0).into()),
        _ => None,
    }
}

pub fn binary(operator: &str, left: i64, right: i64) -> Option<i64> {
    Some(match operator {
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => (left as u64).checked_shr(right.try_into().ok()?)? as i64,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<" => (left < right).into(),
        "<=" => (left <= right).into(),
        ">" => (left > right).into(),
        ">=" => (left >= right).into(),
        _ => return None,
    })
}

impl<'a> Program<'a> {
    pub fn constant(&mut self, expr: &Expr<'a>, scope: Scope) -> Option<i64> {
        self.fold(expr, scope, 0)
    }

    fn fold(&mut self, expr: &Expr<'a>, scope: Scope, names: usize) -> Option<i64> {
        let mut fold = |inner| self.fold(inner, scope, names);
        match *expr {
            Expr::Number(value) => Some(value),
            Expr::Name(name) if names < MAX_NAMES => {
                match self.enumerators.get(name, self.unit(scope)) {
                    Some(found) => Some(found.value),
                    None => {
                        let meaning = self.meaning(name, scope)?;
                        self.fold(meaning, scope, names + 1)
                    }
                }
            }
            Expr::Unary(operator, inner) => unary(operator, fold(inner)?),
            Expr::Binary(operator, left, right) => binary(operator, fold(left)?, fold(right)?),
            Expr::Choice([condition, yes, no]) => match fold(condition)? {
                0 => fold(no),
                _ => fold(yes),
            },
            Expr::Cast(ty, inner) => Some(ty.narrow(fold(inner)?)),
            Expr::SizeOf(inner) => Some(self.type_of(inner, scope)?.size()? as i64),
            Expr::Call(Expr::Name("__ioctl"), [direction, kind, number, size]) => {
                Some(fold(direction)? << 30 | fold(size)? << 16 | fold(kind)? << 8 | fold(number)?)
            }
            Expr::Call(Expr::Name("__offset"), [ty, Expr::Name(member)]) => {
                let ty = self.type_of(ty, scope)?;
                Some(self.record(ty, scope)?.member(member)?.1.offset as i64)
            }
            _ => None,
        }
    }

    fn type_of(&self, expr: &Expr<'a>, scope: Scope) -> Option<Ty<'a>> {
        let ty = match *expr {
            Expr::Type(ty) | Expr::Cast(ty, _) => *ty,
            Expr::Text(text) => {
                Ty::Array(&const { Ty::int(1, false) }, Some(text.len() as u64 + 1))
            }
            Expr::Name(name) => self.object(name, scope)?.ty,
            Expr::Index(inner, _) | Expr::Unary("*", inner) => {
                self.type_of(inner, scope)?.element()?
            }
            Expr::Member(inner, name) => {
                let record = self.record(self.type_of(inner, scope)?, scope)?;
                record.member(name)?.1.ty
            }
            _ => return None,
        };
        Some(self.complete(ty, scope))
    }

    /// The expression that a macro without arguments stands for.
    pub fn meaning(&mut self, name: &str, scope: Scope) -> Option<&'a Expr<'a>> {
        let found = self.find_past_macro(name, scope);
        let found = found.filter(|it| !it.takes_arguments())?;
        if found.meaning.get().is_none() {
            // Parsing evaluates constants, and may come back to this one.
            found.meaning.set(Some(&Expr::Unknown));
            let tokens = self.expand(found.body, scope, Mode::Declaration);
            let file = self.unit(scope).file;
            let parsed = Parser::new(self, &tokens, scope, file).expression();
            (found.meaning).set(Some(self.arena.alloc(parsed.unwrap_or(Expr::Unknown))));
        }
        found.meaning.get()
    }

    /// `None` unless the constant is made with `_IO` or its kin.
    pub fn ioctl(&mut self, name: &'a str, scope: Scope) -> Option<IoctlMacro<'a>> {
        let mut expr = Expr::Name(name);
        for _ in 0..MAX_NAMES {
            expr = match expr {
                Expr::Name(name) => match self.enumerators.get(name, self.unit(scope)) {
                    Some(found) => *found.given?,
                    None => *self.meaning(name, scope)?,
                },
                Expr::Cast(_, inner) => *inner,
                Expr::Call(Expr::Name("__ioctl"), [.., size]) => {
                    return Some(IoctlMacro {
                        number: self.constant(&expr, scope)? as u32,
                        argument: match size {
                            Expr::SizeOf(inner) => self.type_of(inner, scope),
                            _ => None,
                        },
                    });
                }
                _ => return None,
            };
        }
        None
    }

    /// The `_IO` constants that a unit sees, each with whether the kernel's own headers have it.
    pub fn ioctl_names(&self, scope: Scope) -> Vec<(&'a str, bool)> {
        let seen = (self.ioctl_names.iter()).filter(|(file, _)| self.unit(scope).sees(*file));
        seen.map(|&(file, name)| (name, self.files[file].is_library))
            .collect()
    }
}

impl Ty<'_> {
    /// The value after a cast to this type.
    pub fn narrow(self, value: i64) -> i64 {
        let Self::Int { bytes, signed, .. } = self else {
            return value;
        };
        let spare = 64 - u32::from(bytes.min(8)) * 8;
        match signed {
            true => value << spare >> spare,
            false => ((value as u64) << spare >> spare) as i64,
        }
    }
}
