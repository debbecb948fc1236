//! The things that a netlink request selects by name: links, disciplines, filters and so on.

use super::handles::Shared;
use super::{Reader, arguments};
use crate::c::{Function, Ty};
use crate::flow::{Data, Place, Slots, Value, Walk};
use crate::model::{Kind, KindClass};

const TCA_OPTIONS: u16 = 2;

/// How a handler gets the kind's attributes.
#[derive(Clone, Copy, PartialEq)]
enum Passing {
    /// As its first attribute, which it parses itself.
    Nest,
    /// As its last table of attributes.
    Table,
    /// As `TCA_OPTIONS` in its table.
    Options,
}

struct Registry {
    class: KindClass,
    tag: &'static str,
    name: &'static str,
    policy: &'static str,
    passing: Passing,
    /// What the handlers that make one insist on is required. Each is a path of members.
    makers: &'static [&'static [&'static str]],
    others: &'static [&'static [&'static str]],
}

#[rustfmt::skip]
const REGISTRIES: &[Registry] = &[
    Registry { class: KindClass::Link, tag: "rtnl_link_ops", name: "kind", policy: "policy",
        passing: Passing::Table, makers: &[&["validate"], &["newlink"]], others: &[&["changelink"]] },
    Registry { class: KindClass::LinkPort, tag: "rtnl_link_ops", name: "kind", policy: "slave_policy",
        passing: Passing::Table, makers: &[&["slave_changelink"]], others: &[] },
    Registry { class: KindClass::Qdisc, tag: "Qdisc_ops", name: "id", policy: "",
        passing: Passing::Nest, makers: &[&["init"]], others: &[&["change"]] },
    Registry { class: KindClass::Class, tag: "Qdisc_ops", name: "id", policy: "",
        passing: Passing::Options, makers: &[&["cl_ops", "change"]], others: &[] },
    Registry { class: KindClass::Filter, tag: "tcf_proto_ops", name: "kind", policy: "",
        passing: Passing::Options, makers: &[&["change"]], others: &[] },
    Registry { class: KindClass::Action, tag: "tc_action_ops", name: "kind", policy: "",
        passing: Passing::Nest, makers: &[&["init"]], others: &[] },
    Registry { class: KindClass::NftExpression, tag: "nft_expr_type", name: "name", policy: "policy",
        passing: Passing::Table, makers: &[&["select_ops"], &["ops", "init"]], others: &[] },
    Registry { class: KindClass::NftObject, tag: "nft_object_type", name: "type", policy: "policy",
        passing: Passing::Table, makers: &[&["select_ops"], &["ops", "init"]], others: &[] },
    Registry { class: KindClass::IpSet, tag: "ip_set_type", name: "name", policy: "create_policy",
        passing: Passing::Table, makers: &[&["create"]], others: &[] },
    Registry { class: KindClass::IpSetEntry, tag: "ip_set_type", name: "name", policy: "adt_policy",
        passing: Passing::Table, makers: &[], others: &[] },
];

impl<'a> Reader<'a> {
    pub fn kinds(&mut self) {
        for registry in REGISTRIES {
            for data in Data::all(&mut self.program, registry.tag) {
                if let Some(kind) = self.kind(registry, data)
                    && !self
                        .model
                        .kinds
                        .iter()
                        .any(|it| (it.class, &it.name) == (kind.class, &kind.name))
                {
                    self.model.kinds.push(kind);
                }
            }
        }
    }

    /// The handlers of a kind that its own struct does not lead to.
    fn distant_handlers(&mut self, class: KindClass, kind: &'a Data<'a>) -> Vec<&'a Function<'a>> {
        let tag = match class {
            KindClass::NftExpression => "nft_expr_ops",
            KindClass::NftObject => "nft_object_ops",
            KindClass::IpSetEntry => {
                let all = self.program.functions().iter().copied();
                return all
                    .filter(|it| it.scope == kind.scope && it.name.ends_with("_uadt"))
                    .collect();
            }
            _ => return Vec::new(),
        };
        let mut all = Data::all(&mut self.program, tag);
        all.retain(|it| it.member_name(&self.program, "type") == Some(kind.name));
        all.iter()
            .filter_map(|it| it.member(&mut self.program, "init").function())
            .collect()
    }

    fn kind(&mut self, registry: &Registry, data: &'a Data<'a>) -> Option<Kind> {
        let name = data.member(&mut self.program, registry.name);
        let name = name
            .text()
            .map(String::from)
            .or(name.number().map(|it| it.to_string()))?;
        let declared = data.member(&mut self.program, registry.policy).data();
        let [makers, mut others] = [registry.makers, registry.others].map(|paths| {
            Vec::from_iter(
                paths
                    .iter()
                    .filter_map(|it| data.path(&mut self.program, it).function()),
            )
        });
        if matches!(registry.class, KindClass::LinkPort | KindClass::Class)
            && makers.is_empty()
            && declared.is_none()
        {
            return None;
        }
        others.extend(self.distant_handlers(registry.class, data));
        let mut slots = Slots::default();
        let mut walk = Walk::new(&mut self.program, &mut slots);
        let outer = walk.argument();
        let own = walk.slot(Place::Attribute(outer, TCA_OPTIONS));
        walk.preset("rtnl_newlink_params", "data", Value::Attributes(own));
        for (at, handler) in makers.iter().chain(&others).enumerate() {
            if at == makers.len() {
                walk.cast_doubt();
            }
            let mut values = arguments(handler, |_| None);
            let with_depth = |depth| {
                let parameters = handler.parameters.iter().enumerate();
                parameters.filter(move |(_, it)| it.ty.innermost_tag() == Some(("nlattr", depth)))
            };
            let (parameter, value) = match registry.passing {
                Passing::Nest => (with_depth(1).next(), Value::Attribute(own)),
                Passing::Table => (with_depth(2).next_back(), Value::Attributes(own)),
                Passing::Options => (with_depth(2).next(), Value::Attributes(outer)),
            };
            if let Some((at, _)) = parameter {
                values[at] = value;
            }
            walk.through(handler, &values);
        }
        let (found, shared) = (walk.finish(), Shared::default());
        let is_parsed = found
            .facts
            .get(&own)
            .is_some_and(|it| it.policy.is_some() || it.target.is_some());
        let declared = declared.or_else(|| self.named_policy(&makers).filter(|_| !is_parsed));
        let mut shapes = self.shapes(&mut slots, &found, &shared, data.name);
        let is_struct = matches!(shapes.facts(own).target, Some(Ty::Record(_)));
        Some(Kind {
            class: registry.class,
            name,
            policy: shapes.policy(own, declared, false),
            options: is_struct.then(|| shapes.target(own, None, false)),
        })
    }
}
