//! Expressions, statements and definitions. All of them live in one arena.

use std::cell::OnceCell;

use super::{Scope, Ty};

#[derive(Clone, Copy, Debug)]
pub enum Expr<'a> {
    Unknown,
    Number(i64),
    Text(&'a str),
    Name(&'a str),
    Unary(&'a str, &'a Expr<'a>),
    /// `++` or `--`, before or after.
    Step(&'a Expr<'a>),
    Binary(&'a str, &'a Expr<'a>, &'a Expr<'a>),
    /// `a += b` is read as `a = a + b`.
    Assign(&'a Expr<'a>, &'a Expr<'a>),
    /// `a ? b : c`.
    Choice(&'a [Expr<'a>; 3]),
    Call(&'a Expr<'a>, &'a [Expr<'a>]),
    /// With `.` or `->`.
    Member(&'a Expr<'a>, &'a str),
    Index(&'a Expr<'a>, &'a Expr<'a>),
    Cast(&'a Ty<'a>, &'a Expr<'a>),
    SizeOf(&'a Expr<'a>),
    /// The operand of `sizeof`, or the argument of a macro.
    Type(&'a Ty<'a>),
    Block(&'a [Stmt<'a>]),
    /// An initializer in braces.
    List(&'a [(Key<'a>, Expr<'a>)]),
}

/// Where an initializer puts one of its items.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    Member(&'a str),
    /// With the name of the constant, if one gave the position.
    Position(i64, Option<&'a str>),
}

#[derive(Clone, Copy, Debug)]
pub enum Stmt<'a> {
    Expr(Expr<'a>),
    Declare(Variable<'a>, Option<Expr<'a>>),
    Block(&'a [Stmt<'a>]),
    If(Expr<'a>, &'a [Stmt<'a>], &'a [Stmt<'a>]),
    /// The step of a `for`, the condition and the body.
    Loop(&'a [Expr<'a>; 2], &'a [Stmt<'a>]),
    Switch(Expr<'a>, &'a [Stmt<'a>]),
    /// The first and the last value.
    Case(&'a [Expr<'a>; 2]),
    Default,
    Label(&'a str),
    Goto(&'a str),
    /// Or `continue`.
    Break,
    Return(Expr<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub ty: Ty<'a>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub returns: Ty<'a>,
    pub parameters: &'a [Variable<'a>],
    pub scope: Scope,
    /// Whether it stands in one of the kernel's own include folders.
    pub is_library: bool,
    pub(super) tokens: &'a [&'a str],
    pub(super) body: OnceCell<&'a [Stmt<'a>]>,
}

impl<'a> Function<'a> {
    pub fn tokens(&self) -> &'a [&'a str] {
        self.tokens
    }

    pub fn mentions(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.tokens.iter().any(|token| wanted(token))
    }
}

/// A variable that lasts.
#[derive(Debug)]
pub struct Object<'a> {
    pub name: &'a str,
    pub ty: Ty<'a>,
    pub value: Expr<'a>,
    pub is_const: bool,
    pub scope: Scope,
}

impl<'a> Expr<'a> {
    /// The first name in a plain expression, which is `A` in `(A - BASE) & 0xff`.
    pub fn first_name(&self) -> Option<&'a str> {
        match *self {
            Self::Name(name) => Some(name),
            Self::Cast(_, inner) | Self::Unary("&", inner) => inner.first_name(),
            Self::Binary(_, left, right) => left.first_name().or_else(|| right.first_name()),
            _ => None,
        }
    }
}
