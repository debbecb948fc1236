//! Following the paths by which lengths, checksums and conditions name other values.

use syzlang::{Field, Kind, Target};

use crate::tree::{Arg, Call};
use crate::walk::Site;

pub(crate) type Node<'a> = (Site<'a>, &'a Arg);

/// Why a path leads nowhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lost {
    /// It goes through a null pointer, or an option that was not chosen.
    Absent,
    /// It goes into an `ANY` pointer, which has no fields.
    Squashed,
}

pub(crate) struct Found<'a> {
    pub node: Node<'a>,
    /// The struct or union that it is a field of, and its index there.
    pub holder: Option<(Node<'a>, usize)>,
}

/// What the paths of one argument can see.
pub(crate) struct Surroundings<'a> {
    target: &'a Target,
    call: &'a Call,
    /// The structs and unions around the argument, outermost first. It is the last, if it is one.
    pub enclosing: Vec<Node<'a>>,
}

impl Call {
    /// Visits arguments in the order of a walk. `visit` says whether to go on inside one.
    pub(crate) fn survey<'a>(
        &'a self,
        target: &'a Target,
        mut visit: impl FnMut(&Surroundings<'a>, Node<'a>) -> bool,
    ) {
        let mut around = Surroundings {
            target,
            call: self,
            enclosing: Vec::new(),
        };
        for node in self.arguments(target) {
            around.enter(node, &mut visit);
        }
    }
}

impl<'a> Surroundings<'a> {
    fn enter(&mut self, (site, arg): Node<'a>, visit: &mut impl FnMut(&Self, Node<'a>) -> bool) {
        let encloses = !site.fields().is_empty() && !site.ty.is_conditional_field();
        if encloses {
            self.enclosing.push((site, arg));
        }
        if visit(self, (site, arg)) {
            match arg {
                Arg::Pointer { to, squashed, .. } => {
                    self.enter((site.pointee(*squashed), to), visit)
                }
                Arg::Union { option, value } => self.enter((site.child(*option), value), visit),
                Arg::Group(members) => {
                    for (index, member) in members.iter().enumerate() {
                        self.enter((site.child(index), member), visit);
                    }
                }
                _ => {}
            }
        }
        if encloses {
            self.enclosing.pop();
        }
    }

    pub fn find(&self, path: &[String]) -> Result<Found<'a>, Lost> {
        let (mut found, taken) = self.start(path).ok_or(Lost::Absent)?;
        for name in &path[taken..] {
            found = member(pointee(found.node)?, name).ok_or(Lost::Absent)?;
        }
        Ok(found)
    }

    /// What the head of a path names, and how many names that takes.
    fn start(&self, path: &[String]) -> Option<(Found<'a>, usize)> {
        let whole = |node| Found { node, holder: None };
        let mut outwards = self.enclosing.iter().rev().copied();
        let parents = path.iter().take_while(|name| *name == "parent").count();
        if parents > 0 {
            return Some((whole(outwards.nth(parents - 1)?), parents));
        }
        let first = path.first()?;
        if first == "syscall" {
            return Some((whole(self.argument(path.get(1)?)?), 2));
        }
        // Only the fields of the nearest struct are siblings.
        let mut seeks_sibling = true;
        for outer in outwards {
            if matches!(outer.0.ty.kind, Kind::Struct(_))
                && std::mem::take(&mut seeks_sibling)
                && let Some(sibling) = member(outer, first)
            {
                return Some((sibling, 1));
            }
            if outer.0.ty.name == *first {
                return Some((whole(outer), 1));
            }
        }
        let argument = self.argument(first).filter(|_| seeks_sibling)?;
        Some((whole(argument), 1))
    }

    fn argument(&self, name: &str) -> Option<Node<'a>> {
        let index = index_of(&self.target[self.call.id].args, name)?;
        self.call.arguments(self.target).nth(index)
    }
}

fn index_of(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name)
}

pub(crate) fn member<'a>((site, arg): Node<'a>, name: &str) -> Option<Found<'a>> {
    let index = index_of(site.fields(), name)?;
    let inner = match arg {
        Arg::Group(members) => members.get(index)?,
        Arg::Union { option, value } if *option == index => &**value,
        _ => return None,
    };
    Some(Found {
        node: (site.child(index), inner),
        holder: Some(((site, arg), index)),
    })
}

/// What lies at the end of any pointers.
pub(crate) fn pointee(node: Node<'_>) -> Result<Node<'_>, Lost> {
    match node {
        (_, Arg::Pointer { squashed: true, .. }) => Err(Lost::Squashed),
        (site, Arg::Pointer { to, .. }) => pointee((site.child(0), to)),
        (_, Arg::Address(_)) => Err(Lost::Absent),
        _ => Ok(node),
    }
}
