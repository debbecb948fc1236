//! What one file asks of the kernel's headers, found without compiling it.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::ast::{Body, Decl, Expr, Include, MAX_NESTING};
use crate::parser::parse;
use crate::scope::{Namespace, POINTER_SIZE, PRELUDE, Primitive, Scope};
use crate::{Errors, Operator, Source, i386};

/// Past this, templates are running away, which the compiler will report.
const MAX_EXPANDED_TERMS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Outline {
    pub includes: Vec<Include>,
    pub incdirs: Vec<String>,
    /// Names with their C expressions.
    pub defines: Vec<(String, String)>,
    /// The constants that the file names, and the numbers of its calls.
    pub constants: BTreeSet<String>,
    /// Names that may be constants, but may as well be declared or defined in another file,
    /// and the numbers of the calls that i386 has in place of the file's.
    pub doubtful: BTreeSet<String>,
    /// The structs and unions that it declares, without their variants. Templates are left out.
    pub records: BTreeSet<String>,
}

/// Only `source` has to parse. Whatever parses in `others` helps to tell constants from other
/// names; a later one wins.
pub fn outline(source: &Source, others: &[Source]) -> Result<Outline, Errors> {
    let mut mistakes = Vec::new();
    let file = parse(0, &source.text, &mut mistakes);
    if !mistakes.is_empty() {
        return Err(Errors::new(mistakes, &[source]));
    }
    if file.foreign.is_some() {
        return Ok(Outline::default());
    }
    let others = [&*PRELUDE].into_iter().chain(others);
    let others: Vec<_> = others
        .map(|other| parse(1, &other.text, &mut Vec::new()))
        .collect();
    let mut walker = Walker::default();
    for file in others.iter().chain([&file]) {
        walker.scope.add(file);
    }
    for decl in &file.decls {
        walker.params = &decl.params;
        walker.decl(decl, &[], 0);
    }
    Ok(Outline {
        includes: file.includes.clone(),
        incdirs: file.incdirs.clone(),
        ..walker.found
    })
}

#[derive(Default)]
struct Walker<'a> {
    scope: Scope<'a>,
    found: Outline,
    /// Of the template whose own text is being read.
    params: &'a [&'a str],
    expanded: FxHashSet<Expr<'a>>,
    terms: usize,
}

impl<'a> Walker<'a> {
    /// The file's own text, at depth 0, is read all the same.
    fn has_run_away(&self, depth: usize) -> bool {
        depth > 0 && self.terms > MAX_EXPANDED_TERMS
    }

    fn decl(&mut self, decl: &'a Decl<'a>, args: &[Expr<'a>], depth: usize) {
        if self.has_run_away(depth) {
            return;
        }
        let (mut types, mut attributes) = (Vec::new(), Vec::<&Expr<'a>>::new());
        match &decl.body {
            Body::Define(text) => {
                self.found.defines.push((decl.name.into(), (*text).into()));
                self.found.constants.insert(decl.name.into());
            }
            Body::Resource { special, .. } => special.iter().for_each(|value| self.value(value)),
            Body::Flags(values) => values.iter().for_each(|value| self.value_or_set(value)),
            Body::Alias(ty) => types.push(ty),
            Body::Record(record) => {
                types.extend(record.members.iter().map(|member| &member.ty));
                attributes.extend(record.members.iter().flat_map(|member| &member.attributes));
                attributes.extend(&record.attributes);
                if decl.params.is_empty() {
                    self.found.records.insert(decl.base_name().into());
                }
            }
            Body::Call(call) => {
                self.found.constants.extend(decl.number_constant());
                let substitute = i386::substitute(decl.base_name());
                let number = substitute.map(|other| format!("__NR_{}", other.name));
                self.found.doubtful.extend(number);
                types.extend(call.args.iter().map(|member| &member.ty));
                attributes.extend(&call.attributes);
            }
        }
        self.terms += types.len() + attributes.iter().map(|it| it.terms()).sum::<usize>();
        let filled = |expr: &Expr<'a>| expr.substitute(&decl.params, args).ok();
        for value in attributes
            .iter()
            .flat_map(|attribute| &attribute.args)
            .filter_map(filled)
        {
            if self.has_run_away(depth) {
                return;
            }
            self.terms += value.terms();
            self.operand(&value);
        }
        for ty in types {
            if self.has_run_away(depth) {
                return;
            }
            self.terms += ty.terms();
            if let Some(ty) = filled(ty) {
                self.terms += ty.terms();
                self.ty(&ty, depth);
            }
        }
    }

    fn ty(&mut self, ty: &Expr<'a>, depth: usize) {
        let Some(name) = ty.name() else { return };
        ty.colons.iter().for_each(|width| self.value(width));
        let (args, _) = ty.split_opt();
        let Some(primitive) = Primitive::named(name) else {
            match self.scope.get(Namespace::Type, name) {
                Some(decl) if !decl.params.is_empty() => {
                    if depth < 4 * MAX_NESTING && self.expanded.insert(ty.clone()) {
                        self.decl(decl, args, depth + 1);
                    }
                }
                _ => args.iter().for_each(|arg| self.anything(arg)),
            }
            return;
        };
        for (at, arg) in args.iter().enumerate() {
            use Primitive::*;
            match (primitive, at) {
                (Int { .. }, 0) if arg.is_bare() => self.value_or_set(arg),
                (Flags | Length(_) | Pointer { .. } | String { .. } | Fmt, 0) => {}
                (Void | Glob | Text | Image, _) | (Checksum, 0 | 1) => {}
                (Checksum, 2) if args[1].word() == Some("pseudo") => self.value(arg),
                (Const, 0) | (Proc, 0 | 1) | (Array, 1) => self.value(arg),
                (Int { .. } | Vma { .. } | String { .. }, _) => self.value(arg),
                _ => self.ty(arg, depth + 1),
            }
        }
    }

    /// The name, unless it is a parameter or comes from the body of another file's template.
    fn own_name(&self, expr: &Expr<'a>) -> Option<&'a str> {
        expr.name()
            .filter(|name| expr.span.file == 0 && !self.params.contains(name))
            .filter(|name| *name != POINTER_SIZE)
    }

    /// The argument of an attribute, which may be a condition.
    fn operand(&mut self, expr: &Expr<'a>) {
        if expr.args.is_empty() {
            self.value(expr);
        } else if expr.name().and_then(Operator::with_sign).is_some() {
            expr.args.iter().for_each(|side| self.operand(side));
        }
    }

    fn value(&mut self, value: &Expr<'a>) {
        value.colons.iter().for_each(|bound| self.value(bound));
        let Some(name) = self.own_name(value) else {
            return;
        };
        match self.scope.get(Namespace::Define, name) {
            Some(define) if define.span.file != 0 => self.found.doubtful.insert(name.into()),
            _ => self.found.constants.insert(name.into()),
        };
    }

    fn value_or_set(&mut self, value: &Expr<'a>) {
        let Some(name) = self.own_name(value) else {
            return;
        };
        if self.scope.get(Namespace::Flags, name).is_some() {
            return;
        }
        if name.starts_with(|c: char| c.is_ascii_lowercase()) {
            self.found.doubtful.insert(name.into());
        } else {
            self.value(value);
        }
    }

    /// An argument of a template that no readable file declares.
    fn anything(&mut self, expr: &Expr<'a>) {
        expr.colons
            .iter()
            .chain(&expr.args)
            .for_each(|inner| self.anything(inner));
        if let Some(name) = self.own_name(expr)
            && Primitive::named(name).is_none()
            && self.scope.get(Namespace::Type, name).is_none()
            && self.scope.get(Namespace::Flags, name).is_none()
        {
            self.found.doubtful.insert(name.into());
        }
    }
}
