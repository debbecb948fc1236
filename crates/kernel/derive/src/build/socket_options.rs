//! The options of each protocol's sockets.

use std::collections::BTreeSet;

use super::Reader;
use super::handles::Shared;
use crate::c::{Function, Ty};
use crate::flow::{Data, Findings, Place, Slot, Slots, Value, Walk};
use crate::model::SocketOption;

const AF_INET: u16 = 2;
const SOL_SOCKET: i64 = 1;
const SOL_IPV6: i64 = 41;

impl<'a> Reader<'a> {
    pub fn socket_options(&mut self) {
        let mut owners = Vec::new();
        for operations in Data::all(&mut self.program, "proto_ops") {
            let family = operations.member(&mut self.program, "family").number();
            owners.push((operations, family, None));
        }
        for entry in Data::all(&mut self.program, "inet_protosw") {
            let family = entry.path(&mut self.program, &["ops", "family"]).number();
            let protocol = entry.member(&mut self.program, "protocol").number();
            owners.extend(
                entry
                    .member(&mut self.program, "prot")
                    .data()
                    .map(|it| (it, family, protocol)),
            );
        }
        // A protocol's IPv4 and IPv6 sockets mostly share one handler.
        let mut seen = BTreeSet::new();
        for (owner, family, protocol) in owners {
            for (member, sets) in [("setsockopt", true), ("getsockopt", false)] {
                if let Some(handler) = owner.member(&mut self.program, member).function()
                    && seen.insert(std::ptr::from_ref(handler))
                {
                    let [family, protocol] = [family, protocol].map(|it| it.map(|it| it as u16));
                    self.options_of(
                        handler,
                        SocketOption {
                            family,
                            protocol,
                            sets,
                            ..SocketOption::default()
                        },
                    );
                }
            }
        }
    }

    fn options_of(&mut self, handler: &'a Function<'a>, common: SocketOption) {
        let (found, level) = self.walk_option(handler, None, None, &mut Slots::default());
        let facts = found.facts.get(&level).cloned().unwrap_or_default();
        let mut levels = BTreeSet::from_iter(facts.values.into_iter().chain(facts.exact));
        // The options of all sockets never reach a protocol's handler by themselves.
        levels.retain(|&it| it != SOL_SOCKET && (common.family, it) != (Some(AF_INET), SOL_IPV6));
        for level in levels {
            let found = self
                .walk_option(handler, Some(level), None, &mut Slots::default())
                .0;
            for (number, command) in self.commands(&found, handler.scope, false) {
                let is_same = |it: &SocketOption| {
                    (it.level, it.number, it.sets) == (level as u32, number, common.sets)
                };
                if self.model.socket_options.iter().any(is_same) {
                    continue;
                }
                let (mut slots, shared) = (Slots::default(), Shared::default());
                let found = self
                    .walk_option(handler, Some(level), Some(number.into()), &mut slots)
                    .0;
                let name = command.name.map_or(number.to_string(), String::from);
                let mut shapes = self.shapes(&mut slots, &found, &shared, &name);
                let target = shapes.facts(found.argument).target;
                let is_typed = target.is_some_and(|it| !matches!(it, Ty::Int { bytes: 1, .. }));
                let value = is_typed.then(|| shapes.target(found.argument, None, false));
                let option = SocketOption {
                    level: level as u32,
                    number,
                    name,
                    value,
                    ..common.clone()
                };
                self.model.socket_options.push(option);
            }
        }
    }

    /// Also returns the slot that stands for an unknown level.
    fn walk_option(
        &mut self,
        handler: &'a Function<'a>,
        level: Option<i64>,
        number: Option<i64>,
        slots: &mut Slots<'a>,
    ) -> (Findings<'a>, Slot) {
        let mut walk = Walk::new(&mut self.program, slots);
        let [any_level, length] = [Place::Input; 2].map(|it| walk.slot(it));
        let level = level.map_or(Value::Of(any_level), |it| Value::Number(it, None));
        let value = Value::Of(walk.argument());
        walk.through(
            handler,
            &[
                Value::Unknown,
                level,
                Value::command(number),
                value,
                Value::Of(length),
            ],
        );
        (walk.finish(), any_level)
    }
}
