//! Writing a program as text.

use std::fmt::{Result, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use syzlang::{BufferKind, IntFormat, Kind, Target};

use super::BASE_ADDRESS;
use super::properties::Suffix;
use crate::tree::{Arg, Call, Handle, Program};
use crate::walk::Site;

/// A run of zeros this long at the end of a buffer is written as a length.
const LONG_PADDING: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Own,
    Syzkaller,
}

impl Program {
    /// One call a line, in printable ASCII. [`Program::parse`] gives the same program back.
    pub fn to_text(&self, target: &Target) -> String {
        self.text_in(Dialect::Own, target)
    }

    pub(super) fn text_in(&self, dialect: Dialect, target: &Target) -> String {
        let mut text = String::with_capacity(128 * self.calls.len());
        for call in &self.calls {
            (dialect.call(&mut text, target, call)).expect("writing to a String cannot fail");
        }
        text
    }
}

impl Dialect {
    fn call(self, out: &mut String, target: &Target, call: &Call) -> Result {
        if let Some(var) = call.result {
            write!(out, "r{} = ", var.0)?;
        }
        write!(out, "{}(", target[call.id].plain_name())?;
        self.list(out, call.arguments(target))?;
        out.push(')');
        let (properties, compat) = (call.properties, target[call.id].compat && self == Self::Own);
        Suffix { properties, compat }.write(out)?;
        out.write_char('\n')
    }

    fn list<'a>(
        self,
        out: &mut String,
        values: impl Iterator<Item = (Site<'a>, &'a Arg)>,
    ) -> Result {
        for (index, (site, arg)) in values.enumerate() {
            if index > 0 {
                out.push_str(", ");
            }
            self.value(out, site, arg)?;
        }
        Ok(())
    }

    fn value(self, out: &mut String, site: Site<'_>, arg: &Arg) -> Result {
        match arg {
            Arg::Int(number) | Arg::Address(number) => write!(out, "{number:#x}"),
            Arg::Pinned(number) => write!(out, "{number:#x}!"),
            Arg::Threaded { var, fallback } => write!(out, "r{} or {fallback:#x}", var.0),
            Arg::PendingLength | Arg::PendingOption => out.write_str("AUTO"),
            Arg::Resource { value, defines } => {
                if let Some(var) = defines {
                    write!(out, "<r{}=>", var.0)?;
                }
                handle(out, *value)
            }
            Arg::Pointer {
                offset,
                to,
                squashed,
            } => {
                write!(out, "&({:#x})", BASE_ADDRESS + u64::from(*offset))?;
                if !squashed {
                    return self.assigned(out, site.child(0), to);
                }
                out.push_str("=ANY=");
                self.value(out, site.pointee(true), to)
            }
            Arg::Area(area) => {
                let address = BASE_ADDRESS + u64::from(area.offset);
                write!(out, "&({address:#x}/{:#x})=nil", area.size)
            }
            Arg::Data(bytes) if matches!(site.kind(), Kind::Buffer(BufferKind::Image)) => {
                write!(out, "\"${}\"", STANDARD.encode(bytes))
            }
            Arg::Data(bytes) => data(out, site, bytes),
            Arg::Space(length) => write!(out, "\"\"/{length}"),
            Arg::Group(members) => match site.constant_row() {
                Some(format) if self == Self::Syzkaller => data(out, site, &row(format, members)),
                _ => self.group(out, site, members),
            },
            Arg::Union { option, value } => {
                write!(out, "@{}", site.fields()[*option].name)?;
                self.assigned(out, site.child(*option), value)
            }
        }
    }

    fn group(self, out: &mut String, site: Site<'_>, members: &[Arg]) -> Result {
        let mut shown = members.len();
        if site.fixed_count().is_some() {
            while shown > 0 && site.child(shown - 1).can_omit(&members[shown - 1]) {
                shown -= 1;
            }
        }
        let is_struct = matches!(site.ty.kind, Kind::Struct(_));
        out.push(if is_struct { '{' } else { '[' });
        let members = members[..shown].iter().enumerate();
        self.list(out, members.map(|(at, arg)| (site.child(at), arg)))?;
        out.write_char(if is_struct { '}' } else { ']' })
    }

    fn assigned(self, out: &mut String, site: Site<'_>, arg: &Arg) -> Result {
        // A path is written even when it is the only one allowed, to help the reader.
        let is_text =
            matches!(arg, Arg::Data(bytes) if bytes.first().is_some_and(|&byte| byte != 0));
        if !is_text && site.can_omit(arg) {
            return Ok(());
        }
        out.push('=');
        self.value(out, site, arg)
    }
}

fn row(format: IntFormat, members: &[Arg]) -> Vec<u8> {
    let (mut bytes, width) = (Vec::new(), usize::from(format.bytes));
    for number in members.iter().filter_map(Arg::number) {
        if format.big_endian {
            bytes.extend_from_slice(&number.to_be_bytes()[8 - width..])
        } else {
            bytes.extend_from_slice(&number.to_le_bytes()[..width])
        }
    }
    bytes
}

fn handle(out: &mut String, handle: Handle) -> Result {
    match handle {
        Handle::Plain(number) => write!(out, "{number:#x}"),
        Handle::Result { var, divide, add } => {
            write!(out, "r{}", var.0)?;
            for (sign, number) in [('/', divide), ('+', add)] {
                if number != 0 {
                    write!(out, "{sign}{number}")?;
                }
            }
            Ok(())
        }
    }
}

fn data(out: &mut String, site: Site<'_>, bytes: &[u8]) -> Result {
    let content = bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1);
    let is_text = content > 0
        && bytes[..content]
            .iter()
            .all(|byte| matches!(byte, b' '..=b'~' | b'\n'));
    let is_fixed = site.ty.size.is_some();
    let shown = if is_fixed || bytes.len() - content >= LONG_PADDING {
        &bytes[..bytes.len().min(content + usize::from(is_text))]
    } else {
        bytes
    };
    if is_text {
        write!(out, "'{}'", shown.escape_ascii())?;
    } else {
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
        out.push('"');
        out.extend(
            shown
                .iter()
                .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]),
        );
        out.push('"');
    }
    if !is_fixed && shown.len() < bytes.len() {
        write!(out, "/{}", bytes.len())?;
    }
    Ok(())
}
