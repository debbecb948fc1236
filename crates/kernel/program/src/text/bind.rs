//! Matching the text of a call with its description. Whatever does not match is noted, and
//! replaced with something that does.

use std::mem;

use kernel_protocol::step::{DATA_SIZE, PAGE_SIZE};
use rustc_hash::FxHashMap;
use syzlang::{CallDef, Dir, Field, IntValues, Kind, ResourceId, Target};

use super::BASE_ADDRESS;
use super::error::{Fault, brief};
use super::repair::RepairKind;
use super::syntax::{Line, Node, Value};
use crate::defaults::Defaults;
use crate::image::MAX_IMAGE_BYTES;
use crate::limits::{Budget, Excess};
use crate::threaded::obstacle;
use crate::tree::{Area, Arg, Call, Handle, Var};
use crate::walk::Site;

const DESCRIPTION_HELP: &str = "compare the call with its description";
const CALLS_HELP: &str = "`trapline kernel calls` lists the calls";
const ADDRESS_HELP: &str = "use &AUTO, or addresses from 0x7f0000000000 up to 0x7f0001000000";
const THREAD_HELP: &str = "only a call's own numeric arguments take `r0 or NUMBER`";
/// Enough to explain a call, however many of its elements are wrong.
const MAX_MISMATCHES: usize = 16;

pub(super) struct Binder<'a> {
    target: &'a Target,
    /// Results of earlier calls.
    names: FxHashMap<&'a str, Var>,
    /// Results of this call, which it cannot use itself.
    new_names: Vec<(&'a str, Var)>,
    /// Results that are no resources, and so can only be threaded.
    raw: Vec<Var>,
    next_var: u32,
    budget: Budget,
    needs_lengths: bool,
    pub needs_addresses: bool,
    /// How much more the program's images may inflate to. `None` takes them on trust.
    pub image_room: Option<u64>,
    pub mismatches: Vec<(RepairKind, Fault)>,
    /// The descriptions that the text was written for, if they are others. Fields then go by their
    /// names, and constants take their present values.
    pub written_for: Option<&'a Target>,
    /// Lengths are worked out anew.
    pub refits_lengths: bool,
    /// Those of this call that came after the first [`MAX_MISMATCHES`].
    untold: usize,
}

impl<'a> Binder<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            names: FxHashMap::default(),
            new_names: Vec::new(),
            raw: Vec::new(),
            next_var: 0,
            budget: Budget::default(),
            needs_lengths: false,
            needs_addresses: false,
            image_room: Some(MAX_IMAGE_BYTES),
            mismatches: Vec::new(),
            written_for: None,
            refits_lengths: false,
            untold: 0,
        }
    }

    /// `None` for a call that is not described.
    pub fn call(&mut self, line: Line<'a>) -> Result<Option<Call>, Fault> {
        let (target, rest, name) = (self.target, line.rest, brief(line.name));
        let Some(id) = target.call_named(line.name) else {
            let message = match target
                .unavailable
                .iter()
                .find(|call| call.name == line.name)
            {
                Some(call) => format!("`{name}` is unavailable: {}", call.reason),
                None => format!("no call `{name}` is described"),
            };
            self.mismatch(RepairKind::Call, rest, message, CALLS_HELP);
            return Ok(None);
        };
        let id = match (line.suffix.compat, target[id].twin) {
            (false, _) => id,
            (true, Some(twin)) => twin,
            (true, None) => {
                let message = format!("`{name}` has no 32-bit form");
                self.mismatch(RepairKind::Call, rest, message, CALLS_HELP);
                return Ok(None);
            }
        };
        let def = &target[id];
        if line.args.len() != def.args.len() {
            let (wanted, given) = (def.args.len(), line.args.len());
            let plural = if wanted == 1 { "" } else { "s" };
            let message = format!("`{name}` takes {wanted} argument{plural}, not {given}");
            self.mismatch(RepairKind::Arguments, rest, message, DESCRIPTION_HELP);
        }
        let result = line.result.map(|name| self.define(name));
        self.raw.extend(result.filter(|_| def.returns.is_none()));
        let mut nodes = line.args.into_iter();
        let mut args = Vec::with_capacity(def.args.len());
        for field in &def.args {
            args.push(self.register(def, field, nodes.next(), rest)?);
        }
        let mut call = Call {
            id,
            properties: line.suffix.properties,
            args,
            result,
        };
        self.choose_pending_options(&mut call, rest)?;
        if mem::take(&mut self.needs_lengths) {
            call.fill_pending_lengths(target);
        }
        if !self.mismatches.is_empty() {
            self.finish_repairs(&mut call, rest);
        }
        let oddities = line.oddities.into_iter();
        (self.mismatches).extend(oddities.map(|fault| (RepairKind::Property, fault)));
        self.names.extend(self.new_names.drain(..));
        Ok(Some(call))
    }

    /// A conditional field that was left out is there, with its default, if its condition holds.
    fn choose_pending_options(&mut self, call: &mut Call, rest: usize) -> Result<(), Fault> {
        let (target, mut outcome) = (self.target, Ok(()));
        call.settle(
            target,
            |arg| *arg == Arg::PendingOption,
            |site, allowed| {
                let option = *allowed.last()?;
                let value = self.default(Defaults::Omitted, site.child(option), rest);
                let value = value.map_err(|fault| outcome = Err(fault)).ok()?;
                Some(Arg::union(option, value))
            },
        );
        outcome
    }

    fn finish_repairs(&mut self, call: &mut Call, rest: usize) {
        let mut tell = |kind, message| {
            (self.mismatches).push((kind, Fault::new(rest, message, DESCRIPTION_HELP)));
        };
        if let untold @ 1.. = mem::take(&mut self.untold) {
            tell(
                RepairKind::Value,
                format!("{untold} more values do not fit"),
            );
        }
        let before = call.clone();
        call.update_lengths(self.target);
        if *call != before {
            tell(
                RepairKind::Lengths,
                "a length does not fit the repaired call".to_owned(),
            );
        }
    }

    pub fn mismatch(&mut self, kind: RepairKind, rest: usize, message: String, help: &'static str) {
        if self.mismatches.len() < MAX_MISMATCHES {
            self.mismatches
                .push((kind, Fault::new(rest, message, help)));
        } else {
            self.untold += 1;
        }
    }

    fn define(&mut self, name: &'a str) -> Var {
        let var = Var(self.next_var);
        self.next_var += 1;
        self.new_names.push((name, var));
        var
    }

    pub fn spend(&mut self, amount: u64, rest: usize) -> Result<(), Fault> {
        self.budget
            .spend(amount)
            .ok_or_else(|| Fault::excess(rest, Excess::Bytes))
    }

    pub fn default(
        &mut self,
        defaults: Defaults,
        site: Site<'a>,
        rest: usize,
    ) -> Result<Arg, Fault> {
        let arg = defaults.value(site, &mut self.budget);
        let mut arg = arg.ok_or_else(|| Fault::excess(rest, Excess::Bytes))?;
        site.walk_mut_while(&mut arg, &mut |site, arg| {
            if site.ty.is_conditional_field() {
                *arg = Arg::PendingOption;
            }
            self.needs_addresses |= matches!(arg, Arg::Pointer { .. });
            self.needs_lengths |= matches!(arg, Arg::PendingLength);
            true
        });
        Ok(arg)
    }

    fn register(
        &mut self,
        def: &CallDef,
        field: &Field,
        mut node: Option<Node<'a>>,
        rest: usize,
    ) -> Result<Arg, Fault> {
        if let Some(node) = &mut node
            && let (Value::Threaded { name, fallback }, None) = (&node.value, node.defines)
        {
            let (name, fallback) = (*name, *fallback);
            if let Some(what) = obstacle(self.target, def, field) {
                let message = format!("a result cannot go into `{}`, which is {what}", field.name);
                self.mismatch(
                    RepairKind::Result,
                    node.rest,
                    message,
                    "pass a value of its own type",
                );
            } else if let Some(var) = self.earlier(name, node.rest) {
                return Ok(Arg::Threaded { var, fallback });
            }
            node.value = Value::Int(fallback);
        }
        self.given_or_omitted(Site::argument(self.target, field), node, rest)
    }

    fn given_or_omitted(
        &mut self,
        site: Site<'a>,
        node: Option<Node<'a>>,
        rest: usize,
    ) -> Result<Arg, Fault> {
        match node {
            Some(node) => self.arg(site, node),
            None => self.default(Defaults::Omitted, site, rest),
        }
    }

    fn arg(&mut self, site: Site<'a>, node: Node<'a>) -> Result<Arg, Fault> {
        let mut arg = self.value(site, node.value, node.rest)?;
        match (node.defines, &mut arg) {
            (None, _) => {}
            (Some(name), Arg::Resource { defines, .. }) if site.dir != Dir::In => {
                *defines = Some(self.define(name));
            }
            (Some(name), _) => {
                let message = format!("the call writes no resource here for `{}`", brief(name));
                self.mismatch(RepairKind::Result, node.rest, message, DESCRIPTION_HELP);
            }
        }
        Ok(arg)
    }

    fn value(&mut self, site: Site<'a>, value: Value<'a>, rest: usize) -> Result<Arg, Fault> {
        let arg = match (site.kind(), value) {
            (_, Value::Nil) => return self.default(Defaults::Omitted, site, rest),
            (_, Value::Auto) => return self.default(Defaults::Plain, site, rest),
            (Kind::Int { values, .. }, Value::Int(_)) if self.is_worked_out(values) => {
                return self.default(Defaults::Plain, site, rest);
            }
            (Kind::Int { .. }, Value::Int(value)) => Arg::Int(value),
            (Kind::Int { .. }, Value::Pinned(value)) => Arg::pinned(value),
            (_, Value::Threaded { .. }) => {
                let message = "a result cannot be threaded here".into();
                self.mismatch(RepairKind::Result, rest, message, THREAD_HELP);
                return self.default(Defaults::Omitted, site, rest);
            }
            (Kind::Resource { .. }, Value::Int(value)) => Arg::resource(Handle::Plain(value)),
            (Kind::Resource { id, .. }, Value::Result { name, divide, add })
                if site.dir != Dir::Out =>
            {
                Arg::resource(self.result(*id, name, (divide, add), rest))
            }
            (Kind::Pointer { .. } | Kind::Vma { .. }, Value::Int(value)) => Arg::Address(value),
            (
                Kind::Pointer { .. },
                Value::Pointer {
                    address,
                    size: None,
                    squashed,
                    to,
                },
            ) => {
                let pointee = site.pointee(squashed);
                let to = self.given_or_omitted(pointee, to.map(|node| *node), rest)?;
                let size = pointee.size_of(&to);
                let offset = address.and_then(|address| self.offset(address, size, rest));
                self.needs_addresses |= offset.is_none();
                Arg::Pointer {
                    offset: offset.unwrap_or(Arg::UNPLACED),
                    to: Box::new(to),
                    squashed,
                }
            }
            (
                Kind::Vma { pages },
                Value::Pointer {
                    address,
                    size,
                    squashed: false,
                    to,
                },
            ) if to
                .as_ref()
                .is_none_or(|node| matches!(node.value, Value::Nil)) =>
            {
                let size = size.unwrap_or(PAGE_SIZE);
                Arg::Area(
                    match address.and_then(|address| self.offset(address, size, rest)) {
                        Some(offset) => Area {
                            offset,
                            size: size as u32,
                        },
                        None => Area::of_pages(0, pages.map_or(1, |(min, _)| min)),
                    },
                )
            }
            (kind, Value::Bytes { bytes, length })
                if matches!(kind, Kind::Buffer(_)) || site.constant_row().is_some() =>
            {
                return self.bytes(site, bytes, length, rest);
            }
            (Kind::Struct(_), Value::Struct(nodes)) | (Kind::Array { .. }, Value::Array(nodes)) => {
                self.group(site, nodes, rest)?
            }
            (
                Kind::Union(options),
                Value::Union {
                    option: name,
                    value,
                },
            ) => {
                let Some(option) = options.iter().position(|option| option.name == name) else {
                    let message = format!("`{}` has no option `{}`", site.ty.name, brief(name));
                    self.mismatch(RepairKind::Value, rest, message, DESCRIPTION_HELP);
                    return self.default(Defaults::Omitted, site, rest);
                };
                let value = self.given_or_omitted(site.child(option), value.map(|v| *v), rest)?;
                Arg::union(option, value)
            }
            _ => {
                let message = format!("expected {} for `{}`", expected(site), site.ty.name);
                self.mismatch(RepairKind::Value, rest, message, DESCRIPTION_HELP);
                return self.default(Defaults::Omitted, site, rest);
            }
        };
        self.spend(1, rest)?;
        Ok(arg)
    }

    fn result(&mut self, id: ResourceId, name: &str, sum: (u64, u64), rest: usize) -> Handle {
        match self.earlier(name, rest) {
            Some(var) if self.raw.contains(&var) && !self.target[id].wildcard => {
                let message = format!("the call that makes `{}` returns no resource", brief(name));
                let help = "pass it as a number, as in `r0 or 0x0`";
                self.mismatch(RepairKind::Result, rest, message, help);
            }
            Some(var) => {
                let (divide, add) = sum;
                return Handle::Result { var, divide, add };
            }
            None => {}
        }
        Handle::default_for(self.target, id)
    }

    fn earlier(&mut self, name: &str, rest: usize) -> Option<Var> {
        let var = self.names.get(name).copied();
        if var.is_none() {
            let message = format!("no earlier call makes `{}`", brief(name));
            let help = "name a result first, as in `r0 = dup(0x1)` or `<r0=>0x0`";
            self.mismatch(RepairKind::Result, rest, message, help);
        }
        var
    }

    fn offset(&mut self, address: u64, size: u64, rest: usize) -> Option<u32> {
        let offset = address.checked_sub(BASE_ADDRESS);
        let offset = offset.filter(|offset| offset.saturating_add(size) <= DATA_SIZE);
        if offset.is_none() {
            let message = format!("the {size} bytes at {address:#x} are not in the data area");
            self.mismatch(RepairKind::Address, rest, message, ADDRESS_HELP);
        }
        offset.map(|offset| offset as u32)
    }

    fn is_worked_out(&self, values: &IntValues) -> bool {
        match values {
            IntValues::Const(_) => self.written_for.is_some(),
            IntValues::Length { .. } => self.refits_lengths,
            _ => false,
        }
    }

    /// For each field of the struct at `site`, the position that it had among `count` in the text.
    fn earlier_positions(&self, site: Site<'a>, count: usize) -> Option<Vec<Option<usize>>> {
        let (earlier, Kind::Struct(now)) = (self.written_for?, site.kind()) else {
            return None;
        };
        let then = earlier.types.iter().find_map(|it| match &it.kind {
            Kind::Struct(then) if it.name == site.ty.name && then.fields.len() >= count => {
                Some(&then.fields)
            }
            _ => None,
        })?;
        let is_gone = |at: &usize| {
            (then.get(*at)).is_some_and(|old| now.fields.iter().all(|it| it.name != old.name))
        };
        let position = |(at, field): (usize, &Field)| {
            let named = then.iter().position(|it| it.name == field.name);
            // A new name in the place of one that is gone is taken for the same field.
            named.or(Some(at).filter(is_gone))
        };
        Some(now.fields.iter().enumerate().map(position).collect())
    }

    fn group(&mut self, site: Site<'a>, nodes: Vec<Node<'a>>, rest: usize) -> Result<Arg, Fault> {
        if let Some(positions) = self.earlier_positions(site, nodes.len()) {
            let mut nodes = Vec::from_iter(nodes.into_iter().map(Some));
            let members = positions.into_iter().enumerate().map(|(index, position)| {
                let node = position.and_then(|at| nodes.get_mut(at)?.take());
                self.given_or_omitted(site.child(index), node, rest)
            });
            return members.collect::<Result<_, _>>().map(Arg::Group);
        }
        let count = site
            .fixed_count()
            .map_or(nodes.len(), |count| count as usize);
        if let Some(extra) = nodes.get(count) {
            let message = format!(
                "`{}` has room for {count}, not {}",
                site.ty.name,
                nodes.len()
            );
            self.mismatch(RepairKind::Arguments, extra.rest, message, DESCRIPTION_HELP);
        }
        let mut members = Vec::with_capacity(nodes.len());
        let mut nodes = nodes.into_iter();
        for index in 0..count {
            members.push(self.given_or_omitted(site.child(index), nodes.next(), rest)?);
        }
        Ok(Arg::Group(members))
    }
}

fn expected(site: Site<'_>) -> &'static str {
    match site.kind() {
        Kind::Int {
            values: IntValues::Length { .. },
            ..
        } => "a number or AUTO",
        Kind::Int { .. } if site.depth == 0 => "a number, or `r0 or NUMBER`",
        Kind::Resource { .. } if site.dir != Dir::Out => "a number or a result",
        Kind::Int { .. } | Kind::Resource { .. } => "a number",
        Kind::Pointer { .. } => "a pointer such as `&AUTO=..`",
        Kind::Vma { .. } => "a memory area such as `&(0x7f0000800000/0x1000)=nil`",
        Kind::Buffer(_) => "'text' or \"hex\"",
        Kind::Array { .. } => "`[..]`",
        Kind::Struct(_) => "`{..}`",
        Kind::Union(_) => "`@option`",
    }
}
