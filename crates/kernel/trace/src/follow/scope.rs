//! Tells which earlier result a number in a call is.

use syzlang::ResourceId;

use super::descriptors::Slot;
use super::{Importer, Process};
use crate::fit::{Found, Scope, root};
use crate::graph::{ObjectId, VariableId};
use crate::{LeftOut, Traced};

/// Within what an id is unique: a watch within its descriptor, a timer within its process, and a
/// key everywhere. Descriptions do not say which, so an id is looked for in that order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Object(ObjectId),
    Process(usize),
    Anyone,
}

pub(super) struct View<'a, 't> {
    pub importer: &'a Importer<'t>,
    pub process: &'a Process,
    pub call: &'a Traced,
    /// The objects whose milestones the call can come after.
    pub nearby: Vec<ObjectId>,
}

impl Importer<'_> {
    /// That of the descriptor in the first argument, if it is one.
    pub(super) fn first_object(&self, process: &Process, call: &Traced) -> Option<ObjectId> {
        let number = u32::try_from(call.args[0]).ok()?;
        self.graph.variables[process.variable(number.into())?].object
    }

    pub(super) fn owners(&self, process: &Process, call: &Traced) -> [Owner; 3] {
        let own = Owner::Process(process.serial);
        let object = self.first_object(process, call).map(Owner::Object);
        [object.unwrap_or(own), own, Owner::Anyone]
    }

    /// As many bits of it as the resource has.
    pub(super) fn id_bits(&self, kind: ResourceId, value: u64) -> u64 {
        value & u64::MAX >> (64 - 8 * self.target[kind].format.bytes)
    }
}

impl View<'_, '_> {
    fn found(&self, variable: VariableId) -> Found {
        Found::Variable(variable, self.importer.graph.variables[variable].kind)
    }
}

impl Scope for View<'_, '_> {
    fn descriptor(&self, number: u64) -> Found {
        match self.process.descriptors.get(&(number as u32)) {
            _ if (number as i32) < 0 => Found::Plain(number as i32 as u64),
            Some(Slot::Open(variable)) => self.found(*variable),
            Some(Slot::Lost(reason)) => Found::Missing(*reason),
            None if self.call.errno() == libc::EBADF => Found::Plain(u64::MAX),
            None => Found::Missing(LeftOut::Inherited),
        }
    }

    fn id(&self, wanted: ResourceId, value: u64) -> Found {
        let (importer, target) = (self.importer, self.importer.target);
        let (root, bits) = (root(target, wanted), importer.id_bits(wanted, value));
        let mut owners = importer.owners(self.process, self.call).into_iter();
        if let Some(variable) = owners.find_map(|it| importer.ids.get(&(root, it, bits))) {
            return self.found(*variable);
        }
        let mut special = target[wanted].special.iter();
        match special.find(|it| importer.id_bits(wanted, **it) == bits) {
            Some(special) => Found::Plain(*special),
            None if target[root].name == "pid" => Found::Missing(LeftOut::OtherProcess),
            None => Found::Unknown,
        }
    }

    fn milestone(&self, wanted: ResourceId) -> Option<VariableId> {
        let graph = &self.importer.graph;
        let objects = self.nearby.iter().map(|it| &graph.objects[*it]);
        let mut all = objects.flat_map(|it| it.milestones.iter().copied());
        all.find(|it| (self.importer.target).satisfies(graph.variables[*it].kind, wanted))
    }

    fn mapping(&self, address: u64) -> Option<(ObjectId, u64)> {
        self.process.mapping(address)
    }
}
