//! Descriptions as they are written.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use crate::errors::{Checked, Span};

/// Of brackets within brackets, and of aliases or flag sets within one another.
pub(crate) const MAX_NESTING: usize = 32;
/// Of the names and numbers in one type, once template arguments are filled in.
pub(crate) const MAX_TERMS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Include {
    pub path: String,
    /// Written in quotes, not in angle brackets.
    pub quoted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom<'a> {
    Name(&'a str),
    Number(u64),
    Text(Rc<[u8]>),
}

/// `head:colon:colon[arg, arg]`: the one shape of types, values, ranges, paths and attributes. An
/// operator is the name of its two sides, as in `==[a, b]`. Equality ignores positions.
#[derive(Clone, Debug)]
pub(crate) struct Expr<'a> {
    pub span: Span,
    pub head: Atom<'a>,
    pub colons: Vec<Expr<'a>>,
    pub args: Vec<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) struct Member<'a> {
    pub name: &'a str,
    pub span: Span,
    pub ty: Expr<'a>,
    pub attributes: Vec<Expr<'a>>,
}

/// A struct or a union.
#[derive(Debug)]
pub(crate) struct Record<'a> {
    pub union: bool,
    pub members: Vec<Member<'a>>,
    pub attributes: Vec<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub args: Vec<Member<'a>>,
    pub returns: Option<Expr<'a>>,
    pub attributes: Vec<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) enum Body<'a> {
    Resource {
        base: Expr<'a>,
        special: Vec<Expr<'a>>,
    },
    Flags(Vec<Expr<'a>>),
    Alias(Expr<'a>),
    Record(Record<'a>),
    Call(Call<'a>),
    /// A C expression.
    Define(&'a str),
}

#[derive(Debug)]
pub(crate) struct Decl<'a> {
    pub name: &'a str,
    pub span: Span,
    /// Empty unless this is a template.
    pub params: Vec<&'a str>,
    pub body: Body<'a>,
}

#[derive(Debug, Default)]
pub(crate) struct File<'a> {
    pub includes: Vec<Include>,
    pub incdirs: Vec<String>,
    /// What `meta arches` lists, if that leaves out x86-64.
    pub foreign: Option<String>,
    /// `meta arches` leaves out i386.
    pub no_twins: bool,
    /// `meta automatic`.
    pub automatic: bool,
    pub decls: Vec<Decl<'a>>,
}

impl<'a> Expr<'a> {
    /// The head, when it is a name.
    pub fn name(&self) -> Option<&'a str> {
        match self.head {
            Atom::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_bare(&self) -> bool {
        self.colons.is_empty() && self.args.is_empty()
    }

    /// The name, when there is nothing else.
    pub fn word(&self) -> Option<&'a str> {
        self.name().filter(|_| self.is_bare())
    }

    /// The arguments without a final `opt`, and whether there was one.
    pub fn split_opt(&self) -> (&[Expr<'a>], bool) {
        match self.args.split_last() {
            Some((last, rest)) if last.word() == Some("opt") => (rest, true),
            _ => (&self.args, false),
        }
    }

    /// A measure of the work that copying or comparing takes, so a long string counts as several.
    pub fn terms(&self) -> usize {
        let own = match &self.head {
            Atom::Text(text) => 1 + text.len() / 64,
            _ => 1,
        };
        own + self
            .colons
            .iter()
            .chain(&self.args)
            .map(Self::terms)
            .sum::<usize>()
    }

    /// A copy with each of a template's parameters replaced by its argument.
    pub fn substitute(&self, params: &[&str], args: &[Expr<'a>]) -> Checked<Self> {
        let mut budget = MAX_TERMS;
        self.fill(params, args, &mut budget).ok_or_else(|| {
            self.span
                .mistake(format!("this type expands to more than {MAX_TERMS} terms"))
                .help("look for a template that uses itself with ever longer arguments")
        })
    }

    fn fill(&self, params: &[&str], args: &[Expr<'a>], budget: &mut usize) -> Option<Self> {
        let mut copy = match params
            .iter()
            .zip(args)
            .find(|(p, _)| self.name() == Some(**p))
        {
            Some((_, arg)) => arg.clone(),
            None => Self::bare(self.span, self.head.clone()),
        };
        *budget = budget.checked_sub(copy.terms())?;
        for colon in &self.colons {
            copy.colons.push(colon.fill(params, args, budget)?);
        }
        for arg in &self.args {
            copy.args.push(arg.fill(params, args, budget)?);
        }
        Some(copy)
    }

    pub fn bare(span: Span, head: Atom<'a>) -> Self {
        Self {
            span,
            head,
            colons: Vec::new(),
            args: Vec::new(),
        }
    }
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head && self.colons == other.colons && self.args == other.args
    }
}

impl Eq for Expr<'_> {}

impl Hash for Expr<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.head, &self.colons, &self.args).hash(state);
    }
}

impl Decl<'_> {
    /// The name without its variant.
    pub fn base_name(&self) -> &str {
        (self.name.split_once('$')).map_or(self.name, |(base, _)| base)
    }

    /// The constant that holds a call's number. A pseudo-call has none.
    pub fn number_constant(&self) -> Option<String> {
        let base = self.base_name();
        (!base.starts_with("syz_")).then(|| format!("__NR_{base}"))
    }
}
