//! Working out `len`, `bytesize`, `bitsize` and `offsetof` arguments.

use syzlang::{IntValues, Kind, LengthUnit, Target};

use crate::paths::{Found, Lost, Node, pointee};
use crate::tree::{Arg, Call};

impl Call {
    /// Sets every length to what it measures.
    pub(crate) fn update_lengths(&mut self, target: &Target) {
        self.set_lengths(target, |_| true);
    }

    /// Leaves alone the lengths that already have a value, right or wrong.
    pub(crate) fn fill_pending_lengths(&mut self, target: &Target) {
        self.set_lengths(target, |arg| *arg == Arg::PendingLength);
    }

    fn set_lengths(&mut self, target: &Target, wanted: impl Fn(&Arg) -> bool) {
        let mut found = Vec::new();
        self.survey(target, |around, (site, _)| {
            if let Kind::Int {
                values: IntValues::Length { of, unit },
                ..
            } = site.kind()
            {
                found.push(around.find(of).and_then(|it| measure(it, *unit)));
            }
            true
        });
        if found.is_empty() {
            return;
        }
        let mut found = found.into_iter();
        self.walk_mut(target, |site, arg| {
            if let Kind::Int {
                values: IntValues::Length { .. },
                ..
            } = site.kind()
                && let Some(length) = found.next()
                && wanted(arg)
                // A length of something inside an `ANY` pointer keeps its value.
                && (length != Err(Lost::Squashed) || *arg == Arg::PendingLength)
            {
                match arg {
                    Arg::Threaded { fallback, .. } => *fallback = length.unwrap_or(0),
                    _ => *arg = Arg::Int(length.unwrap_or(0)),
                }
            }
        });
    }
}

fn measure(found: Found<'_>, unit: LengthUnit) -> Result<u64, Lost> {
    if unit == LengthUnit::Offset {
        let (outer, index) = found.holder.ok_or(Lost::Absent)?;
        return Ok(offset_of(outer, index));
    }
    let counts = |kind: &Kind| unit == LengthUnit::Elements && matches!(kind, Kind::Array { .. });
    let bytes = match found.node {
        (site, Arg::Pointer { to, squashed, .. }) if *squashed && !counts(site.child(0).kind()) => {
            site.pointee(true).size_of(to)
        }
        node => match pointee(node)? {
            (site, Arg::Group(all)) if counts(site.kind()) => return Ok(all.len() as u64),
            (_, Arg::Area(area)) => area.size.into(),
            (site, arg) => site.size_of(arg),
        },
    };
    Ok(match unit {
        LengthUnit::Bytes(each) => bytes / u64::from(each.max(1)),
        LengthUnit::Bits => bytes.saturating_mul(8),
        LengthUnit::Elements | LengthUnit::Offset => bytes,
    })
}

fn offset_of((site, arg): Node<'_>, wanted: usize) -> u64 {
    let mut found = 0;
    if let Arg::Group(members) = arg {
        site.place_members(&members[..=wanted], |_, place| found = place.offset);
    }
    found
}
