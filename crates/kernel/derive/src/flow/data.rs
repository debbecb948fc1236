//! The values that initializers give to the kernel's tables.

use super::Value;
use crate::c::{Expr, Key, Object, Program, Scope, Ty};

/// An initialised struct or array, or a part of one.
#[derive(Debug)]
pub struct Data<'a> {
    /// That of the whole variable.
    pub name: &'a str,
    pub ty: Ty<'a>,
    pub scope: Scope,
    /// Whether its numbers stay as they are, as those of a constant or of a table's row do.
    pub is_fixed: bool,
    items: &'a [(Key<'a>, Expr<'a>)],
}

pub struct Row<'a> {
    pub position: i64,
    pub label: Option<&'a str>,
    pub value: Value<'a>,
}

/// Pointers that are initialised with each other would never end.
const MAX_STEPS: usize = 8;

impl<'a> Data<'a> {
    /// What a variable starts as.
    pub fn of(program: &mut Program<'a>, object: &'a Object<'a>) -> Value<'a> {
        Self::start(object).value(program, &object.value, object.ty, 0)
    }

    /// Every initialised struct of this name, whether it stands alone or in an array.
    pub fn all(program: &mut Program<'a>, tag: &str) -> Vec<&'a Self> {
        let mut all = Vec::new();
        for object in program.objects_of(tag).to_vec() {
            match (Self::of(program, object), object.ty) {
                (Value::Data(data), Ty::Record(_) | Ty::Tag(_)) => all.push(data),
                (Value::Data(data), Ty::Array(Ty::Record(_) | Ty::Tag(_), _)) => {
                    all.extend(data.rows(program).iter().filter_map(|it| it.value.data()));
                }
                _ => {}
            }
        }
        all
    }

    fn start(object: &Object<'a>) -> Self {
        Self {
            name: object.name,
            ty: object.ty,
            scope: object.scope,
            is_fixed: object.is_const,
            items: &[],
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.items, other.items)
    }

    /// Whether it starts as all zeros, and so is state and no table.
    pub fn is_empty(&self) -> bool {
        matches!(
            self.items,
            [] | [(
                _,
                Expr::Number(0) | Expr::List([]) | Expr::Cast(_, Expr::Number(0))
            )]
        )
    }

    pub fn is_table(&self) -> bool {
        matches!(self.ty, Ty::Array(..))
    }

    /// Whether it is a struct of this name, or an array of them.
    pub fn holds(&self, tag: &str) -> bool {
        self.ty.innermost_tag().is_some_and(|it| it.0 == tag)
    }

    fn value(
        &self,
        program: &mut Program<'a>,
        expr: &Expr<'a>,
        ty: Ty<'a>,
        steps: usize,
    ) -> Value<'a> {
        let scope = self.scope;
        if let Some(number) = program.constant(expr, scope) {
            return Value::Number(number, expr.first_name());
        }
        match *expr {
            _ if steps > MAX_STEPS => Value::Unknown,
            Expr::Text(text) => Value::Text(text),
            Expr::List(items) => Value::Data(program.arena.alloc(Self {
                ty: program.complete(ty, scope),
                is_fixed: self.is_fixed || self.is_table(),
                items,
                ..*self
            })),
            Expr::Cast(ty, inner) => self.value(program, inner, *ty, steps),
            Expr::Unary("&", inner) => self.value(program, inner, ty, steps),
            Expr::Choice([condition, yes, no]) => match program.constant(condition, scope) {
                Some(0) => self.value(program, no, ty, steps),
                _ => self.value(program, yes, ty, steps),
            },
            Expr::Index(table, index) => {
                let table = self.value(program, table, ty, steps + 1).data();
                match (table, program.constant(index, scope)) {
                    (Some(table), Some(at)) => table.row(program, at),
                    _ => Value::Unknown,
                }
            }
            Expr::Name(name) => {
                if let Some(function) = program.function(name, scope) {
                    Value::Function(function)
                } else if let Some(object) = program.object(name, scope) {
                    Self::start(object).value(program, &object.value, object.ty, steps + 1)
                } else if let Some(meaning) = program.meaning(name, scope) {
                    self.value(program, meaning, ty, steps + 1)
                } else {
                    Value::Unknown
                }
            }
            _ => Value::Unknown,
        }
    }

    /// The initializer of a member, which may be given by name or by position.
    fn item(&self, program: &Program<'a>, name: &str) -> Option<&'a Expr<'a>> {
        let members = program.record(self.ty, self.scope).map(|it| it.members);
        let position = members.and_then(|all| all.iter().position(|it| it.name == name));
        let found = self.items.iter().rev().find(|(key, _)| match *key {
            Key::Member(member) => member == name,
            Key::Position(at, _) => position.is_some_and(|it| it as i64 == at),
        });
        found.map(|(_, expr)| expr)
    }

    pub fn member(&self, program: &mut Program<'a>, name: &str) -> Value<'a> {
        let Some(expr) = self.item(program, name) else {
            return Value::Unknown;
        };
        let member = program
            .record(self.ty, self.scope)
            .and_then(|it| it.member(name));
        self.value(program, expr, member.map_or(Ty::Unknown, |it| it.1.ty), 0)
    }

    /// The name that a member is initialised with, even if nothing is known of what it names.
    pub fn member_name(&self, program: &Program<'a>, name: &str) -> Option<&'a str> {
        self.item(program, name)?.first_name()
    }

    /// Follows the names from member to member.
    pub fn path(&'a self, program: &mut Program<'a>, names: &[&str]) -> Value<'a> {
        names
            .iter()
            .fold(Value::Data(self), |value, name| match value {
                Value::Data(data) => data.member(program, name),
                _ => Value::Unknown,
            })
    }

    /// The values of all members.
    pub fn members(&self, program: &mut Program<'a>) -> Vec<Value<'a>> {
        let items = self.items.iter();
        (items.map(|(_, expr)| self.value(program, expr, Ty::Unknown, 0))).collect()
    }

    pub fn rows(&self, program: &mut Program<'a>) -> Vec<Row<'a>> {
        let ty = self.ty.element().unwrap_or(Ty::Unknown);
        let rows = self.items.iter().filter_map(|(key, expr)| match *key {
            Key::Position(position, label) => Some(Row {
                position,
                label,
                value: self.value(program, expr, ty, 0),
            }),
            Key::Member(_) => None,
        });
        rows.collect()
    }

    pub fn row(&self, program: &mut Program<'a>, position: i64) -> Value<'a> {
        let mut items = self.items.iter().rev();
        match items.find(|(key, _)| matches!(key, Key::Position(at, _) if *at == position)) {
            Some((_, expr)) => {
                self.value(program, expr, self.ty.element().unwrap_or(Ty::Unknown), 0)
            }
            None => Value::Unknown,
        }
    }
}
