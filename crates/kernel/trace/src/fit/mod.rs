//! Finds the described variant that fits a traced call best, and gives its arguments their types.
//!
//! Every variant gets a score: points for each constant, string and resource that is as described,
//! and a loss for each that is not. Whichever wins, the kernel gets the traced values.

mod decode;
mod numbers;
mod records;
mod value;

use rustc_hash::FxHashMap;
use syzlang::{CallDef, CallId, Field, Kind, ResourceId, Target};

use self::decode::{Decoder, Extent};
pub use self::value::{Printer, Value};
use crate::graph::{Hole, ObjectId, PlaceId, VariableId};
use crate::{LeftOut, Traced};

/// What stands in memory for a path in the working folder.
pub const STAND_IN_PATH: &[u8] = b"./file0";
/// The port that the built-in descriptions listen on. A program's ports count from it.
pub const FIRST_PORT: u16 = 7000;
/// A larger mapping is cut down to this.
pub const AREA_BYTES: u64 = 1 << 20;

/// A variant whose registers score this much less than the best is not looked at further.
const MARGIN: i32 = 25;
/// Written descriptions go before derived ones, as they do in a run.
const DERIVED: i32 = -3;
const MILESTONE_MET: i32 = 8;
const MILESTONE_MISSING: i32 = -10;
/// The variant has no pointer where the call had one.
const LOST_MEMORY: i32 = -50;
/// Or a plain number where the call had a descriptor.
const LOST_DESCRIPTOR: i32 = -100;

/// An address at which the bytes only stand in for something.
#[derive(Clone, Copy)]
pub enum Mark {
    Path(u64, Hole),
    Port(u64, PlaceId),
}

pub enum Found {
    Variable(VariableId, ResourceId),
    /// A number that means the same in a guest.
    Plain(u64),
    /// An id that no traced call has made.
    Unknown,
    Missing(LeftOut),
}

/// What the calls before this one have made.
pub trait Scope {
    fn descriptor(&self, number: u64) -> Found;

    fn id(&self, wanted: ResourceId, value: u64) -> Found;

    /// A result of this kind that a call on the same objects has given.
    fn milestone(&self, wanted: ResourceId) -> Option<VariableId>;

    /// The mapping that holds the address, and the offset in it.
    fn mapping(&self, address: u64) -> Option<(ObjectId, u64)>;
}

pub struct Fitted<'t> {
    pub id: CallId,
    pub args: Vec<Value<'t>>,
}

/// The variants of each system call.
pub struct Variants<'t> {
    target: &'t Target,
    by_name: FxHashMap<&'t str, Family>,
}

struct Family {
    variants: Vec<CallId>,
    /// The registers that hold a descriptor in the plain variant, or else in most.
    descriptors: [bool; 6],
}

impl Family {
    fn new(target: &Target, variants: Vec<CallId>) -> Self {
        let is_descriptor = |id: CallId, index: usize| {
            target[id].args.get(index).is_some_and(|field| {
     matches!(target[field.ty].kind, Kind::Resource { id, .. } if field.name != "after" && root_name(target, id) == "fd")
   })
        };
        let plain = variants.iter().find(|it| !target[**it].name.contains('$'));
        let descriptors = std::array::from_fn(|index| match plain {
            Some(plain) => is_descriptor(*plain, index),
            None => {
                2 * variants
                    .iter()
                    .filter(|it| is_descriptor(**it, index))
                    .count()
                    > variants.len()
            }
        });
        Self {
            variants,
            descriptors,
        }
    }
}

/// Whether the resource only says that a call has been made, so that another comes after it.
pub fn is_milestone(target: &Target, id: ResourceId) -> bool {
    matches!(root_name(target, id), "step" | "net_step")
}

pub fn root(target: &Target, id: ResourceId) -> ResourceId {
    target.lineage(id).last().unwrap_or(id)
}

pub fn root_name(target: &Target, id: ResourceId) -> &str {
    &target[root(target, id)].name
}

impl<'t> Variants<'t> {
    pub fn new(target: &'t Target, is_usable: impl Fn(&CallDef) -> bool) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for id in target.call_ids() {
            let def = &target[id];
            if !def.compat && !def.attributes.disabled && is_usable(def) {
                by_name.entry(def.base_name()).or_default().push(id);
            }
        }
        let by_name = by_name
            .into_iter()
            .map(|(name, all)| (name, Family::new(target, all)))
            .collect();
        Self { target, by_name }
    }

    pub fn fit(&self, call: &Traced, marks: &[Mark], scope: &dyn Scope) -> Option<Fitted<'t>> {
        let mut decoder = Decoder::new(self.target, call, marks, scope);
        let Family {
            variants,
            descriptors,
        } = self.by_name.get(&*call.name)?;
        decoder.descriptors = *descriptors;
        let rough = Vec::from_iter(variants.iter().map(|id| decoder.rough_score(*id)));
        let least = rough.iter().max()? - MARGIN;
        let mut best: Option<(i32, Fitted)> = None;
        for (&id, _) in variants.iter().zip(rough).filter(|it| it.1 >= least) {
            // Of equals the first wins, which is the one without a variant's name.
            if let Some((score, args)) = decoder.arguments(id)
                && best.as_ref().is_none_or(|(top, _)| score > *top)
            {
                best = Some((score, Fitted { id, args }));
            }
        }
        best.map(|(_, fitted)| fitted)
    }
}

impl<'t> Decoder<'t, '_> {
    /// The score of the registers that hold no address.
    fn rough_score(&mut self, id: CallId) -> i32 {
        let fields = self.target[id].args.iter().enumerate();
        let scores = fields.filter_map(|(index, field)| self.plain_register(index, field));
        scores.map(|(score, _)| score).sum()
    }

    fn arguments(&mut self, id: CallId) -> Option<(i32, Vec<Value<'t>>)> {
        let def = &self.target[id];
        self.refuel();
        let mut total = if def.attributes.derived { DERIVED } else { 0 };
        let mut args = Vec::with_capacity(def.args.len());
        for (index, field) in def.args.iter().enumerate() {
            let (score, value) = self.register(def, index, field)?;
            total += score;
            args.push(value);
        }
        let mut unused = self.call.args.iter().skip(def.args.len());
        if unused.any(|it| self.is_pointer(*it)) {
            total += LOST_MEMORY;
        }
        Some((total, args))
    }

    fn register_value(&self, index: usize) -> u64 {
        self.call.args.get(index).copied().unwrap_or(0)
    }

    fn is_pointer(&self, value: u64) -> bool {
        !self.call.memory.at(value).is_empty()
    }

    fn plain_register(&self, index: usize, field: &Field) -> Option<(i32, Value<'t>)> {
        let (ty, value) = (&self.target[field.ty], self.register_value(index));
        let holds_descriptor = self.descriptors.get(index) == Some(&true);
        Some(match &ty.kind {
            // It comes after the call's own arguments, and the kernel never sees it.
            Kind::Resource { id, .. }
                if field.name == "after" || is_milestone(self.target, *id) =>
            {
                match self.scope.milestone(*id) {
                    Some(variable) => (MILESTONE_MET, Value::Use(variable)),
                    None if ty.optional => (0, Value::Nil),
                    None => (MILESTONE_MISSING, Value::Nil),
                }
            }
            Kind::Resource { id, .. } => self.resource(*id, value, holds_descriptor),
            Kind::Int { .. } if self.is_pointer(value) => (LOST_MEMORY, Value::Guessed),
            Kind::Int { values, .. } => {
                let is_descriptor = holds_descriptor && value as i32 >= 0;
                let (score, value) =
                    numbers::in_register(&self.call.name, index, ty, values, value);
                (
                    if is_descriptor {
                        LOST_DESCRIPTOR
                    } else {
                        score
                    },
                    value,
                )
            }
            _ => return None,
        })
    }

    fn register(
        &mut self,
        def: &'t CallDef,
        index: usize,
        field: &'t Field,
    ) -> Option<(i32, Value<'t>)> {
        if let Some(plain) = self.plain_register(index, field) {
            return Some(plain);
        }
        let (ty, value) = (&self.target[field.ty], self.register_value(index));
        if let Kind::Union(options) = &ty.kind {
            let fits = options.iter().filter(|it| it.usable).filter_map(|option| {
                let (score, value) = self.register(def, index, option)?;
                Some((score, Value::Union(&option.name, Box::new(value))))
            });
            return fits.min_by_key(|(score, _)| -score);
        }
        let extent = def.args.iter().enumerate().find_map(|(at, other)| {
            let value = self.register_value(at);
            let (other, value) = match &self.target[other.ty].kind {
                Kind::Pointer { to, .. } if self.is_pointer(value) => {
                    let inner = &self.target[*to];
                    (inner, self.call.memory.number(value, inner.size?))
                }
                _ => (&self.target[other.ty], value),
            };
            Extent::given_by(other, &field.name, value)
        });
        self.address(ty, value, extent)
    }
}
