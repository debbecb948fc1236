//! What a walk finds out.

use rustc_hash::FxHashMap;

use super::{CommandPart, Data, Slot, Value};
use crate::c::{Scope, Ty};

/// How the code used one slot.
#[derive(Clone, Debug, Default)]
pub struct Facts<'a> {
    /// Before anything was written to it.
    pub is_read: bool,
    pub is_written: bool,
    /// It went to code that the walk could not follow.
    pub escapes: bool,

    /// The call fails unless it has this value.
    pub exact: Option<i64>,
    /// The call fails outside these.
    pub min: Option<i64>,
    pub max: Option<i64>,
    /// The call fails unless it is a multiple of this.
    pub step: Option<i64>,
    pub is_power_of_two: bool,
    /// It is measured against something that only the running kernel knows.
    pub is_small: bool,
    /// What it is compared with.
    pub values: Vec<i64>,
    /// Whether a `switch` or a table goes by it.
    pub selects: bool,
    /// The last constant with a name that it was compared with.
    pub last_named: Option<i64>,
    /// The flags that are allowed or tested.
    pub bits: u64,
    /// Something is looked up by it.
    pub is_key: bool,
    /// It is compared for equality with something that the kernel keeps.
    pub is_matched: bool,
    pub role: Option<Role<'a>>,
    /// The kernel's own slots that it was stored in.
    pub kept_in: Vec<Slot>,
    /// Whether it, or something computed from it, was stored.
    pub is_kept: bool,
    /// For a slot of the kernel's, whether the kernel thinks of its values itself.
    pub is_fresh: bool,
    /// For the counter of a loop, the slot with its limit.
    pub below: Option<Slot>,

    pub is_pointer: bool,
    /// What it points to, or what its payload is.
    pub target: Option<Ty<'a>>,
    /// Set if there are several of those.
    pub length: Option<Length>,
    pub is_copied_in: bool,
    pub is_copied_out: bool,

    /// Whether what it points to is text.
    pub is_text: bool,
    pub words: Vec<&'a str>,
    /// What the text is parsed as, after the word that leads there.
    pub formats: Vec<(Option<&'a str>, Vec<Part<'a>>)>,
    pub separator: Option<char>,

    pub is_required: bool,
    pub is_nest: bool,
    pub policy: Option<&'a Data<'a>>,
    /// The nested attributes that the code looks at, with their names.
    pub attributes: Vec<(u16, Option<&'a str>)>,
    /// The bytes before the nested attributes.
    pub header_size: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    /// With the name of the `file_operations` that it must have.
    Descriptor(Option<&'a str>),
    NewDescriptor,
    Interface,
    InterfaceName,
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Any,
    Bytes(Slot),
    Elements(Slot),
    /// The slot holds the bytes of the array and of the struct before it.
    Whole(Slot),
}

/// A piece of text that is parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part<'a> {
    Literal(&'a str),
    Decimal(Slot),
    Hex(Slot),
    Word(Slot),
}

/// A field that says what a command is to do, with one of its values.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub record: &'a str,
    pub member: &'a str,
    pub value: i64,
}

/// A value that the command was compared with.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub number: i64,
    pub label: Option<&'a str>,
    pub part: CommandPart,
    pub scope: Scope,
}

pub struct Findings<'a> {
    /// The slot of what the program passes.
    pub argument: Slot,
    /// Whether the walk gave up before the end.
    pub is_partial: bool,
    /// The slots of what the handler returns.
    pub results: Vec<Slot>,
    pub facts: FxHashMap<Slot, Facts<'a>>,
    pub candidates: Vec<Candidate<'a>>,
    /// The `file_operations` of a file that the handler makes.
    pub new_file: Option<&'a str>,
    /// The calls that the walk was asked to watch for, with their arguments.
    pub calls: Vec<(&'a str, Vec<Value<'a>>)>,
}
