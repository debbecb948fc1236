//! Calls: their arguments, their numbers and the resources that they take and make.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::types::Position;
use super::{Compiler, children, may_be_empty};
use crate::ast::{Call, Decl, Expr, Member};
use crate::errors::Checked;
use crate::{Abi, CallAttributes, CallDef, Dir, Field, Kind, ResourceId, Struct, Unavailable};

const MAX_ARGS: usize = 6;
const MAX_PSEUDO_ARGS: usize = 9;

/// Accepted so that files written for syzkaller load, but without effect.
const IGNORED_ATTRIBUTES: &[&str] = &[
    "breaks_returns",
    "fsck",
    "ignore_return",
    "no_squash",
    "prog_timeout",
    "remote_cover",
    "timeout",
];

impl<'a> Compiler<'a> {
    pub(super) fn call(&mut self, decl: &'a Decl<'a>, call: &'a Call<'a>) -> Checked<()> {
        if self.abi == Abi::I386 && self.files[decl.span.file].no_twins {
            return Ok(());
        }
        let constant = decl.number_constant();
        let most = if constant.is_some() {
            MAX_ARGS
        } else {
            MAX_PSEUDO_ARGS
        };
        if let Some(extra) = call.args.get(most) {
            return Err(extra
                .span
                .mistake(format!("this call takes at most {most} arguments")));
        }
        let mut args = Vec::new();
        for member in &call.args {
            let arg = self.argument(member);
            args.extend(self.report(arg));
        }
        let group = Path::new(&self.sources[decl.span.file].path)
            .file_stem()
            .unwrap_or_default();
        let def = CallDef {
            name: decl.name.into(),
            group: group.to_string_lossy().into(),
            number: constant.and_then(|name| self.consts.get(&name)),
            compat: false,
            twin: None,
            args,
            registers: None,
            returns: call
                .returns
                .as_ref()
                .map(|ty| self.returned(ty))
                .transpose()?,
            attributes: attributes(&call.attributes)?,
            needs: Vec::new(),
            consumes: Vec::new(),
            produces: Vec::new(),
        };
        self.target.calls.push(def);
        self.call_decls.push(decl);
        Ok(())
    }

    fn argument(&mut self, member: &Member<'a>) -> Checked<Field> {
        let ty = self.ty(&member.ty, Position::Argument, 0)?;
        match self.target[ty].kind {
            Kind::Int { .. } | Kind::Resource { .. } | Kind::Pointer { .. } | Kind::Vma { .. } => {
                Ok(Field {
                    name: member.name.into(),
                    ty,
                    dir: None,
                    place: None,
                })
            }
            _ => Err((member
                .ty
                .span
                .mistake("this type does not fit in a register"))
            .help("pass a pointer to it: `ptr[in, TYPE]`")),
        }
    }

    fn returned(&mut self, expr: &Expr<'a>) -> Checked<ResourceId> {
        let ty = self.ty(expr, Position::Argument, 0)?;
        match self.target[ty].kind {
            Kind::Resource { id, .. } => Ok(id),
            _ => Err(expr
                .span
                .mistake("a call can only return a resource")
                .help("leave it out")),
        }
    }

    pub(super) fn finish_calls(&mut self) {
        let calls = std::mem::take(&mut self.target.calls);
        for (mut call, decl) in calls.into_iter().zip(std::mem::take(&mut self.call_decls)) {
            let (missing, steps) = self.trace(&mut call);
            if let Err(mistake) = self.spend(steps, decl.span) {
                return self.mistakes.push(mistake);
            }
            let number = decl.number_constant().filter(|_| call.number.is_none());
            match number.as_deref().or(missing) {
                None => self.target.calls.push(call),
                Some(constant) => {
                    let reason = format!(
                        "the constant {constant} has no value; `trapline kernel consts` reads it \
                         from the kernel's headers"
                    );
                    let CallDef { name, group, .. } = call;
                    self.target.unavailable.push(Unavailable {
                        name,
                        group,
                        reason,
                    });
                }
            }
        }
        self.target.calls.sort_by(|a, b| a.name.cmp(&b.name));
        self.target.unavailable.sort_by(|a, b| a.name.cmp(&b.name));
    }

    /// Fills in the call's resources. Returns a constant with no value that it reaches, and the
    /// number of steps taken.
    fn trace(&self, call: &mut CallDef) -> (Option<&'a str>, usize) {
        let (mut missing, mut steps) = (None, 0);
        let mut seen = FxHashSet::default();
        // With the direction, and whether every value of the call holds one.
        let mut queue: Vec<_> = call
            .args
            .iter()
            .rev()
            .map(|arg| (arg.ty, Dir::In, true))
            .collect();
        while let Some(state @ (id, dir, certain)) = queue.pop() {
            steps += 1;
            if !seen.insert(state) {
                continue;
            }
            missing = missing.or(self.note(id).missing);
            let ty = &self.target[id];
            let certain = certain && !may_be_empty(ty) && !matches!(ty.kind, Kind::Union(_));
            match &ty.kind {
                &Kind::Resource { id, .. } => {
                    call.produces.extend((dir != Dir::In).then_some(id));
                    call.consumes.extend((dir != Dir::Out).then_some(id));
                    call.needs
                        .extend((dir != Dir::Out && certain && !ty.optional).then_some(id));
                }
                &Kind::Pointer { dir, to } => queue.push((to, dir, certain)),
                Kind::Struct(Struct { fields, .. }) | Kind::Union(fields) => {
                    queue.extend(fields.iter().map(|f| (f.ty, f.dir.unwrap_or(dir), certain)));
                }
                kind => queue.extend(children(kind).into_iter().map(|id| (id, dir, certain))),
            }
        }
        call.produces.extend(call.returns);
        for list in [&mut call.needs, &mut call.consumes, &mut call.produces] {
            list.sort();
            list.dedup();
        }
        (missing, steps)
    }
}

fn attributes(written: &[Expr<'_>]) -> Checked<CallAttributes> {
    let mut attributes = CallAttributes::default();
    for attribute in written {
        match attribute.name() {
            // The last two mark calls that are unsafe or meaningless in an ordinary guest.
            Some("disabled" | "snapshot" | "kfuzz_test") => attributes.disabled = true,
            Some("no_generate") => attributes.no_generate = true,
            Some("no_minimize") => attributes.no_minimize = true,
            Some(name) if IGNORED_ATTRIBUTES.contains(&name) => {}
            _ => {
                let mistake = attribute.span.mistake("unknown call attribute");
                return Err(mistake.help("try `disabled`, `no_generate` or `no_minimize`"));
            }
        }
    }
    Ok(attributes)
}
