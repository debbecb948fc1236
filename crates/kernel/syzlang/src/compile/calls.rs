//! Calls: their arguments, their numbers and the resources that they take and make.

use rustc_hash::FxHashSet;

use super::lacks::Lack;
use super::types::Position;
use super::{Compiler, may_be_empty};
use crate::ast::{Body, Call, Decl, Expr, Member};
use crate::errors::Checked;
use crate::reach::{Holders, children};
use crate::scope::Namespace;
use crate::{
    Abi, CallAttributes, CallDef, Dir, Field, IntValues, Kind, ResourceId, Struct, Type, TypeId,
    Unavailable,
};

const MAX_ARGS: usize = 6;
const MAX_PSEUDO_ARGS: usize = 9;

/// These steer parts of syzkaller that have no counterpart here.
const IGNORED_ATTRIBUTES: &[&str] = &[
    "automatic_helper",
    "breaks_returns",
    "filesystem",
    "fsck",
    "ignore_return",
    "no_squash",
    "prog_timeout",
    "remote_cover",
];

impl<'a> Compiler<'a> {
    pub(super) fn call(&mut self, decl: &'a Decl<'a>, call: &'a Call<'a>) -> Checked<()> {
        let constant = decl.number_constant();
        if self.abi == Abi::I386 && (self.files[decl.span.file].no_twins || constant.is_none()) {
            return Ok(());
        }
        let mut def = CallDef {
            name: decl.name.into(),
            group: self.group(decl),
            number: constant.and_then(|name| self.consts.get(&name)),
            compat: false,
            twin: None,
            args: Vec::new(),
            registers: None,
            substitute: None,
            returns: None,
            attributes: CallAttributes::default(),
            needs: Vec::new(),
            consumes: Vec::new(),
            produces: Vec::new(),
            has_conditions: false,
            has_checksums: false,
        };
        let lack = match self.fill_call(&mut def, decl, call) {
            Ok(()) => self.missing.take().map(Lack::Constant),
            Err(mistake) => Some(self.excuse(mistake)?),
        };
        self.target.calls.push(def);
        self.call_notes.push((decl, lack));
        Ok(())
    }

    fn fill_call(&mut self, def: &mut CallDef, decl: &Decl<'a>, call: &Call<'a>) -> Checked<()> {
        let most = match decl.number_constant() {
            Some(_) => MAX_ARGS,
            None => MAX_PSEUDO_ARGS,
        };
        if let Some(extra) = call.args.get(most) {
            return Err(extra
                .span
                .mistake(format!("this call takes at most {most} arguments")));
        }
        for member in &call.args {
            let ty = self.ty(&member.ty, Position::Argument, 0);
            let arg = self.report(ty).map(|ty| Field::new(member.name, ty));
            def.args.extend(arg);
        }
        if let Some(ty) = &call.returns {
            def.returns = Some(self.returned(ty)?);
        }
        def.attributes = self.attributes(&call.attributes)?;
        def.attributes.automatic |= self.files[decl.span.file].automatic;
        def.attributes.derived = self.sources[decl.span.file].is_derived();
        Ok(())
    }

    fn group(&self, decl: &Decl<'_>) -> String {
        self.sources[decl.span.file].group()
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

    fn attributes(&mut self, written: &[Expr<'a>]) -> Checked<CallAttributes> {
        let mut attributes = CallAttributes::default();
        for attribute in written {
            match (attribute.name(), &attribute.args[..]) {
                // The last two mark calls that are unsafe or meaningless in an ordinary guest.
                (Some("disabled" | "snapshot" | "kfuzz_test"), _) => attributes.disabled = true,
                (Some("no_generate"), _) => attributes.no_generate = true,
                (Some("no_minimize"), _) => attributes.no_minimize = true,
                (Some("automatic"), _) => attributes.automatic = true,
                (Some("timeout"), [time]) => attributes.timeout_ms = self.value(time)?,
                (Some(name), _) if IGNORED_ATTRIBUTES.contains(&name) => {}
                _ => {
                    let mistake = attribute.span.mistake("unknown call attribute");
                    let help = "try `disabled`, `no_generate`, `no_minimize` or `timeout[MS]`";
                    return Err(mistake.help(help));
                }
            }
        }
        Ok(attributes)
    }

    pub(super) fn finish_calls(&mut self) {
        let holders = Holders::new(&self.target.types);
        let lacks = self.spread_lacks(&holders);
        let reaching = |wanted: fn(&Type) -> bool| holders.reaching(&self.target.types, wanted);
        let resources = reaching(|ty| matches!(ty.kind, Kind::Resource { .. }));
        let conditions = reaching(Type::is_conditional);
        let checksums = reaching(
            |ty| matches!(&ty.kind, Kind::Int { values, .. } if matches!(values, IntValues::Checksum { .. })),
        );
        let calls = std::mem::take(&mut self.target.calls);
        for (mut call, (decl, own)) in calls.into_iter().zip(std::mem::take(&mut self.call_notes)) {
            let types = || call.args.iter().map(|arg| arg.ty.0 as usize);
            let lack = own.or_else(|| types().find_map(|ty| lacks[ty]));
            let found = [&conditions, &checksums].map(|all| types().any(|ty| all[ty]));
            [call.has_conditions, call.has_checksums] = found;
            match self.obstacle(&call, decl, lack) {
                Ok(None) => {
                    let steps = self.trace(&mut call, &resources);
                    if let Err(mistake) = self.spend(steps, decl.span) {
                        return self.mistakes.push(mistake);
                    }
                    self.target.calls.push(call);
                }
                Ok(Some(reason)) => self.leave_out(decl, reason),
                Err(mistake) => self.mistakes.push(mistake),
            }
        }
        self.leave_out_foreign_calls();
        self.target.calls.sort_by(|a, b| a.name.cmp(&b.name));
        self.target.unavailable.sort_by(|a, b| a.name.cmp(&b.name));
        self.target.unavailable.dedup_by(|a, b| a.name == b.name);
    }

    /// Why the call cannot be made.
    fn obstacle(
        &self,
        call: &CallDef,
        decl: &Decl<'_>,
        lack: Option<Lack<'_>>,
    ) -> Checked<Option<String>> {
        let number = decl.number_constant().filter(|_| call.number.is_none());
        let lack = lack.or(number.as_deref().map(Lack::Constant));
        let fault = match lack {
            Some(Lack::Unfit(at)) => Err(self.excused[at].clone()),
            _ => self.check_registers(call, decl),
        };
        Ok(match (fault, lack) {
            (Err(mistake), _) if self.abi == Abi::Amd64 && !self.is_overridden(decl.span.file) => {
                return Err(mistake);
            }
            (Err(mistake), _) => Some(format!(
                "it was written for a built-in declaration that yours replaces: {}",
                mistake.message
            )),
            (Ok(()), Some(Lack::Constant(name))) => Some(format!(
                "the constant {} has no value; `trapline kernel consts` reads it from the \
                 kernel's headers",
                number.as_deref().unwrap_or(name)
            )),
            (Ok(()), _) => None,
        })
    }

    fn check_registers(&self, call: &CallDef, decl: &Decl<'_>) -> Checked<()> {
        let is_scalar = |id: TypeId| {
            let kind = &self.target[id].kind;
            matches!(
                kind,
                Kind::Int { .. } | Kind::Resource { .. } | Kind::Pointer { .. } | Kind::Vma { .. }
            )
        };
        let fits = |id: TypeId| match &self.target[id].kind {
            Kind::Union(options) => options.iter().all(|option| is_scalar(option.ty)),
            _ => is_scalar(id),
        };
        let members: &[Member<'_>] = match &decl.body {
            Body::Call(call) => &call.args,
            _ => &[],
        };
        match call.args.iter().zip(members).find(|(arg, _)| !fits(arg.ty)) {
            Some((_, member)) => Err((member.ty.span)
                .mistake("this type does not fit in a register")
                .help("pass a pointer to it: `ptr[in, TYPE]`")),
            None => Ok(()),
        }
    }

    fn leave_out(&mut self, decl: &Decl<'_>, reason: String) {
        let (name, group) = (decl.name.into(), self.group(decl));
        self.target.unavailable.push(Unavailable {
            name,
            group,
            reason,
        });
    }

    fn leave_out_foreign_calls(&mut self) {
        for file in self.files {
            let Some(arches) = &file.foreign else {
                continue;
            };
            for decl in &file.decls {
                if decl.namespace() == Namespace::Call
                    && self.scope.get(Namespace::Call, decl.name).is_none()
                {
                    self.leave_out(decl, format!("it is described only for {arches}"));
                }
            }
        }
    }

    /// Fills in the call's resources, and returns the number of steps taken. `has_resources` goes
    /// by type.
    fn trace(&self, call: &mut CallDef, has_resources: &[bool]) -> usize {
        let (mut steps, mut seen) = (0, FxHashSet::default());
        // With the direction, and whether every value of the call holds one.
        let mut queue: Vec<_> = (call.args.iter())
            .map(|arg| (arg.ty, Dir::In, true))
            .collect();
        while let Some(state @ (id, dir, certain)) = queue.pop() {
            steps += 1;
            if !has_resources[id.0 as usize] || !seen.insert(state) {
                continue;
            }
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
                    let usable = fields.iter().filter(|field| field.usable);
                    queue.extend(usable.map(|f| (f.ty, f.dir.unwrap_or(dir), certain)));
                }
                kind => queue.extend(children(kind).map(|id| (id, dir, certain))),
            }
        }
        call.produces.extend(call.returns);
        for list in [&mut call.needs, &mut call.consumes, &mut call.produces] {
            list.sort();
            list.dedup();
        }
        steps
    }
}
