//! Turns the bytes of the kernel's tables back into initializers.

use std::collections::BTreeSet;

use super::debug::Unit;
use super::image::{Image, Symbol};
use crate::c::{Expr, Key, Member, Object, Program, Record, Scope, Ty};

const MAX_ROWS: u64 = 4096;

pub struct Handler<'b> {
    pub symbol: Symbol<'b>,
    pub is_ioctl: bool,
}

type Items<'a> = Vec<(Key<'a>, Expr<'a>)>;

struct Decoder<'d, 'b, 'a> {
    image: &'d Image<'b>,
    unit: &'d Unit<'a>,
    program: &'d mut Program<'a>,
    handlers: Vec<Handler<'b>>,
}

/// Adds a unit's tables to the program, and returns the functions that they point to.
pub fn add<'b, 'a>(
    image: &Image<'b>,
    unit: &Unit<'a>,
    scope: Scope,
    program: &mut Program<'a>,
) -> Vec<Handler<'b>> {
    let mut decoder = Decoder {
        image,
        unit,
        program,
        handlers: Vec::new(),
    };
    for table in &unit.tables {
        let (Some(symbol), Ty::Record(record)) = (
            image.at(table.address),
            decoder.program.complete(Ty::Tag(table.tag), scope),
        ) else {
            continue;
        };
        let arena = decoder.program.arena;
        let (name, mut ty) = (&*arena.alloc_str(symbol.plain_name()), Ty::Record(record));
        if table.is_array {
            ty = Ty::Array(
                arena.alloc(ty),
                record.size.and_then(|it| symbol.size.checked_div(it)),
            );
        }
        if let Some(value) = decoder.value(table.address, ty, name) {
            decoder.program.add_object(Object {
                name,
                ty,
                value,
                is_const: true,
                scope,
            });
        }
    }
    decoder.handlers
}

fn words(name: &str) -> BTreeSet<String> {
    name.split('_')
        .filter(|it| it.len() > 1)
        .map(str::to_lowercase)
        .collect()
}

impl<'b, 'a> Decoder<'_, 'b, 'a> {
    /// `None` for zeros, which an initializer leaves out. `name` is the variable's or the member's.
    fn value(&mut self, address: u64, ty: Ty<'a>, name: &str) -> Option<Expr<'a>> {
        let (arena, image) = (self.program.arena, self.image);
        let text = |address| {
            image
                .text(address)
                .map(|it| Expr::Text(arena.alloc_str(it)))
        };
        let items = match ty {
            Ty::Array(Ty::Int { bytes: 1, .. }, _) => return text(address),
            Ty::Array(of, length) => self.rows(address, *of, length?.min(MAX_ROWS), name)?,
            Ty::Record(record) => self.members(address, record),
            Ty::Pointer {
                to: Ty::Int { bytes: 1, .. },
                ..
            } => return text(image.number(address, 8)),
            Ty::Pointer { .. } => {
                let symbol = image.at(image.number(address, 8))?;
                let is_ioctl = name.ends_with("ioctl") && !name.contains("compat");
                if symbol.is_code
                    && (is_ioctl || matches!(name, "init" | "change" | "call" | "doit" | "dumpit"))
                {
                    self.handlers.push(Handler { symbol, is_ioctl });
                }
                return Some(Expr::Name(arena.alloc_str(symbol.plain_name())));
            }
            _ => {
                let number = ty.narrow(image.number(address, ty.size()?) as i64);
                return (number != 0).then_some(Expr::Number(number));
            }
        };
        (!items.is_empty()).then(|| Expr::List(arena.alloc_slice_copy(&items)))
    }

    fn members(&mut self, address: u64, record: &Record<'a>) -> Items<'a> {
        let mut items = Vec::new();
        for &Member {
            name,
            ty,
            offset,
            bits,
            shift,
        } in record.members
        {
            let address = address.wrapping_add(offset);
            let value = match (bits, ty) {
                (Some(bits @ 1..64), _) => Some(Expr::Number(
                    (self.image.number(address, 8) >> shift & !(u64::MAX << bits)) as i64,
                )),
                (_, Ty::Record(inner)) if name.is_empty() => {
                    items.extend(self.members(address, inner));
                    continue;
                }
                _ => self.value(address, ty, name),
            };
            items.extend(value.map(|it| (Key::Member(name), it)));
        }
        items
    }

    fn rows(&mut self, address: u64, of: Ty<'a>, length: u64, name: &str) -> Option<Items<'a>> {
        let is_policy = of.tag() == Some("nla_policy");
        let labels = if is_policy {
            self.labels(name, length)
        } else {
            &[]
        };
        let mut items = Vec::new();
        for at in 0..length {
            let label = labels.iter().find(|it| it.1 == at as i64).map(|it| it.0);
            let row = match self.value(address.wrapping_add(at.wrapping_mul(of.size()?)), of, "") {
                Some(Expr::List(members)) if is_policy => self.rule(members, label, name),
                Some(row) => row,
                None => continue,
            };
            items.push((Key::Position(at as i64, label), row));
        }
        Some(items)
    }

    /// Keeps of a policy's union what the kind of validation uses.
    fn rule(&self, members: &[(Key<'a>, Expr<'a>)], label: Option<&str>, policy: &str) -> Expr<'a> {
        const NESTED: [i64; 2] = [8, 9];
        const BITFIELD: i64 = 16;
        let number = |name| match members.iter().find(|it| it.0 == Key::Member(name)) {
            Some((_, Expr::Number(number))) => *number,
            _ => 0,
        };
        let is_nested = NESTED.contains(&number("type"));
        let used: &[&str] = match number("validation_type") {
            1 | 2 => &["min", "max"],
            3 => &["min"],
            4 => &["max"],
            5 => &["mask"],
            6 => &["range"],
            _ if is_nested => &["nested_policy"],
            _ if number("type") == BITFIELD => &["bitfield32_valid"],
            _ => &[],
        };
        let is_kept = |name| matches!(name, "type" | "len") || used.contains(&name);
        let mut kept = members.to_vec();
        kept.retain(|it| matches!(it.0, Key::Member(name) if is_kept(name)));
        if is_nested && kept.iter().all(|it| it.0 != Key::Member("nested_policy")) {
            let guess = label.and_then(|it| self.policy_for(it, policy));
            kept.extend(guess.map(|it| {
                (
                    Key::Member("nested_policy"),
                    Expr::Name(self.program.arena.alloc_str(it)),
                )
            }));
        }
        Expr::List(self.program.arena.alloc_slice_copy(&kept))
    }

    /// The other policy of the unit that is named after a nested attribute.
    fn policy_for(&self, label: &str, outer: &str) -> Option<&'b str> {
        let last = label.rsplit('_').next()?.to_lowercase();
        let policies = self.unit.tables.iter().filter(|it| it.tag == "nla_policy");
        let names = policies.filter_map(|it| Some(self.image.at(it.address)?.plain_name()));
        let is_named = |name: &str| {
            words(name)
                .iter()
                .any(|it| it.trim_end_matches('s') == last.trim_end_matches('s'))
        };
        names
            .filter(|it| *it != outer && is_named(it))
            .max_by_key(|it| (&words(it) & &words(label)).len())
    }
}

impl<'d, 'a> Decoder<'d, '_, 'a> {
    /// The enum that is as long as a policy, and is named most like it.
    fn labels(&self, policy: &str, length: u64) -> &'d [(&'a str, i64)] {
        let fitting = self.unit.enums.iter().filter(|it| {
            let last = it.iter().map(|it| it.1 as u64).max();
            last.is_some_and(|it| it == length || it.wrapping_add(1) == length)
        });
        let likeness = |all: &[(&str, i64)]| {
            all.last()
                .map_or(0, |it| (&words(it.0) & &words(policy)).len())
        };
        let alike =
            fitting.filter(|it| likeness(it) > 0 && !it.iter().any(|it| it.0.contains("_CMD_")));
        alike
            .max_by_key(|it| likeness(it))
            .map_or(&[], Vec::as_slice)
    }
}
