//! The calls that were kept, the objects that they work on, and which of them are worth a program.

use rustc_hash::FxHashMap;
use syzlang::{CallId, ResourceId};

/// Each indexes the list of its kind.
pub type StepId = usize;
pub type VariableId = usize;
pub type ObjectId = usize;
pub type NodeId = usize;
pub type PlaceId = usize;

/// Stands for a [`Hole`] in a call's text.
pub const HOLE: char = '\0';

/// How many calls are worth a program for their shape: of one variant, and in all.
const MAX_SHAPES_OF_VARIANT: u32 = 1024;
const MAX_SHAPES: u32 = 16_384;
/// And how many more for what came before them: of one shape, and in all.
const MAX_CONTEXTS_OF_SHAPE: usize = 32;
const MAX_CONTEXTS: u32 = 4096;
/// Later calls of a shape borrow the text of the last of these, which bounds the memory.
const TEXTS_OF_SHAPE: u32 = 16;
const MAX_TEXT_BYTES: usize = 256 << 20;
/// An object's context is the set of its first so many shapes.
const SHAPES_IN_CONTEXT: usize = 12;

/// What is filled in only once a call has its place in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hole {
    Use(VariableId),
    Define(VariableId),
    Path {
        node: NodeId,
        /// The folder from which it starts.
        base: NodeId,
        /// It was there before the call.
        existed: bool,
        /// It stands for the pointer too, since the described string has no room for a longer path.
        is_sized: bool,
    },
    Port {
        place: PlaceId,
        /// The value that the description has for it.
        constant: Option<u16>,
    },
    Area {
        mapping: Option<ObjectId>,
        offset: u32,
        size: u32,
    },
}

pub struct Step {
    pub call: CallId,
    pub text: usize,
    pub holes: Box<[Hole]>,
    pub result: Option<VariableId>,
    /// Those without which it would fail at once.
    pub needs: Box<[StepId]>,
    /// Those whose histories bear on it, the main one first.
    pub objects: Box<[ObjectId]>,
    pub is_novel: bool,
    /// The trace has it. Other steps stand in for what the trace lacks.
    pub is_traced: bool,
    pub is_incomplete: bool,
}

/// A result that later calls can take.
#[derive(Clone, Copy)]
pub struct Variable {
    pub maker: StepId,
    pub kind: ResourceId,
    /// The one that this is a copy of, or else itself.
    pub origin: VariableId,
    pub object: Option<ObjectId>,
    /// How many processes have it as a descriptor.
    pub holders: u32,
}

/// Whatever has a state in the kernel. Both ends of a pipe or a connection are one object.
#[derive(Default)]
pub struct Object {
    /// The steps that changed it or are novel, in order.
    pub history: Vec<StepId>,
    /// The results that only say that a call has been made on it, the first of each kind.
    pub milestones: Vec<VariableId>,
    first_shapes: Vec<u64>,
    /// The shapes of the last two changes, newest first.
    last_shapes: [u64; 2],
}

/// What is known of the calls that differ only in their data and in the exact sizes.
#[derive(Default)]
struct Shape {
    contexts: Vec<u64>,
    texts: u32,
    last_text: usize,
}

#[derive(Default)]
pub struct Graph {
    pub steps: Vec<Step>,
    pub variables: Vec<Variable>,
    pub objects: Vec<Object>,
    pub texts: Vec<Box<str>>,
    shapes: FxHashMap<u64, Shape>,
    shapes_of_variant: FxHashMap<CallId, u32>,
    novel_shapes: u32,
    novel_contexts: u32,
    text_bytes: usize,
}

pub enum Novelty {
    Novel,
    Known,
    /// It is new, and there is no room for more.
    PastLimit,
}

impl Graph {
    pub fn new_object(&mut self) -> ObjectId {
        self.objects.push(Object::default());
        self.objects.len() - 1
    }

    pub fn judge(&mut self, call: CallId, shape: u64, object: Option<ObjectId>) -> Novelty {
        let context = object.map_or(0, |it| self.objects[it].context());
        let known = self.shapes.entry(shape).or_default();
        if known.contexts.is_empty() {
            known.contexts.push(context);
            let of_variant = self.shapes_of_variant.entry(call).or_default();
            if *of_variant >= MAX_SHAPES_OF_VARIANT || self.novel_shapes >= MAX_SHAPES {
                return Novelty::PastLimit;
            }
            *of_variant += 1;
            self.novel_shapes += 1;
            return Novelty::Novel;
        }
        let is_full =
            known.contexts.len() > MAX_CONTEXTS_OF_SHAPE || self.novel_contexts >= MAX_CONTEXTS;
        if is_full || known.contexts.contains(&context) {
            return Novelty::Known;
        }
        known.contexts.push(context);
        self.novel_contexts += 1;
        Novelty::Novel
    }

    /// The text of an earlier call that has to serve for this one.
    pub fn borrowed_text(&self, shape: u64, is_novel: bool) -> Option<usize> {
        let known = self.shapes.get(&shape)?;
        (known.texts >= TEXTS_OF_SHAPE && !is_novel).then_some(known.last_text)
    }

    pub fn has_room_for_text(&self) -> bool {
        self.text_bytes < MAX_TEXT_BYTES
    }

    pub fn add_text(&mut self, shape: u64, text: String) -> usize {
        let known = self.shapes.entry(shape).or_default();
        if known.texts == 0 || *self.texts[known.last_text] != text {
            known.texts += 1;
            known.last_text = self.texts.len();
            self.text_bytes += text.len();
            self.texts.push(text.into());
        }
        known.last_text
    }
}

impl Object {
    fn context(&self) -> u64 {
        let first = self.first_shapes.iter().fold(0, |all, it| all ^ it);
        first ^ self.last_shapes[0].rotate_left(1)
    }

    /// Whether a change would be the third of its shape in a row.
    pub fn is_repeated(&self, shape: u64) -> bool {
        self.last_shapes == [shape; 2]
    }

    pub fn note_change(&mut self, shape: u64) {
        self.last_shapes = [shape, self.last_shapes[0]];
        if self.first_shapes.len() < SHAPES_IN_CONTEXT && !self.first_shapes.contains(&shape) {
            self.first_shapes.push(shape);
        }
    }
}
