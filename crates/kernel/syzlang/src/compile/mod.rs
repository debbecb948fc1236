//! From parsed files to a [`Target`]: resolve names, lay out types, then check what calls reach.

mod buffers;
mod calls;
mod extent;
mod integers;
mod lacks;
mod layout;
mod names;
mod paths;
mod records;
mod squashed;
mod twins;
mod types;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

pub use layout::Layout;
use rustc_hash::FxHashMap;

use self::lacks::Lack;
use crate::ast::{Body, Decl, Expr, File};
use crate::errors::{Checked, Mistake, Span};
use crate::parser::parse;
use crate::scope::{Namespace, PRELUDE, Primitive, Scope, UNNAMED_SET};
use crate::{Abi, Constants, Consts, Errors, Glob, Kind, ResourceId, Source, Target, Type, TypeId};

/// Of a type's size in bytes, and of an array's length.
const MAX_SIZE: u64 = 1 << 24;
/// Of types within types, pointers that cannot be null included.
const MAX_DEPTH: usize = 64;
/// Bounds the time and memory that any input can take. A step is about one term expanded, one
/// value copied or one type visited.
const MAX_STEPS: usize = 4_000_000;
/// More text may take more steps.
const STEPS_PER_BYTE: usize = 2;
/// Derived text is mostly netlink attributes, each of which expands a template.
const STEPS_PER_DERIVED_BYTE: usize = 16;
const STEPS_PER_TYPE: usize = 8;

pub fn compile(sources: &[Source], consts: &Consts) -> Result<Target, Errors> {
    compile_over(sources, &[], consts)
}

/// A call, type, resource or flag set in `overriding` replaces its namesake in `base`. The
/// calls of `base` that no longer fit together then are unavailable.
pub fn compile_over(
    base: &[Source],
    overriding: &[Source],
    consts: &Consts,
) -> Result<Target, Errors> {
    run(base, overriding, consts, |wide, narrow| {
        let mut target = wide.target;
        if let Some(narrow) = narrow {
            twins::join(&mut target, narrow.target, consts);
        }
        squashed::add(&mut target);
        target
    })
}

/// The layouts of the structs and unions that `overriding` declares, for each architecture.
/// Templates are left out, and so is whatever depends on a constant with no value.
pub fn layouts(
    base: &[Source],
    overriding: &[Source],
    consts: &Consts,
) -> Result<Vec<Layout>, Errors> {
    run(base, overriding, consts, |wide, narrow| {
        let compilers = [wide].into_iter().chain(narrow);
        compilers
            .flat_map(|compiler| compiler.layouts_from(1 + base.len()))
            .collect()
    })
}

/// `finish` gets the outcome for x86-64, and for i386 if there is one. What is wrong for i386
/// alone is no mistake: it only costs twins.
fn run<T>(
    base: &[Source],
    overriding: &[Source],
    consts: &Consts,
    finish: impl FnOnce(Compiler<'_>, Option<Compiler<'_>>) -> T,
) -> Result<T, Errors> {
    let sources: Vec<&Source> = [&*PRELUDE]
        .into_iter()
        .chain(base)
        .chain(overriding)
        .collect();
    let mut mistakes = Vec::new();
    let texts = sources.iter().enumerate();
    let files: Vec<_> = texts
        .map(|(at, source)| parse(at, &source.text, &mut mistakes))
        .collect();
    if !mistakes.is_empty() {
        return Err(Errors::new(mistakes, &sources));
    }
    let compile = |abi, globs| {
        let mut compiler = Compiler::new(&sources, &files, base.len(), consts, abi);
        compiler.globs = globs;
        compiler.declare();
        // Each pass relies on the ones before it having found nothing wrong.
        let passes: [fn(&mut _); 5] = [
            Compiler::resolve,
            Compiler::check_extents,
            Compiler::lay_out,
            match abi {
                Abi::Amd64 => Compiler::check_paths,
                Abi::I386 => Compiler::check_sizes,
            },
            Compiler::finish_calls,
        ];
        for pass in passes {
            pass(&mut compiler);
            if !compiler.mistakes.is_empty() {
                return Err(compiler.mistakes);
            }
        }
        Ok(compiler)
    };
    let wide = compile(Abi::Amd64, FxHashMap::default());
    let wide = wide.map_err(|mistakes| Errors::new(mistakes, &sources))?;
    let narrow = compile(Abi::I386, wide.globs.clone()).ok();
    Ok(finish(wide, narrow))
}

/// What the compiler knows about a type beyond what a [`Type`] holds.
struct Note<'a> {
    span: Span,
    /// What the type itself lacks.
    missing: Option<Lack<'a>>,
    /// Whether the size rests on a stand-in for something that is lacking.
    size_guessed: bool,
    /// As `Compiler::in_base`, when it was added.
    in_base: bool,
    shape: records::Shape,
}

struct Compiler<'a> {
    sources: &'a [&'a Source],
    files: &'a [File<'a>],
    /// How many files after the prelude are the base, whose names the rest may declare again.
    base_files: usize,
    consts: &'a Consts,
    abi: Abi,
    pointer_bytes: u8,
    scope: Scope<'a>,
    target: Target,
    /// One for each of `target.types`.
    notes: Vec<Note<'a>>,
    /// One for each of `target.calls`, until `finish_calls`, with what the call itself lacks.
    call_notes: Vec<(&'a Decl<'a>, Option<Lack<'a>>)>,
    resources: FxHashMap<&'a str, ResourceId>,
    records: FxHashMap<(&'a str, Vec<Expr<'a>>), TypeId>,
    /// By whether the name is a set's, and the name.
    constants: FxHashMap<(bool, &'a str), Constants>,
    /// By their text.
    globs: FxHashMap<String, Arc<Glob>>,
    /// Records that have an id but no fields yet. A queue keeps recursive types off the stack.
    pending: VecDeque<(TypeId, &'a Decl<'a>, Vec<Expr<'a>>)>,
    /// The first constant with no value that was met since the last type was added.
    missing: Option<&'a str>,
    /// Whether the declaration being resolved is in an overridden file.
    in_base: bool,
    steps: usize,
    max_steps: usize,
    mistakes: Vec<Mistake>,
    /// Why each unfit type is so.
    excused: Vec<Mistake>,
}

impl<'a> Compiler<'a> {
    fn new(
        sources: &'a [&'a Source],
        files: &'a [File<'a>],
        base_files: usize,
        consts: &'a Consts,
        abi: Abi,
    ) -> Self {
        let steps = sources.iter().map(|source| match source.is_derived() {
            true => STEPS_PER_DERIVED_BYTE * source.text.len(),
            false => STEPS_PER_BYTE * source.text.len(),
        });
        Self {
            sources,
            files,
            base_files,
            consts,
            abi,
            pointer_bytes: match abi {
                Abi::Amd64 => 8,
                Abi::I386 => 4,
            },
            scope: Scope::default(),
            target: Target::default(),
            notes: Vec::new(),
            call_notes: Vec::new(),
            resources: FxHashMap::default(),
            records: FxHashMap::default(),
            constants: FxHashMap::default(),
            globs: FxHashMap::default(),
            pending: VecDeque::new(),
            missing: None,
            in_base: false,
            steps: 0,
            max_steps: MAX_STEPS + steps.sum::<usize>(),
            mistakes: Vec::new(),
            excused: Vec::new(),
        }
    }

    fn declare(&mut self) {
        let base_files = self.base_files;
        let layer = |decl: &Decl<'_>| (decl.span.file > 0, decl.span.file > base_files);
        for file in self.files.iter().filter(|file| file.foreign.is_none()) {
            for (new, old) in self.scope.add(file) {
                let may_repeat = new.namespace() == Namespace::Define
                    || (new.namespace(), new.name) == (Namespace::Flags, UNNAMED_SET);
                if layer(new) == layer(old) && !may_repeat {
                    let mistake = new
                        .span
                        .mistake(format!("`{}` is declared twice", new.name));
                    let other = &self.sources[old.span.file].path;
                    self.mistakes
                        .push(mistake.help(format!("the other is in {other}")));
                }
            }
        }
    }

    fn resolve(&mut self) {
        let mut decls = self.scope.in_force();
        // No twin uses these, and there are very many.
        decls.retain(|decl| {
            let file = decl.span.file;
            self.abi == Abi::Amd64
                || matches!(decl.body, Body::Resource { .. })
                || !(self.files[file].no_twins && self.sources[file].is_derived())
        });
        // Resources go first, so that both architectures number them alike. The base goes last, so
        // that an error in the user's own text is reported, and not put down to the base.
        decls.sort_by_key(|decl| match decl.body {
            Body::Resource { .. } => None,
            _ => Some(self.is_overridden(decl.span.file)),
        });
        for decl in decls {
            self.in_base = self.is_overridden(decl.span.file);
            // Whatever uses an unfit declaration finds that out for itself.
            let outcome = self.resolve_decl(decl);
            let outcome = outcome.or_else(|mistake| self.excuse(mistake).map(drop));
            self.report(outcome);
            while let Some((id, decl, args)) = self.pending.pop_front()
                && !self.exhausted()
            {
                self.fill_record(id, decl, &args);
            }
            if self.exhausted() {
                let outcome = self.spend(0, decl.span);
                self.report(outcome);
                return;
            }
        }
    }

    fn resolve_decl(&mut self, decl: &'a Decl<'a>) -> Checked<()> {
        if decl.namespace() == Namespace::Type && Primitive::named(decl.name).is_some() {
            return Err(decl
                .span
                .mistake(format!("`{}` is a built-in type", decl.name)));
        }
        match &decl.body {
            _ if !decl.params.is_empty() => Ok(()),
            &Body::Define(text) => {
                self.target.defines.insert(decl.name.into(), text.into());
                Ok(())
            }
            Body::Flags(_) => self.flag_set(decl).map(drop),
            Body::Resource { .. } => self.resource(decl, 0).map(drop),
            Body::Alias(ty) => self.ty(ty, types::Position::Alias, 0).map(drop),
            Body::Record(_) => self.record(decl, &[], decl.span).map(drop),
            Body::Call(call) => self.call(decl, call),
        }
    }

    fn report<T>(&mut self, outcome: Checked<T>) -> Option<T> {
        self.missing = None;
        outcome.map_err(|mistake| self.mistakes.push(mistake)).ok()
    }

    fn exhausted(&self) -> bool {
        self.steps > self.max_steps
    }

    fn spend(&mut self, steps: usize, span: Span) -> Checked<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.exhausted() {
            let mistake = span.mistake("the descriptions expand too far");
            return Err(mistake.help("look for templates or flag sets that multiply one another"));
        }
        Ok(())
    }

    /// Arrays and records get their size and alignment later, in `lay_out`.
    fn add(&mut self, name: &str, kind: Kind, size: Option<u64>, span: Span) -> Checked<TypeId> {
        self.spend(STEPS_PER_TYPE, span)?;
        let (align, scalar) = match (&kind, size) {
            (Kind::Buffer(_) | Kind::Array { .. }, _) | (_, None) => (1, false),
            // No integer is aligned more strictly than a pointer, on x86.
            (_, Some(size)) => (size.min(self.pointer_bytes.into()), true),
        };
        let missing = self.missing.take().map(Lack::Constant);
        let size_guessed = missing.is_some() && (!scalar || layout::bits(&kind).is_some());
        self.notes.push(Note {
            span,
            missing,
            size_guessed,
            in_base: self.in_base,
            shape: records::Shape::default(),
        });
        self.target.types.push(Type {
            name: name.into(),
            kind,
            size,
            align,
            optional: false,
            constants: Constants::default(),
        });
        Ok(TypeId(self.notes.len() as u32 - 1))
    }

    fn note(&self, id: TypeId) -> &Note<'a> {
        &self.notes[id.0 as usize]
    }

    fn type_mut(&mut self, id: TypeId) -> &mut Type {
        &mut self.target.types[id.0 as usize]
    }

    fn type_ids(&self) -> impl Iterator<Item = TypeId> + use<> {
        (0..self.notes.len() as u32).map(TypeId)
    }
}

/// Whether a value can do without its children: a null pointer, or an empty array.
fn may_be_empty(ty: &Type) -> bool {
    match ty.kind {
        Kind::Pointer { .. } => ty.optional,
        Kind::Array { count, .. } => count.is_none_or(|(min, _)| min == 0),
        _ => false,
    }
}
