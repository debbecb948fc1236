//! An ioctl's argument as bytes with pointers and results among them, whatever its type says.

use std::collections::BTreeMap;

use kernel_protocol::step::DATA_START;
use syzlang::{BufferKind, Dir, IntFormat, Kind, Target};

use crate::checksums::Checksums;
use crate::hints::number_for;
use crate::layout::low_bits;
use crate::lower::bytes_of;
use crate::threaded::obstacle;
use crate::tree::{Arg, Call, Handle, Var};
use crate::walk::Site;

/// The index of an ioctl's argument.
pub(crate) const ARGUMENT: usize = 2;
/// The most that a command's number can ask for.
pub(crate) const LARGEST_ROW: u32 = 1 << 14;

/// The outermost row is the register, so it has eight bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row {
    /// Zero under a link.
    pub bytes: Vec<u8>,
    /// By offset.
    pub links: BTreeMap<u32, Link>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Pointer(Row),
    Resource {
        bytes: u32,
        value: Handle,
        defines: Option<Var>,
    },
}

impl Link {
    pub fn using(bytes: u32, value: Handle) -> Self {
        Self::Resource {
            bytes,
            value,
            defines: None,
        }
    }

    pub fn bytes(&self) -> u32 {
        match self {
            Self::Pointer(_) => 8,
            Self::Resource { bytes, .. } => *bytes,
        }
    }
}

pub(crate) fn read(bytes: &[u8], offset: u32, width: u32) -> Option<u64> {
    let bytes = bytes.get(offset as usize..)?.get(..width as usize)?;
    Some(bytes.iter().rfold(0, |all, &it| all << 8 | u64::from(it)))
}

impl Row {
    pub fn zeros(size: u32) -> Self {
        Self {
            bytes: vec![0; size.min(LARGEST_ROW) as usize],
            links: BTreeMap::new(),
        }
    }

    pub fn size(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// What the pointers at these offsets lead to.
    pub fn inner(&self, pointers: &[u32]) -> Option<&Self> {
        (pointers.iter()).try_fold(self, |row, offset| match row.links.get(offset)? {
            Link::Pointer(inner) => Some(inner),
            Link::Resource { .. } => None,
        })
    }

    pub fn inner_mut(&mut self, pointers: &[u32]) -> Option<&mut Self> {
        (pointers.iter()).try_fold(self, |row, offset| match row.links.get_mut(offset)? {
            Link::Pointer(inner) => Some(inner),
            Link::Resource { .. } => None,
        })
    }

    /// The offsets of the links that touch these bytes.
    fn links_over(&self, offset: u32, bytes: u32) -> impl Iterator<Item = u32> {
        let near = self
            .links
            .range(offset.saturating_sub(7)..offset.saturating_add(bytes));
        near.filter_map(move |(&start, link)| (start + link.bytes() > offset).then_some(start))
    }

    /// `None` unless these bytes are there, and are known before the program runs.
    pub fn number(&self, offset: u32, bytes: u32) -> Option<u64> {
        match self.links.get(&offset) {
            Some(&Link::Resource {
                value: Handle::Plain(value),
                bytes: own,
                ..
            }) if own == bytes => Some(value & low_bits(8 * bytes)),
            _ if self.links_over(offset, bytes).next().is_some() => None,
            _ => read(&self.bytes, offset, bytes),
        }
    }

    /// Does nothing past the end.
    pub fn set_number(&mut self, offset: u32, bytes: u32, number: u64) {
        match self.links.get_mut(&offset) {
            Some(Link::Resource {
                bytes: own, value, ..
            }) if *own == bytes => *value = Handle::Plain(number),
            _ => drop(self.overwrite(offset, bytes, number)),
        }
    }

    /// Does nothing past the end. A result that the call leaves there keeps its name.
    pub fn set_link(&mut self, offset: u32, mut link: Link) {
        if let (Some(Link::Resource { defines: old, .. }), Link::Resource { defines, .. }) =
            (self.links.get(&offset), &mut link)
        {
            *defines = defines.or(*old);
        }
        if self.overwrite(offset, link.bytes(), 0).is_some() {
            self.links.insert(offset, link);
        }
    }

    fn overwrite(&mut self, offset: u32, bytes: u32, number: u64) -> Option<()> {
        let place = (self.bytes.get_mut(offset as usize..)?).get_mut(..bytes as usize)?;
        place.copy_from_slice(number.to_le_bytes().get(..bytes as usize)?);
        for start in Vec::from_iter(self.links_over(offset, bytes)) {
            self.links.remove(&start);
        }
        Some(())
    }

    pub fn resize(&mut self, size: u32) {
        self.bytes.resize(size.min(LARGEST_ROW) as usize, 0);
        let size = self.size();
        (self.links).retain(|offset, link| offset + link.bytes() <= size);
    }

    /// `None` if it is too large, or holds a pointer or a result of a kind that no row can.
    fn of(site: Site<'_>, arg: &Arg) -> Option<Self> {
        if site.size_of(arg) > LARGEST_ROW.into() {
            return None;
        }
        let mut row = Self {
            bytes: bytes_of((site, arg), &Checksums::default()),
            links: BTreeMap::new(),
        };
        for (site, arg, offset) in leaves(site, arg) {
            match (arg, whole_bytes(site)) {
                (Arg::Pointer { to, squashed, .. }, _) if site.ty.size == Some(8) => {
                    row.set_link(
                        offset,
                        Link::Pointer(Self::of(site.pointee(*squashed), to)?),
                    );
                }
                (&Arg::Resource { value, defines }, Some(bytes)) => {
                    let link = Link::Resource {
                        bytes,
                        value,
                        defines,
                    };
                    row.set_link(offset, link);
                }
                (Arg::Pointer { .. } | Arg::Resource { .. }, _) => return None,
                _ => {}
            }
        }
        Some(row)
    }

    /// Makes `pointer` point to this row: in the type's own shape if that can hold it, since
    /// mutation and readers get more from that, and otherwise squashed.
    fn put_behind(&self, site: Site<'_>, pointer: &mut Arg) {
        let pointee = site.child(0);
        let is_blob = matches!(pointee.kind(), Kind::Buffer(BufferKind::Blob { .. }));
        let typed = match std::mem::replace(pointer, Arg::NULL) {
            _ if is_blob && pointee.ty.size.is_none() => Some(match pointee.dir {
                Dir::Out => Arg::Space(self.size().into()),
                _ => Arg::Data(self.bytes.clone()),
            }),
            Arg::Pointer {
                mut to,
                squashed: false,
                ..
            } => {
                self.pour(pointee, &mut to, 0);
                Some(*to)
            }
            _ => None,
        };
        *pointer = match typed.filter(|it| Self::of(pointee, it).as_ref() == Some(self)) {
            Some(typed) => Arg::pointer_to(typed),
            None => self.squashed(site),
        };
    }

    /// Gives a typed value whatever it can take of the row.
    fn pour(&self, site: Site<'_>, arg: &mut Arg, at: u32) {
        match (arg, self.links.get(&at)) {
            (Arg::Group(members), _) => {
                let mut offsets = Vec::with_capacity(members.len());
                site.place_members(members, |_, place| offsets.push(place.offset as u32));
                for (index, (member, offset)) in members.iter_mut().zip(offsets).enumerate() {
                    self.pour(site.child(index), member, at + offset);
                }
            }
            (Arg::Union { option, value }, _) => self.pour(site.child(*option), value, at),
            (Arg::Data(bytes), _) => {
                let own = self.bytes.iter().skip(at as usize);
                bytes.iter_mut().zip(own).for_each(|(old, new)| *old = *new);
            }
            (arg @ (Arg::Pointer { .. } | Arg::Address(_)), Some(Link::Pointer(row)))
                if matches!(site.kind(), Kind::Pointer { .. }) =>
            {
                row.put_behind(site, arg);
            }
            (arg @ (Arg::Pointer { .. } | Arg::Address(_)), None) => {
                *arg = Arg::Address(self.number(at, 8).unwrap_or(0));
            }
            (
                Arg::Resource { value, defines },
                Some(&Link::Resource {
                    value: new,
                    defines: name,
                    ..
                }),
            ) => {
                // A typed resource cannot take a result of just any call.
                if let Handle::Plain(_) = new {
                    *value = new;
                }
                *defines = name.filter(|_| site.dir != Dir::In);
            }
            (arg, _) => {
                if let (Kind::Int { values, .. }, Some(bytes)) = (site.kind(), whole_bytes(site))
                    && let (Some(old), Some(new)) = (arg.number(), self.number(at, bytes))
                    && old & low_bits(8 * bytes) != new
                {
                    *arg = number_for(values, new);
                }
            }
        }
    }

    fn squashed(&self, site: Site<'_>) -> Arg {
        let element = site.pointee(true).child(0);
        let option = |is_wanted: &dyn Fn(Site<'_>) -> bool, value| {
            let found = (0..element.fields().len()).find(|&at| is_wanted(element.child(at)));
            Arg::union(found.expect("`ANY` has an option for each link"), value)
        };
        let blob = |start: u32, end: u32| {
            let bytes = self.bytes[start as usize..end as usize].to_vec();
            (start < end).then(|| option(&|it| it.ty.size.is_none(), Arg::Data(bytes)))
        };
        let (mut members, mut end) = (Vec::new(), 0);
        for (&offset, link) in &self.links {
            members.extend(blob(end, offset));
            members.push(match *link {
                Link::Pointer(ref row) => option(
                    &|it| matches!(it.kind(), Kind::Pointer { .. }),
                    match row.links.is_empty() {
                        true => Arg::pointer_to(Arg::Data(row.bytes.clone())),
                        false => row.squashed(site),
                    },
                ),
                Link::Resource {
                    bytes,
                    value,
                    defines,
                } => option(
                    &|it| whole_bytes(it) == Some(bytes),
                    Arg::Resource { value, defines },
                ),
            });
            end = offset + link.bytes();
        }
        members.extend(blob(end, self.size()));
        Arg::Pointer {
            offset: Arg::UNPLACED,
            to: Box::new(Arg::Group(members)),
            squashed: true,
        }
    }
}

/// The size of a little-endian integer or resource that is no bitfield.
pub(crate) fn whole_bytes(site: Site<'_>) -> Option<u32> {
    let (Kind::Int { format, .. } | Kind::Resource { format, .. }) = site.ty.kind else {
        return None;
    };
    let IntFormat {
        bytes,
        big_endian,
        bits,
    } = format;
    (!big_endian && bits.is_none()).then_some(bytes.into())
}

/// The values that lie in `arg` itself and hold no others, each with its offset.
pub(crate) fn leaves<'t, 'a>(site: Site<'t>, arg: &'a Arg) -> Vec<(Site<'t>, &'a Arg, u32)> {
    let (mut found, mut waiting) = (Vec::new(), vec![(site, arg, 0)]);
    while let Some((site, arg, at)) = waiting.pop() {
        match arg {
            Arg::Group(members) => drop(site.place_members(members, |index, place| {
                waiting.push((site.child(index), &members[index], at + place.offset as u32));
            })),
            Arg::Union { option, value } => waiting.push((site.child(*option), value, at)),
            _ => found.push((site, arg, at)),
        }
    }
    found
}

impl Call {
    /// The argument of an ioctl. Without one, the row is empty.
    pub(crate) fn row(&self, target: &Target) -> Option<Row> {
        let Some((site, arg)) = self.registers(target).nth(ARGUMENT) else {
            return Some(Row::default());
        };
        let mut row = Row::zeros(8);
        match *arg {
            Arg::Pointer {
                ref to, squashed, ..
            } => row.set_link(0, Link::Pointer(Row::of(site.pointee(squashed), to)?)),
            Arg::Threaded { var, .. } => row.set_link(0, Link::using(8, Handle::of(var))),
            Arg::Resource { value, .. } => row.set_link(0, Link::using(8, value)),
            Arg::Int(number) | Arg::Pinned(number) | Arg::Address(number) => {
                row.set_number(0, 8, number);
            }
            _ => return None,
        }
        Some(row)
    }

    /// As far as the type of the register allows. The program must be finished afterwards.
    pub(crate) fn set_row(&mut self, target: &Target, row: &Row) {
        let def = &target[self.id];
        let Some((field, arg)) = def.args.get(ARGUMENT).zip(self.args.get_mut(ARGUMENT)) else {
            return;
        };
        if let Some(&Link::Resource { value, .. }) = row.links.get(&0)
            && let Handle::Result { var, .. } = value
        {
            if *arg != Arg::resource(value) && obstacle(target, def, field).is_none() {
                let fallback = u64::MAX;
                *arg = Arg::Threaded { var, fallback };
            }
            return;
        }
        row.put_in_register(Site::argument(target, field), arg);
    }
}

impl Row {
    fn put_in_register(&self, site: Site<'_>, arg: &mut Arg) {
        let pointee = self.inner(&[0]);
        // A number has no pointee, so it gets the address of the data area.
        let number = self.number(0, 8).unwrap_or(DATA_START);
        match (site.kind(), pointee) {
            (Kind::Pointer { .. }, Some(pointee)) => pointee.put_behind(site, arg),
            (Kind::Pointer { .. }, None) => *arg = Arg::Address(number),
            (Kind::Int { values, .. }, _) => *arg = number_for(values, number),
            (Kind::Resource { .. }, _) => *arg = Arg::resource(Handle::Plain(number)),
            (Kind::Union(options), _) => {
                let is_pointer = |at: usize| matches!(site.child(at).kind(), Kind::Pointer { .. });
                let suiting = (0..options.len()).find(|&at| is_pointer(at) == pointee.is_some());
                let (option, mut value) = (suiting.unwrap_or(0), Arg::NULL);
                self.put_in_register(site.child(option), &mut value);
                *arg = Arg::union(option, value);
            }
            _ => {}
        }
    }
}
