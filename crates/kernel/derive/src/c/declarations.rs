//! Parses types and declarations, and enters what they define.

use std::cell::OnceCell;

use super::lexer::is_name;
use super::parser::{BODY, Parser};
use super::program::Enumerator;
use super::types::Packing;
use super::{Expr, Function, Key, Member, Object, Record, Stmt, Ty, Variable};

/// The words before the declared names.
#[derive(Clone, Copy, Default)]
struct Qualifiers {
    is_typedef: bool,
    is_static: bool,
    is_extern: bool,
    is_const: bool,
    is_user: bool,
    packing: Packing,
}

fn is_qualifier(token: &str) -> bool {
    matches!(
        token,
        "typedef"
            | "static"
            | "extern"
            | "const"
            | "__user"
            | "__attribute__"
            | "volatile"
            | "inline"
            | "register"
            | "restrict"
    )
}

fn is_integer_word(token: &str) -> bool {
    matches!(
        token,
        "char" | "short" | "int" | "long" | "signed" | "unsigned" | "_Bool" | "__int128"
    )
}

fn is_other_type_word(token: &str) -> bool {
    matches!(
        token,
        "void" | "struct" | "union" | "enum" | "typeof" | "__auto_type"
    )
}

impl<'a> Parser<'_, 'a> {
    fn typedef(&self, name: &str) -> Option<Ty<'a>> {
        let found = (self.program.typedefs).get(name, self.program.unit(self.scope));
        found.filter(|_| !self.locals.contains(&name))
    }

    /// Whether a type starts this far ahead.
    pub(super) fn is_type(&self, distance: usize) -> bool {
        let token = self.ahead(distance);
        is_name(token)
            && (is_qualifier(token)
                || is_integer_word(token)
                || is_other_type_word(token)
                || self.typedef(token).is_some()
                || is_name(self.ahead(distance + 1)) && token.ends_with("_t"))
    }

    pub(super) fn type_name(&mut self) -> Option<&'a Ty<'a>> {
        let (base, mut qualifiers) = self.specifiers()?;
        let ty = self.declarator(base, &mut qualifiers)?.ty;
        Some(self.keep(ty))
    }

    fn qualifiers(&mut self, into: &mut Qualifiers) {
        while is_qualifier(self.peek()) {
            match self.take() {
                "typedef" => into.is_typedef = true,
                "static" => into.is_static = true,
                "extern" => into.is_extern = true,
                "const" => into.is_const = true,
                "__user" => into.is_user = true,
                "__attribute__" => self.attribute(&mut into.packing),
                _ => {}
            }
        }
    }

    fn attribute(&mut self, into: &mut Packing) {
        const MAX_ALIGNMENT: i64 = 1 << 21;
        let start = self.at;
        self.skip();
        let end = std::mem::replace(&mut self.at, start);
        while self.at < end {
            match self.take() {
                "packed" | "__packed__" => into.packed = true,
                "aligned" | "__aligned__" if self.eat("(") => {
                    let align = self.constant().unwrap_or(8);
                    into.align = align.clamp(1, MAX_ALIGNMENT) as u64;
                }
                _ => {}
            }
        }
        self.at = end;
    }

    fn specifiers(&mut self) -> Option<(Ty<'a>, Qualifiers)> {
        let mut qualifiers = Qualifiers::default();
        self.qualifiers(&mut qualifiers);
        let ty = match self.name()? {
            "void" => Ty::Void,
            word @ ("struct" | "union") => self.nested(|this| this.record(word == "union"))?,
            "enum" => self.enumeration()?,
            "typeof" if self.peek() == "(" && self.is_type(1) => {
                self.take();
                let ty = *self.nested(Self::type_name)?;
                self.expect(")").map(|()| ty)?
            }
            "typeof" => {
                self.skip();
                Ty::Unknown
            }
            mut word if is_integer_word(word) => {
                let (mut bytes, mut signed) = (4, None);
                loop {
                    match word {
                        "char" | "_Bool" => bytes = 1,
                        "short" => bytes = 2,
                        "long" => bytes = 8,
                        "__int128" => bytes = 16,
                        "signed" | "unsigned" => signed = Some(word == "signed"),
                        _ => {}
                    }
                    self.qualifiers(&mut qualifiers);
                    if !is_integer_word(self.peek()) {
                        // The kernel's `char` has no sign.
                        break Ty::int(bytes, signed.unwrap_or(bytes > 1));
                    }
                    word = self.take();
                }
            }
            name => match self.typedef(name) {
                Some(ty) => self.program.complete(ty, self.scope),
                None => Ty::Unknown,
            },
        };
        self.qualifiers(&mut qualifiers);
        Some((ty, qualifiers))
    }

    /// Whether files that do not include this one may still come across its types.
    fn is_header(&self) -> bool {
        self.program.unit(self.scope).file != self.file
    }

    fn record(&mut self, union: bool) -> Option<Ty<'a>> {
        let mut whole = Qualifiers::default();
        self.qualifiers(&mut whole);
        let tag = self.name();
        if !self.eat("{") {
            let seen = (self.program.tags).seen(tag?, self.program.unit(self.scope));
            return { seen }.next().or(tag.map(Ty::Tag));
        }
        let (mut members, mut packings) = (Vec::new(), Vec::new());
        while !self.ends("}") {
            let start = self.at;
            if !self.eat(";") && self.members(&mut members, &mut packings).is_none() {
                self.at = start;
                self.skip_to(&[";", "}"]);
                members.push(Member {
                    name: "?",
                    ty: Ty::Unknown,
                    offset: 0,
                    bits: None,
                    shift: 0,
                });
                packings.push(Packing::default());
            }
        }
        while self.eat("__attribute__") {
            self.attribute(&mut whole.packing);
        }
        let arena = self.program.arena;
        let name = tag.unwrap_or_else(|| {
            self.program.unnamed_records += 1;
            arena.alloc_str(&format!("#{}", self.program.unnamed_records))
        });
        let members = arena.alloc_slice_copy(&members);
        whole.packing.limit = self.program.packing_limits.last().copied().flatten();
        let record = Record::lay_out(name, union, members, &packings, whole.packing);
        let ty = Ty::Record(self.keep(record));
        if let Some(tag) = tag {
            let is_header = self.is_header();
            self.program.tags.add(tag, self.file, is_header, ty);
        }
        Some(ty)
    }

    fn members(&mut self, all: &mut Vec<Member<'a>>, packings: &mut Vec<Packing>) -> Option<()> {
        let (base, shared) = self.specifiers()?;
        loop {
            let mut qualifiers = shared;
            let Variable { name, ty } = self.declarator(base, &mut qualifiers)?;
            let bits = match self.eat(":") {
                true => Some(u8::try_from(self.constant()?).ok()?.into()),
                false => None,
            };
            self.qualifiers(&mut qualifiers);
            all.push(Member {
                name,
                ty,
                offset: 0,
                bits,
                shift: 0,
            });
            packings.push(qualifiers.packing);
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    fn enumeration(&mut self) -> Option<Ty<'a>> {
        let mut qualifiers = Qualifiers::default();
        self.qualifiers(&mut qualifiers);
        let tag = self.name();
        if !self.eat("{") {
            let found = self.program.tags.get(tag?, self.program.unit(self.scope));
            return Some(found.unwrap_or(Ty::Enum(&[])));
        }
        let (mut values, mut next) = (Vec::new(), Some(0));
        while !self.ends("}") {
            let (name, mut given) = (self.name(), None);
            self.qualifiers(&mut Qualifiers::default());
            let start = self.at;
            if self.eat("=") {
                given = self.assignment().map(|it| self.keep(it));
                next = given.and_then(|it| self.program.constant(it, self.scope));
            }
            if let (Some(name), Some(value)) = (name, next) {
                let enumerator = Enumerator { value, given };
                (self.program.enumerators).add(name, self.file, false, enumerator);
                if let Some(Expr::Call(Expr::Name("__ioctl"), _)) = given {
                    self.program.ioctl_names.push((self.file, name));
                }
                values.push(value);
            }
            next = next.map(|it| it.wrapping_add(1));
            self.at = start;
            self.skip_to(&[",", "}"]);
            self.eat(",");
        }
        while self.eat("__attribute__") {
            self.attribute(&mut qualifiers.packing);
        }
        let largest = values.iter().copied().max().unwrap_or(0);
        let ty = match (largest, qualifiers.packing.packed) {
            (..0x100, true) => Ty::int(1, false),
            (..0x1_0000, true) => Ty::int(2, false),
            (0x1_0000_0000.., _) => Ty::int(8, false),
            _ => Ty::Enum(self.keep_all(&values)),
        };
        if let Some(tag) = tag {
            self.program.tags.add(tag, self.file, false, ty);
        }
        Some(ty)
    }

    /// The name is empty if there is none.
    fn declarator(&mut self, mut ty: Ty<'a>, qualifiers: &mut Qualifiers) -> Option<Variable<'a>> {
        while self.eat("*") {
            ty = Ty::Pointer {
                to: self.keep(ty),
                user: std::mem::take(&mut qualifiers.is_user),
            };
            self.qualifiers(qualifiers);
        }
        if self.peek() == "(" && self.ahead(1) == "*" {
            let inner = self.at + 1;
            self.skip();
            let ty = self.suffixes(ty)?;
            let end = std::mem::replace(&mut self.at, inner);
            let variable = self.nested(|this| this.declarator(ty, qualifiers));
            self.at = end;
            self.qualifiers(qualifiers);
            return variable;
        }
        let mut name = self.name().unwrap_or_default();
        // Where a header is missing, annotations such as `__init` stand on either side of the name.
        while is_name(self.peek()) && !is_qualifier(self.peek()) {
            let other = self.take();
            name = if name.starts_with("__") { other } else { name };
        }
        let ty = self.suffixes(ty)?;
        self.qualifiers(qualifiers);
        Some(Variable { name, ty })
    }

    fn suffixes(&mut self, ty: Ty<'a>) -> Option<Ty<'a>> {
        let start = self.at;
        if self.eat("[") {
            let is_open = self.peek() == "]";
            let length = self.constant().and_then(|it| u64::try_from(it).ok());
            self.at = start;
            self.skip();
            let of = self.nested(|this| this.suffixes(ty))?;
            // An unknown length is taken as too long to have a size.
            let length = (!is_open).then(|| length.unwrap_or(u64::MAX));
            return Some(Ty::Array(self.keep(of), length));
        }
        if !self.eat("(") {
            return Some(ty);
        }
        let mut parameters = Vec::new();
        while !self.ends(")") {
            let start = self.at;
            let parameter = self.nested(|this| {
                let (base, mut qualifiers) = this.specifiers()?;
                this.declarator(base, &mut qualifiers)
            });
            parameters.extend(parameter.map(|Variable { name, ty }| match ty {
                Ty::Array(to, _) => Variable {
                    name,
                    ty: Ty::Pointer { to, user: false },
                },
                _ => Variable { name, ty },
            }));
            self.at = start;
            self.skip_to(&[",", ")"]);
            self.eat(",");
        }
        Some(Ty::Function(self.keep(ty), self.keep_all(&parameters)))
    }

    /// A declared name with its initializer.
    fn initialised(
        &mut self,
        base: Ty<'a>,
        mut qualifiers: Qualifiers,
    ) -> Option<(Variable<'a>, Option<Expr<'a>>)> {
        let mut variable = self.declarator(base, &mut qualifiers)?;
        let value = if self.eat("=") {
            Some(self.assignment()?)
        } else {
            None
        };
        if let (Ty::Array(of, None), Some(Expr::List(items))) = (variable.ty, value) {
            let ends = items.iter().filter_map(|(key, _)| match key {
                Key::Position(at, _) => u64::try_from(*at).ok().map(|at| at + 1),
                Key::Member(_) => None,
            });
            variable.ty = Ty::Array(of, ends.max());
        }
        Some((variable, value))
    }

    fn define(&mut self, variable: Variable<'a>, value: Option<Expr<'a>>, qualifiers: Qualifiers) {
        let Variable { name, ty } = variable;
        if qualifiers.is_typedef {
            let ty = match ty {
                Ty::Int { bytes, signed, .. } if name.starts_with("__be") => Ty::Int {
                    bytes,
                    signed,
                    big_endian: true,
                },
                Ty::Record(record) if record.name.starts_with('#') => {
                    Ty::Record(self.keep(Record { name, ..*record }))
                }
                _ => ty,
            };
            self.program.typedefs.add(name, self.file, false, ty);
        } else if !qualifiers.is_extern && !matches!(ty, Ty::Function(..)) {
            let object = Object {
                name,
                ty,
                value: value.unwrap_or(Expr::Unknown),
                is_const: qualifiers.is_const,
                scope: self.scope,
            };
            (self.program).add_object_in(self.file, object, !qualifiers.is_static);
        }
    }

    pub(super) fn local_declaration(&mut self, all: &mut Vec<Stmt<'a>>) -> Option<()> {
        let (base, qualifiers) = self.specifiers()?;
        while !self.ends(";") {
            let (variable, value) = self.initialised(base, qualifiers)?;
            if qualifiers.is_static || qualifiers.is_typedef || qualifiers.is_extern {
                self.define(variable, value, qualifiers);
            } else {
                self.locals.push(variable.name);
                all.push(Stmt::Declare(variable, value));
            }
            if self.peek() != ";" {
                self.expect(",")?;
            }
        }
        Some(())
    }

    /// Reads all the tokens. `body` is what [`BODY`] stands for among them.
    pub(super) fn definitions(mut self, body: &[&'a str]) {
        while !self.peek().is_empty() {
            let start = self.at;
            if self.definition(body).is_none() {
                self.at = start;
                self.skip();
                self.skip_to(&[";", "static"]);
                self.eat(";");
            }
        }
    }

    fn definition(&mut self, unexpanded: &[&'a str]) -> Option<()> {
        if self.eat(";") {
            return Some(());
        }
        let (base, qualifiers) = self.specifiers()?;
        while !self.ends(";") {
            let (variable, value) = self.initialised(base, qualifiers)?;
            if let (Ty::Function(returns, parameters), BODY | "{") = (variable.ty, self.peek()) {
                let start = self.at;
                self.skip();
                let tokens = match &self.tokens[start..self.at.min(self.tokens.len())] {
                    [BODY] => unexpanded,
                    expanded => expanded,
                };
                let function = self.keep(Function {
                    name: variable.name,
                    returns: *returns,
                    parameters,
                    scope: self.scope,
                    is_library: self.program.files[self.file].is_library,
                    tokens: self.keep_all(tokens),
                    body: OnceCell::new(),
                });
                (self.program.functions).add(
                    variable.name,
                    self.file,
                    !qualifiers.is_static,
                    function,
                );
                self.program.all_functions.push(function);
                return Some(());
            }
            if self.peek() != ";" {
                self.expect(",")?;
            }
            self.define(variable, value, qualifiers);
        }
        Some(())
    }
}
