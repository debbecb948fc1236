//! The messages of rtnetlink, xfrm and netfilter's subsystems.

use super::handles::Shared;
use super::{Reader, arguments, enter};
use crate::c::Ty;
use crate::flow::{Data, Slots, Value, Walk};
use crate::model::{Field, Int, Record, Request, Type, Values};

const NETLINK_ROUTE: u8 = 0;
const NETLINK_XFRM: u8 = 6;
const NETLINK_NETFILTER: u8 = 12;
const NFNL_CB_BATCH: i64 = 3;
const XFRM_MSG_BASE: i64 = 0x10;
/// Unspecified, inet, IPv4, netdev, bridge and IPv6.
const NETFILTER_FAMILIES: [u64; 6] = [0, 1, 2, 5, 7, 10];

fn byte(values: Values) -> Type {
    Type::Int(Int {
        bytes: 1,
        big_endian: false,
        values,
    })
}

impl<'a> Reader<'a> {
    pub fn requests(&mut self) {
        let calls = self.calls_of(|it| matches!(it, "rtnl_register" | "rtnl_register_module"));
        let mut routes = Vec::from_iter(calls.iter().filter_map(|(.., values)| match values[..] {
            [.., family, number, does, dumps, _] => Some([family, number, does, dumps]),
            _ => None,
        }));
        for row in Data::all(&mut self.program, "rtnl_msg_handler") {
            routes.push(
                ["protocol", "msgtype", "doit", "dumpit"]
                    .map(|it| row.member(&mut self.program, it)),
            );
        }
        for route in routes {
            self.route_request(route);
        }
        for table in self.program.objects_of("xfrm_link").to_vec() {
            let common = self.program.object("xfrma_policy", table.scope);
            let common = common.and_then(|it| Data::of(&mut self.program, it).data());
            let table = Data::of(&mut self.program, table).data();
            for row in table
                .map(|it| it.rows(&mut self.program))
                .unwrap_or_default()
            {
                let Value::Data(link) = row.value else {
                    continue;
                };
                let [does, dumps, own] =
                    ["doit", "dump", "nla_pol"].map(|it| link.member(&mut self.program, it));
                let number = Value::Number(row.position + XFRM_MSG_BASE, row.label);
                let request = self.request(
                    NETLINK_XFRM,
                    number,
                    [does, dumps],
                    own.data().or(common),
                    true,
                );
                self.model.requests.extend(request);
            }
        }
        for subsystem in Data::all(&mut self.program, "nfnetlink_subsystem") {
            self.netfilter_requests(subsystem);
        }
    }

    fn route_request(&mut self, [family, number, does, dumps]: [Value<'a>; 4]) {
        let Some(mut request) = self.request(NETLINK_ROUTE, number, [does, dumps], None, false)
        else {
            return;
        };
        // The header's first byte chooses among the handlers of a message.
        if let Value::Number(family @ 1.., label) = family {
            request.name += &format!("_{}", label.map_or(family.to_string(), String::from));
            let mut header = match &request.header {
                Some(Type::Record(key)) => self.model.records[key].clone(),
                Some(Type::Array {
                    length: Some(size), ..
                }) => Record {
                    size: *size,
                    ..Record::default()
                },
                _ => Record {
                    size: 4,
                    ..Record::default()
                },
            };
            header.fields.retain(|it| it.offset > 0);
            let ty = byte(Values::Constant(family as u64));
            header.fields.insert(
                0,
                Field {
                    name: "family".into(),
                    offset: 0,
                    ty,
                    direction: None,
                },
            );
            let key = enter(
                &mut self.model.records,
                &format!("header${}", request.name),
                header,
            );
            request.header = Some(Type::Record(key));
        }
        self.model.requests.push(request);
    }

    fn netfilter_requests(&mut self, subsystem: &'a Data<'a>) {
        let [id, table] = ["subsys_id", "cb"].map(|it| subsystem.member(&mut self.program, it));
        let Some((id, table)) = id.number().zip(table.data()) else {
            return;
        };
        let queue = Type::Int(Int {
            bytes: 2,
            big_endian: true,
            values: Values::Range(0, 1),
        });
        let fields = [
            ("nfgen_family", byte(Values::Set(NETFILTER_FAMILIES.into()))),
            ("version", byte(Values::Constant(0))),
            ("res_id", queue),
        ];
        let fields = (0..).zip(fields).map(|(offset, (name, ty))| Field {
            name: name.into(),
            offset,
            ty,
            direction: None,
        });
        let header = Record {
            union: false,
            size: 4,
            fields: fields.collect(),
        };
        let header = Type::Record(enter(&mut self.model.records, "nfgenmsg$derived", header));
        for row in table.rows(&mut self.program) {
            let Value::Data(callback) = row.value else {
                continue;
            };
            let [does, policy, kind] =
                ["call", "policy", "type"].map(|it| callback.member(&mut self.program, it));
            let number = Value::Number(id << 8 | row.position, row.label);
            let request = self.request(
                NETLINK_NETFILTER,
                number,
                [does, Value::Unknown],
                policy.data(),
                false,
            );
            self.model.requests.extend(request.map(|request| {
                Request {
                    header: Some(header.clone()),
                    batched: kind.number() == Some(NFNL_CB_BATCH),
                    dumps: does
                        .function()
                        .is_some_and(|it| it.mentions(|it| it.contains("dump_start"))),
                    ..request
                }
            }));
        }
    }

    fn request(
        &mut self,
        protocol: u8,
        number: Value<'a>,
        handlers: [Value<'a>; 2],
        policy: Option<&'a Data<'a>>,
        is_shared: bool,
    ) -> Option<Request> {
        let message_type = u16::try_from(number.number()?).ok()?;
        let [does, dumps] = handlers.map(Value::function);
        let handler = does.or(dumps)?;
        let mut slots = Slots::default();
        let mut walk = Walk::new(&mut self.program, &mut slots);
        let message = walk.argument();
        walk.preset("netlink_callback", "nlh", Value::Attribute(message));
        let values = arguments(handler, |it| match it.ty.innermost_tag()? {
            ("nlmsghdr", 1) => Some(Value::Attribute(message)),
            ("nlattr", 2) => Some(Value::Attributes(message)),
            _ => None,
        });
        walk.through(handler, &values);
        let (found, shared) = (walk.finish(), Shared::default());
        let policy = policy.or_else(|| self.named_policy(&[handler]));
        let name = number
            .label()
            .map_or(format!("{protocol}_{message_type}"), String::from);
        let mut shapes = self.shapes(&mut slots, &found, &shared, &name);
        let facts = shapes.facts(message);
        let header = match facts.target {
            Some(Ty::Record(_)) => Some(shapes.target(message, None, false)),
            _ => facts
                .header_size
                .map(|it| Type::bytes(Some(it.unsigned_abs()))),
        };
        Some(Request {
            protocol,
            message_type,
            header,
            policy: shapes.policy(message, policy, is_shared),
            name,
            does: does.is_some(),
            dumps: dumps.is_some(),
            batched: false,
        })
    }
}
