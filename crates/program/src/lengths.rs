//! Working out `len`, `bytesize`, `bitsize` and `offsetof` arguments.

use syzlang::{Field, IntValues, Kind, LengthUnit, Target};

use crate::tree::{Arg, Call};
use crate::walk::Site;

type Node<'a> = (Site<'a>, &'a Arg);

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
        let mut survey = Survey {
            target,
            call: self,
            enclosing: Vec::new(),
            found: Vec::new(),
        };
        for node in self.arguments(target) {
            survey.visit(node);
        }
        if survey.found.is_empty() {
            return;
        }
        let mut found = survey.found.into_iter();
        self.walk_mut(target, |site, arg| {
            if let Kind::Int {
                values: IntValues::Length { .. },
                ..
            } = site.kind()
                && let Some(length) = found.next()
                && wanted(arg)
            {
                match arg {
                    Arg::Threaded { fallback, .. } => *fallback = length,
                    _ => *arg = Arg::Int(length),
                }
            }
        });
    }
}

struct Survey<'a> {
    target: &'a Target,
    call: &'a Call,
    /// The structs around the current argument, outermost first.
    enclosing: Vec<Node<'a>>,
    found: Vec<u64>,
}

impl<'a> Survey<'a> {
    fn visit(&mut self, (site, arg): Node<'a>) {
        if let Kind::Int {
            values: IntValues::Length { of, unit },
            ..
        } = site.kind()
        {
            // The path may lead through a null pointer.
            self.found.push(self.measure(of, *unit).unwrap_or(0));
            return;
        }
        let encloses = matches!(site.ty.kind, Kind::Struct(_));
        if encloses {
            self.enclosing.push((site, arg));
        }
        match arg {
            Arg::Pointer { to, .. } => self.visit((site.child(0), to)),
            Arg::Union { option, value } => self.visit((site.child(*option), value)),
            Arg::Group(members) => {
                for (index, member) in members.iter().enumerate() {
                    self.visit((site.child(index), member));
                }
            }
            _ => {}
        }
        if encloses {
            self.enclosing.pop();
        }
    }

    fn measure(&self, path: &[String], unit: LengthUnit) -> Option<u64> {
        let (mut node, mut holder, rest) = self.start(path)?;
        for name in rest {
            let outer = pointee(node)?;
            let (index, inner) = member(outer, name)?;
            (node, holder) = (inner, Some((outer, index)));
        }
        if unit == LengthUnit::Offset {
            return holder.map(|(outer, index)| offset_of(outer, index));
        }
        let (site, arg) = pointee(node)?;
        let bytes = match arg {
            Arg::Area(area) => area.size.into(),
            _ => site.size_of(arg),
        };
        Some(match (unit, &site.ty.kind, arg) {
            (LengthUnit::Elements, Kind::Array { .. }, Arg::Group(all)) => all.len() as u64,
            (LengthUnit::Bytes(each), ..) => bytes / u64::from(each.max(1)),
            (LengthUnit::Bits, ..) => bytes.saturating_mul(8),
            _ => bytes,
        })
    }

    /// What the head of a path names, the struct that holds that, and the rest of the path.
    fn start<'p>(&self, path: &'p [String]) -> Option<(Node<'a>, Holder<'a>, &'p [String])> {
        let (first, rest) = path.split_first()?;
        if first == "syscall" {
            let (name, rest) = rest.split_first()?;
            return Some((self.argument(name)?, None, rest));
        }
        match self.enclosing.last().copied() {
            Some(outer) if first == "parent" => return Some((outer, None, rest)),
            Some(outer) => {
                if let Some((index, sibling)) = member(outer, first) {
                    return Some((sibling, Some((outer, index)), rest));
                }
            }
            None => {
                if let Some(sibling) = self.argument(first) {
                    return Some((sibling, None, rest));
                }
            }
        }
        let mut outwards = self.enclosing.iter().rev();
        Some((
            *outwards.find(|(site, _)| site.ty.name == *first)?,
            None,
            rest,
        ))
    }

    fn argument(&self, name: &str) -> Option<Node<'a>> {
        let index = index_of(&self.target[self.call.id].args, name)?;
        self.call.arguments(self.target).nth(index)
    }
}

/// A struct, and the index of one of its fields.
type Holder<'a> = Option<(Node<'a>, usize)>;

fn index_of(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name)
}

fn member<'a>((site, arg): Node<'a>, name: &str) -> Option<(usize, Node<'a>)> {
    let index = index_of(site.fields(), name)?;
    let Arg::Group(members) = arg else {
        return None;
    };
    Some((index, (site.child(index), members.get(index)?)))
}

fn pointee(node: Node<'_>) -> Option<Node<'_>> {
    match node {
        (site, Arg::Pointer { to, .. }) => pointee((site.child(0), to)),
        (_, Arg::Address(_)) => None,
        _ => Some(node),
    }
}

fn offset_of((site, arg): Node<'_>, wanted: usize) -> u64 {
    let mut found = 0;
    if let Arg::Group(members) = arg {
        site.place_members(&members[..=wanted], |_, offset| found = offset);
    }
    found
}
