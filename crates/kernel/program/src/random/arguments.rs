//! Making a value of any type.

use kernel_protocol::step::PAGE_SIZE;
use syzlang::{BufferKind, Dir, IntValues, Kind};

use super::builder::Builder;
use super::dice::Dice;
use super::{bytes, code, ints};
use crate::addresses::AREAS_START;
use crate::defaults::Defaults;
use crate::image::deflate;
use crate::limits::{MAX_DEPTH, MAX_VALUES};
use crate::tree::{Area, Arg, Call, count_range};
use crate::walk::Site;

/// Null, unmapped, in the kernel's half and not canonical.
const BAD_ADDRESSES: &[u64] = &[
    0,
    0,
    0,
    8,
    u64::MAX,
    0xffff_8000_0000_0000,
    0x8000_0000_0000_0000,
];
/// Areas start within this many pages of one another, so that they often overlap.
const AREA_POOL_PAGES: u64 = 16;
const DEEPEST_POINTER: usize = 16;
/// A netlink message starts 8 levels down, and each nest of attributes takes 3 more.
const DEEPEST_ARRAY: usize = 28;

impl<'a> Builder<'a> {
    /// `None` if the value turns out too large or too deep. Its lengths are left pending.
    pub fn value(&mut self, site: Site<'a>) -> Option<Arg> {
        self.draft
            .budget
            .spend(1)
            .filter(|()| site.depth <= MAX_DEPTH)?;
        Some(match site.kind() {
            Kind::Int {
                values: IntValues::Length { .. },
                ..
            } => Arg::PendingLength,
            Kind::Int { values, .. } if site.dir == Dir::Out => Defaults::Omitted.int(values),
            Kind::Int { format, values } => Arg::Int(if self.strays() {
                ints::stray(self.rng, values, ints::width(*format))
            } else {
                ints::valid(self.rng, values, ints::width(*format), self.draft.zeros)
            }),
            Kind::Resource { id, .. } => Arg::resource(self.handle(site, *id)),
            Kind::Pointer { .. } | Kind::Vma { .. } => {
                if site.ty.optional && (self.is_frugal(site) || self.rng.percent(20)) {
                    Arg::NULL
                } else if self.strays() && self.rng.percent(30) {
                    self.bad_address()
                } else {
                    self.good_address(site)
                }
            }
            Kind::Buffer(kind) => self.buffer(site, kind)?,
            Kind::Array { .. } | Kind::Struct(_) => {
                let count = site
                    .fixed_count()
                    .unwrap_or_else(|| self.element_count(site));
                if count > MAX_VALUES {
                    return None;
                }
                let mut members = Vec::with_capacity(count.min(64) as usize);
                for index in 0..count as usize {
                    members.push(self.value(site.child(index))?);
                }
                Arg::Group(members)
            }
            Kind::Union(options) => {
                let option = if site.ty.is_conditional_field() {
                    // It stays out until the values that it depends on are there.
                    options.len() - 1
                } else {
                    let mut usable = (0..options.len()).filter(|&at| options[at].usable);
                    let chosen = self.rng.index(usable.clone().count());
                    usable.nth(chosen).unwrap_or(0)
                };
                Arg::union(option, self.value(site.child(option))?)
            }
        })
    }

    /// Makes the call's conditional parts agree with its numbers. Says whether that changed any.
    pub fn settle(&mut self, call: &mut Call) -> bool {
        let target = self.target;
        call.settle(
            target,
            |_| true,
            |site, allowed| {
                let option = self.rng.pick(allowed);
                Some(Arg::union(option, self.value(site.child(option))?))
            },
        )
    }

    /// Whether to stop adding optional parts, which is what ends recursive types.
    fn is_frugal(&self, site: Site<'a>) -> bool {
        let deepest = match site.kind() {
            Kind::Pointer { .. } => DEEPEST_POINTER,
            _ => DEEPEST_ARRAY,
        };
        site.depth > deepest || self.draft.budget.spent() > 8000
    }

    pub fn bad_address(&mut self) -> Arg {
        Arg::Address(self.rng.pick(BAD_ADDRESSES))
    }

    /// A pointer to a new value, or a memory area.
    pub fn good_address(&mut self, site: Site<'a>) -> Arg {
        match site.kind() {
            Kind::Vma { pages } => Arg::Area(self.area(*pages)),
            _ => self.value(site.child(0)).map_or(Arg::NULL, Arg::pointer_to),
        }
    }

    fn element_count(&mut self, site: Site<'a>) -> u64 {
        let (min, max) = count_range(site.kind());
        let wish = match self.rng.index(100) {
            _ if self.is_frugal(site) => 0,
            0..6 => 0,
            // An optional part, which the kernel may refuse along with the rest.
            6..45 if (min, max) == (0, 1) => 0,
            6..48 => 1,
            48..73 => 2,
            // Arrays within arrays multiply.
            _ if site.depth > 5 => 1,
            73..91 => self.rng.between(3, 4),
            91..99 => self.rng.between(5, 10),
            _ => self.rng.between(11, 33),
        };
        if wish < min {
            min.saturating_add(wish).min(max)
        } else {
            wish.min(max)
        }
    }

    fn area(&mut self, pages: Option<(u64, u64)>) -> Area {
        let (min, max) = pages.unwrap_or((1, u64::MAX));
        let mut count = match self.rng.index(100) {
            0..40 => 1,
            40..88 => self.rng.between(2, 4),
            88..98 => self.rng.between(5, 16),
            _ => self.rng.pick(&[64, 512, 1024]),
        };
        let mut first = self.rng.between(0, AREA_POOL_PAGES - 1);
        if !self.scope.areas.is_empty() && self.rng.percent(75) {
            let old = self.rng.pick(&self.scope.areas);
            let old_pages = u64::from(old.size) / PAGE_SIZE;
            first = u64::from(old.offset).saturating_sub(AREAS_START) / PAGE_SIZE;
            match self.rng.index(100) {
                0..50 => count = old_pages,
                50..65 => {}
                // Part of a mapping splits it, and a neighbour may merge with it.
                65..88 => {
                    let skipped = self.rng.between(0, old_pages.saturating_sub(1));
                    first += skipped;
                    count = self.rng.between(1, old_pages - skipped);
                }
                _ => first += old_pages,
            }
        } else if count >= 512 {
            // Huge pages need the alignment.
            first = 0;
        }
        Area::of_pages(first, count.max(min).min(max))
    }

    fn buffer(&mut self, site: Site<'a>, kind: &'a BufferKind) -> Option<Arg> {
        let range = site.length_range();
        if site.dir == Dir::Out {
            return Some(Arg::Space(bytes::length(self.rng, range, true)));
        }
        let mut data = match kind {
            BufferKind::String { values, terminated } => self.string(site, values, *terminated),
            BufferKind::Filename { terminated } => {
                let name = self.file_name();
                terminate(site, name, *terminated)
            }
            BufferKind::Glob(glob) => {
                let paths = glob.paths();
                terminate(site, paths[self.rng.index(paths.len())].clone(), true)
            }
            BufferKind::Text(machine) => code::routine(self.rng, *machine),
            BufferKind::Image => {
                let length = bytes::length(self.rng, range, false);
                deflate(&bytes::blob(self.rng, length as usize))
            }
            BufferKind::Blob { .. } | BufferKind::Formatted { .. } => {
                let frugal = self.is_frugal(site);
                let length = if frugal {
                    range.0
                } else {
                    bytes::length(self.rng, range, false)
                };
                self.draft.budget.spend(length)?;
                return Some(Arg::Data(bytes::blob(self.rng, length as usize)));
            }
        };
        let length = site.ty.size.unwrap_or(data.len() as u64);
        self.draft.budget.spend(length)?;
        data.resize(length as usize, 0);
        Some(Arg::Data(data))
    }

    fn string(&mut self, site: Site<'a>, values: &[Vec<u8>], terminated: bool) -> Vec<u8> {
        // Getting or removing something by name works only with the name that set it.
        let earlier = self.scope.strings.iter().filter(|(ty, _)| *ty == site.id);
        match self.rng.weighted(earlier.map(|(_, text)| (text, 1.0))) {
            Some(text) if self.rng.percent(60) => text.clone(),
            _ if values.is_empty() => terminate(site, bytes::text(self.rng), terminated),
            _ => values[self.rng.index(values.len())].clone(),
        }
    }

    fn file_name(&mut self) -> Vec<u8> {
        if self.strays() && self.rng.percent(50) {
            bytes::long_file_name(self.rng)
        } else if !self.scope.files.is_empty() && self.rng.percent(55) {
            self.scope.files[self.rng.index(self.scope.files.len())].clone()
        } else {
            bytes::file_name(self.rng)
        }
    }

    pub fn spoil_lengths(&mut self, call: &mut Call) {
        call.walk_mut(self.target, |site, arg| {
            if let (
                Kind::Int {
                    format,
                    values: IntValues::Length { .. },
                },
                Arg::Int(length),
            ) = (site.kind(), arg)
                && self.strays()
            {
                *length = ints::wrong_length(self.rng, *length, ints::width(*format));
            }
        });
    }
}

fn terminate(site: Site<'_>, mut text: Vec<u8>, terminated: bool) -> Vec<u8> {
    if terminated {
        text.truncate(site.length_range().1.saturating_sub(1) as usize);
        text.push(0);
    }
    text
}
