//! Generic netlink families.

use std::collections::BTreeMap;

use super::handles::Shared;
use super::{Reader, arguments};
use crate::flow::{Data, Slots, Value, Walk};
use crate::model::{Command, Family, Type};

impl<'a> Reader<'a> {
    pub fn families(&mut self) {
        for data in Data::all(&mut self.program, "genl_family") {
            let [name, version, header_size, netnsok] = ["name", "version", "hdrsize", "netnsok"]
                .map(|it| data.member(&mut self.program, it));
            let Some(name) = name.text() else { continue };
            let mut family = Family {
                version: version.number().unwrap_or(0) as u8,
                header_size: header_size.number().unwrap_or(0) as u32,
                first_namespace_only: netnsok.number().unwrap_or(0) == 0
                    && data.member_name(&self.program, "netnsok") != Some("true"),
                ..Family::default()
            };
            let mut commands = BTreeMap::new();
            for table in ["ops", "small_ops", "split_ops"] {
                let table = data.member(&mut self.program, table).data();
                for row in table
                    .map(|it| it.rows(&mut self.program))
                    .unwrap_or_default()
                {
                    if let Value::Data(operation) = row.value {
                        self.operation(data, operation, &mut commands, &mut family.header);
                    }
                }
            }
            family.header.take_if(|_| family.header_size == 0);
            family.commands = commands.into_values().collect();
            self.model.families.insert(name.into(), family);
        }
    }

    fn operation(
        &mut self,
        family: &'a Data<'a>,
        operation: &'a Data<'a>,
        all: &mut BTreeMap<u8, Command>,
        header: &mut Option<Type>,
    ) {
        let command = operation.member(&mut self.program, "cmd");
        let number = command.number().unwrap_or(0) as u8;
        let entry = all.entry(number).or_insert_with(|| Command {
            number,
            name: command.label().map(String::from),
            ..Command::default()
        });
        let [own, common] =
            [operation, family].map(|it| it.member(&mut self.program, "policy").data());
        for steps in [["pre_doit", "doit"], ["start", "dumpit"]] {
            if operation.member_name(&self.program, steps[1]).is_none() {
                continue;
            }
            let handlers = steps.map(|step| {
                let [own, common] =
                    [operation, family].map(|it| it.member(&mut self.program, step).function());
                own.or(common)
            });
            let mut slots = Slots::default();
            let mut walk = Walk::new(&mut self.program, &mut slots);
            let message = walk.argument();
            walk.preset("genl_info", "attrs", Value::Attributes(message));
            walk.preset("genl_dumpit_info", "attrs", Value::Attributes(message));
            walk.preset("genl_info", "userhdr", Value::Copy(message));
            walk.preset("genl_info", "nlhdr", Value::Attribute(message));
            walk.preset("netlink_callback", "nlh", Value::Attribute(message));
            walk.preset("genlmsghdr", "cmd", Value::command(Some(number.into())));
            for handler in handlers.into_iter().flatten() {
                let values = arguments(handler, |it| {
                    matches!(it.ty.innermost_tag()?.0, "genl_split_ops" | "genl_ops")
                        .then_some(Value::Data(operation))
                });
                walk.through(handler, &values);
            }
            let (found, shared) = (walk.finish(), Shared::default());
            let variant = entry
                .name
                .clone()
                .unwrap_or_else(|| format!("{}_{number}", family.name));
            let mut shapes = self.shapes(&mut slots, &found, &shared, &variant);
            let policy = shapes.policy(message, own.or(common), own.is_none());
            if header.is_none()
                && shapes
                    .facts(message)
                    .target
                    .is_some_and(|it| it.tag() != Some("genlmsghdr"))
            {
                *header = Some(shapes.target(message, None, false));
            }
            match steps[1] {
                "doit" => (entry.does, entry.policy) = (true, policy),
                _ => (entry.dumps, entry.dump_policy) = (true, policy),
            }
        }
    }
}
