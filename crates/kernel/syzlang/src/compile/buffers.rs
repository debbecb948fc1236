//! Types of bytes: strings, paths, formatted numbers and machine code.

use std::sync::Arc;

use super::Compiler;
use super::types::{Position, Resolved};
use super::values::unknown_set;
use crate::ast::{Atom, Expr};
use crate::errors::Checked;
use crate::{BufferKind, Glob, IntValues, Kind, Machine, Radix};

impl<'a> Compiler<'a> {
    pub(super) fn string(&mut self, terminated: bool, args: &[Expr<'a>]) -> Checked<Resolved> {
        let size = args.get(1).map(|size| self.size(size)).transpose()?;
        let mut values = match args.first() {
            None => Vec::new(),
            Some(name) if name.word() == Some("filename") => {
                return Ok((Kind::Buffer(BufferKind::Filename { terminated }), size));
            }
            Some(
                literal @ Expr {
                    head: Atom::Text(text),
                    ..
                },
            ) if literal.is_bare() => {
                self.spend(text.len() / 16, literal.span)?;
                vec![text.to_vec()]
            }
            Some(name) => {
                let decl = self.set_named(name).ok_or_else(|| unknown_set(name))?;
                let strings = self.flag_set(decl)?.strings;
                if strings.is_empty() {
                    return Err(name
                        .span
                        .mistake(format!("`{}` holds no strings", decl.name)));
                }
                strings
            }
        };
        if terminated {
            values.iter_mut().for_each(|value| value.push(0));
        }
        let longest = values.iter().map(|value| value.len() as u64).max();
        if let (Some(size), Some(longest), None) = (size, longest, self.missing)
            && longest > size
        {
            return Err(args[1]
                .span
                .mistake(format!("a value needs {longest} bytes")));
        }
        let common = longest.filter(|&len| values.iter().all(|value| value.len() as u64 == len));
        Ok((
            Kind::Buffer(BufferKind::String { values, terminated }),
            size.or(common),
        ))
    }

    pub(super) fn formatted(
        &mut self,
        radix: &Expr<'a>,
        inner: &Expr<'a>,
        depth: usize,
    ) -> Checked<Resolved> {
        let radix = match radix.word() {
            Some("dec") => Radix::Decimal,
            Some("hex") => Radix::Hex,
            Some("oct") => Radix::Octal,
            _ => return Err(radix.span.mistake("expected `dec`, `hex` or `oct`")),
        };
        let value = self.ty(inner, Position::Argument, depth + 1)?;
        match self.target[value].kind {
            Kind::Int {
                values: IntValues::Checksum { .. },
                ..
            } => Err(inner.span.mistake("a checksum cannot be written as text")),
            Kind::Int { .. } | Kind::Resource { .. } => Ok((
                Kind::Buffer(BufferKind::Formatted { radix, value }),
                Some(radix.width()),
            )),
            _ => Err(inner.span.mistake("expected an integer or a resource")),
        }
    }

    pub(super) fn glob(&mut self, patterns: &Expr<'a>) -> Checked<Resolved> {
        let span = patterns.span;
        let text = match &patterns.head {
            Atom::Text(text) if patterns.is_bare() => str::from_utf8(text).ok(),
            _ => None,
        };
        let text = text.ok_or_else(|| span.mistake("expected a pattern in quotes"))?;
        self.spend(text.len(), span)?;
        if !self.globs.contains_key(text) {
            let glob = Glob::parse(text).map_err(|why| span.mistake(format!("bad glob: {why}")))?;
            let glob = Arc::new(glob);
            self.target.globs.push(glob.clone());
            self.globs.insert(text.into(), glob);
        }
        Ok((
            Kind::Buffer(BufferKind::Glob(self.globs[text].clone())),
            None,
        ))
    }

    pub(super) fn machine_code(&self, machine: &Expr<'a>) -> Checked<Resolved> {
        let machine = match machine.word() {
            Some("target") => Machine::Process(8 * self.pointer_bytes),
            Some("x86_real") => Machine::X86Real,
            Some("x86_16") => Machine::X86(16),
            Some("x86_32") => Machine::X86(32),
            Some("x86_64") => Machine::X86(64),
            Some("arm64" | "loong64" | "ppc64" | "riscv64") => Machine::Other,
            _ => {
                let mistake = machine.span.mistake("unknown kind of machine code");
                return Err(
                    mistake.help("try `target`, `x86_real`, `x86_16`, `x86_32` or `x86_64`")
                );
            }
        };
        Ok((Kind::Buffer(BufferKind::Text(machine)), None))
    }
}
