//! Finds the commands that a handler tells apart.

use std::collections::BTreeMap;

use super::Reader;
use crate::c::{Scope, Ty};
use crate::flow::{CommandPart, Findings};

const NUMBER_BITS: u32 = 0xff;
const SIZE_BITS: u32 = 0x3fff << 16;
/// Stands in for the size of a command that takes any.
const ANY_SIZE: u32 = 64 << 16;

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub name: Option<&'a str>,
    /// The type that its `_IO` macro names.
    pub argument: Option<Ty<'a>>,
}

impl<'a> Reader<'a> {
    /// `found` comes from a walk that did not know its command. With `is_partial`, it is known to
    /// have missed some, and those of the driver's own headers count too.
    pub fn commands(
        &mut self,
        found: &Findings<'a>,
        scope: Scope,
        mut is_partial: bool,
    ) -> BTreeMap<u32, Command<'a>> {
        let mut all = BTreeMap::new();
        let (mut types, mut numbers) = (Vec::new(), Vec::new());
        for candidate in &found.candidates {
            let (number, name) = (candidate.number as u32, candidate.label);
            let plain = Command {
                name,
                argument: None,
            };
            match (
                name.and_then(|it| self.program.ioctl(it, candidate.scope)),
                candidate.part,
            ) {
                (Some(known), part)
                    if part != CommandPart::Bits(u32::MAX) || known.number == number =>
                {
                    let argument = known.argument;
                    all.insert(known.number, Command { name, argument });
                }
                (_, CommandPart::Bits(u32::MAX)) => drop(all.entry(number).or_insert(plain)),
                (_, CommandPart::Bits(NUMBER_BITS)) => numbers.push((number, plain)),
                (_, CommandPart::Bits(bits)) if bits == !SIZE_BITS => {
                    all.entry(number | ANY_SIZE).or_insert(plain);
                }
                (_, CommandPart::Type) => types.push(number),
                _ => is_partial = true,
            }
        }
        if numbers.is_empty() && !is_partial {
            return all;
        }
        // The handler looks at a part of the command, and only the headers know the rest.
        for (name, is_library) in self.program.ioctl_names(scope) {
            let Some(known) = self.program.ioctl(name, scope) else {
                continue;
            };
            let is_own = match types[..] {
                [] => !is_library,
                _ => types.contains(&(known.number >> 8 & 0xff)),
            };
            if is_own && (is_partial || numbers.iter().any(|it| it.0 == known.number & NUMBER_BITS))
            {
                let (name, argument) = (Some(name), known.argument);
                all.entry(known.number)
                    .or_insert(Command { name, argument });
            }
        }
        if let [kind] = types[..] {
            for (number, command) in numbers {
                if all.keys().all(|it| it & NUMBER_BITS != number) {
                    all.insert(kind << 8 | number, command);
                }
            }
        }
        all
    }
}
