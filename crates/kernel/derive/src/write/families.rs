//! Generic netlink families.

use super::page::{Page, quoted};
use super::policies::sending;
use super::{Derived, InterfaceKind};
use crate::model::{Direction, Family, Model};

/// Ends the name of the resource of a family whose state no network namespace contains.
pub const GLOBAL_FAMILY: &str = "global_family";
const NETLINK_GENERIC: u8 = 16;

pub fn add(model: &Model, derived: &mut Derived) {
    for (name, family) in &model.families {
        if family.commands.is_empty() {
            derived.list(
                InterfaceKind::Netlink,
                name,
                Err("it only sends events".into()),
            );
        } else {
            let id = format!("genl_{name}");
            derived.describe(model, (InterfaceKind::Netlink, name), &id, |page| {
                page.family(name, family)
            });
        }
    }
}

impl Page<'_> {
    fn family(&mut self, name: &str, family: &Family) {
        let hint = if family.first_namespace_only {
            GLOBAL_FAMILY
        } else {
            "family"
        };
        let (socket, id) = (
            self.netlink_socket(NETLINK_GENERIC),
            self.resource(hint, "int16"),
        );
        let asking = format!("(name ptr[in, string[{}]], fd {socket}) {id}", quoted(name));
        self.call("syz_genetlink_get_family_id", "", asking);
        let own_header = match &family.header {
            Some(ty) => self.ty(ty, Direction::In, "header"),
            None if family.header_size == 0 => "void".into(),
            None => format!(
                "array[int8, {}]",
                family.header_size.min(1024).next_multiple_of(4)
            ),
        };
        let version = format!("const[{}, int8]", family.version);
        let header = self.declare("header", |name| {
            format!(
                "type {name}[COMMAND] {{\n\tcmd\tconst[COMMAND, int8]\n\tversion\t{version}\n\
                 \treserved\tconst[0, int16]\n\town\t{own_header}\n}} [packed, align[4]]"
            )
        });
        for command in &family.commands {
            let (number, note) = (command.number, command.name.as_deref().unwrap_or_default());
            let forms = [
                (command.does, "", "nl_plain_flags", &command.policy),
                (
                    command.dumps,
                    "_dump",
                    "nl_dump_flags",
                    &command.dump_policy,
                ),
            ];
            for (_, suffix, flags, policy) in forms.into_iter().filter(|it| it.0) {
                let attributes = self.attributes(policy.as_ref());
                let message =
                    format!("nl_message[{id}, {flags}, {header}[{number}], {attributes}]");
                self.noted_call(
                    "sendmsg",
                    &format!("{number}{suffix}"),
                    sending(&socket, &message, ""),
                    note,
                );
            }
        }
    }
}
