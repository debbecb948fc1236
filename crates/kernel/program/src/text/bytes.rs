//! Matching the bytes in a program's text with the type that is to hold them.

use std::io;

use syzlang::{BufferKind, Dir, IntFormat, IntValues, Kind};

use super::bind::Binder;
use super::error::Fault;
use super::repair::RepairKind;
use crate::defaults::Defaults;
use crate::image::{self, Flaw, MAX_IMAGE_BYTES};
use crate::layout::low_bits;
use crate::tree::Arg;
use crate::walk::Site;

impl Site<'_> {
    /// The format of the elements, if this is a fixed array of constants. syzkaller takes such an
    /// array for a string, and so writes it as bytes.
    pub fn constant_row(self) -> Option<IntFormat> {
        let is_row = matches!(self.kind(), Kind::Array { .. }) && self.ty.size.is_some();
        let Kind::Int { format, values } = &is_row.then(|| self.child(0))?.ty.kind else {
            return None;
        };
        match values {
            IntValues::Const(_) => Some(*format),
            IntValues::Flags { values, .. } if *values == [0] => Some(*format),
            _ => None,
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn bytes(
        &mut self,
        site: Site<'a>,
        mut bytes: Vec<u8>,
        length: Option<u64>,
        rest: usize,
    ) -> Result<Arg, Fault> {
        let given = length.unwrap_or(0).max(bytes.len() as u64);
        let length = site.ty.size.or(length).unwrap_or(given);
        if given > length {
            let message = format!("{given} bytes do not fit in a buffer of {length}");
            self.mismatch(RepairKind::Value, rest, message, "shorten the data");
        }
        if let Some(format) = site.constant_row() {
            return self.row(site, format, bytes, rest);
        }
        self.spend(1, rest)?;
        if site.dir == Dir::Out {
            return Ok(Arg::Space(length));
        }
        self.spend(length, rest)?;
        bytes.resize(length as usize, 0);
        if let Kind::Buffer(BufferKind::Image) = site.kind() {
            self.check_image(&mut bytes, rest)?;
        }
        Ok(Arg::Data(bytes))
    }

    fn row(
        &mut self,
        site: Site<'a>,
        format: IntFormat,
        bytes: Vec<u8>,
        rest: usize,
    ) -> Result<Arg, Fault> {
        let mut row = self.default(Defaults::Omitted, site, rest)?;
        let (mut bytes, mask) = (bytes.into_iter(), low_bits(8 * u32::from(format.bytes)));
        if let Arg::Group(members) = &mut row
            && site.dir != Dir::Out
        {
            for member in members {
                let mut word = [0u8; 8];
                let part = &mut word[..usize::from(format.bytes)];
                part.fill_with(|| bytes.next().unwrap_or(0));
                if format.big_endian {
                    part.reverse();
                }
                let number = u64::from_le_bytes(word);
                if member.number().is_some_and(|own| own & mask != number) {
                    *member = Arg::Int(number);
                }
            }
        }
        Ok(row)
    }

    fn check_image(&mut self, stream: &mut Vec<u8>, rest: usize) -> Result<(), Fault> {
        let (Some(room), mut counter) = (self.image_room, Counter(0)) else {
            return Ok(());
        };
        let outcome = image::inflate(stream, room, &mut counter);
        // What a damaged image inflated to counts too, which bounds the time for many.
        self.image_room = Some(room.saturating_sub(counter.0));
        match outcome {
            Ok(_) => Ok(()),
            Err(Flaw::Damaged) => {
                let (message, help) = (
                    "this image is damaged",
                    "write a zlib stream as \"$BASE64\"",
                );
                self.mismatch(RepairKind::Value, rest, message.into(), help);
                stream.clear();
                Ok(())
            }
            Err(Flaw::TooLarge) => {
                let most = MAX_IMAGE_BYTES >> 20;
                let message = format!("the program's images inflate to more than {most} MiB");
                Err(Fault::new(rest, message, "use a smaller image"))
            }
        }
    }
}

struct Counter(u64);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
