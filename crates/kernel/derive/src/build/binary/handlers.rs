//! Writes C that does as much as a handler's machine code shows.

use std::collections::BTreeSet;

use super::code;
use super::image::{Image, Symbol};
use crate::c::{Member, Program, Record, Scope, Ty};

const MAX_CASES: u64 = 512;
const MAX_TABLE_BYTES: u64 = 16 << 10;
/// The most structs of the right size that are offered for one command.
const MAX_GUESSES: usize = 4;

fn kind(command: u32) -> u32 {
    command >> 8 & 0xff
}

fn size(command: u32) -> u64 {
    (command >> 16 & 0x3fff).into()
}

/// Whether `_IO` or its kin could have made the number. Errors, as -4095, could not.
fn is_well_formed(number: u32) -> bool {
    kind(number) != 0 && size(number) <= 0x1400 && (number >> 30 == 0) == (size(number) == 0)
}

/// The cases that the compiler lists for KCOV at a `switch`: their count, their width, and each.
fn cases(image: &Image<'_>, address: u64) -> Option<Vec<u32>> {
    let word = |at: u64| image.number(address.wrapping_add(at * 8), 8);
    let is_list = (1..=MAX_CASES).contains(&word(0)) && word(1) == 32;
    is_list.then(|| (0..word(0)).map(|at| word(at + 2) as u32).collect())
}

/// The numbers of a table that also points to functions.
fn listed(image: &Image<'_>, table: Symbol<'_>) -> Vec<u32> {
    let words = image
        .bytes(table.address, table.size.min(MAX_TABLE_BYTES))
        .as_chunks::<8>()
        .0;
    let words = words.iter().map(|&it| u64::from_le_bytes(it));
    let (pointers, numbers): (Vec<_>, Vec<_>) =
        words.partition(|&it| !image.bytes(it, 1).is_empty());
    match pointers
        .iter()
        .any(|&it| image.at(it).is_some_and(|it| it.is_code))
    {
        true => numbers
            .iter()
            .flat_map(|&it| [it as u32, (it >> 32) as u32])
            .collect(),
        false => Vec::new(),
    }
}

fn commands(image: &Image<'_>, handler: Symbol<'_>) -> BTreeSet<u32> {
    let code = code::read(image, handler);
    let (mut switched, mut others) = (
        BTreeSet::new(),
        BTreeSet::from_iter(code.compared.iter().map(|it| it.0)),
    );
    for &(address, depth) in &code.addresses {
        match (cases(image, address), image.around(address)) {
            (Some(cases), _) if depth == 0 => switched.extend(cases),
            (Some(cases), _) => others.extend(cases),
            (None, Some(table)) if !table.is_code => others.extend(listed(image, table)),
            _ => {}
        }
    }
    others.retain(|&it| is_well_formed(it));
    // A size or a magic number may look like a command, but has no others of its kind.
    let has_kin = |&it: &u32| {
        others
            .iter()
            .chain(&switched)
            .any(|&other| other != it && kind(other) == kind(it))
    };
    let likely = others
        .iter()
        .copied()
        .filter(|it| size(*it) > 0 && code.compared.contains(&(*it, 0)) || has_kin(it));
    likely
        .chain(switched.iter().copied().filter(|&it| kind(it) != 0))
        .collect()
}

/// `arguments` are the structs that the handler's file has variables of.
pub fn add_ioctl<'a>(
    image: &Image<'_>,
    handler: Symbol<'_>,
    arguments: &[&'a Record<'a>],
    scope: Scope,
    program: &mut Program<'a>,
) {
    let mut text = format!(
        "static long {}(void *file, int command, long argument) {{ switch (command) {{\n",
        handler.plain_name()
    );
    for command in commands(image, handler) {
        let fitting = arguments.iter().filter(|it| it.size == Some(size(command)));
        let argument = match Vec::from_iter(fitting.take(MAX_GUESSES))[..] {
            [] => None,
            [&only] => Some(only),
            ref several => {
                let option = |it: &&&'a Record<'a>| Member {
                    name: it.name,
                    ty: Ty::Record(it),
                    offset: 0,
                    bits: None,
                    shift: 0,
                };
                Some(
                    &*program.arena.alloc(Record {
                        name: "argument",
                        union: true,
                        members: program
                            .arena
                            .alloc_slice_fill_iter(several.iter().map(option)),
                        ..**several[0]
                    }),
                )
            }
        };
        let body = match argument.filter(|_| size(command) > 0) {
            Some(record) => {
                let name = program
                    .arena
                    .alloc_str(&format!("{}_{command:x}", record.name));
                program.add_record(program.arena.alloc(Record { name, ..*record }), scope);
                format!("(struct {name} __user *)argument")
            }
            None => "argument".into(),
        };
        text += &format!("case {command}: return __unknown(command, {body});\n");
    }
    program.read_more(&(text + "} }"), scope);
}

/// Any other handler only names the variables that it refers to.
pub fn add_other(image: &Image<'_>, handler: Symbol<'_>, scope: Scope, program: &mut Program<'_>) {
    let mut text = format!("static int {}(void) {{", handler.plain_name());
    for (address, _) in code::read(image, handler).addresses {
        let variable = image.at(address).filter(|it| !it.is_code);
        text.extend(variable.map(|it| format!("{};", it.plain_name())));
    }
    program.read_more(&(text + "}"), scope);
}
