//! What the calls so far have left for later ones to use.

use syzlang::{BufferKind, CallId, Dir, Kind, ResourceId, Target, TypeId};

use crate::tree::{Area, Arg, Call, Handle, Var};

/// An array of outputs would otherwise crowd out every other object.
const MAX_OUTPUTS: usize = 6;
/// Each new call leaves earlier objects this much of their appeal.
const FADE: f64 = 0.85;
/// A use raises an object's appeal by more than two calls lower it, so programs keep returning to
/// the same few objects.
const USE_GAIN: f64 = 1.5;
const MAX_APPEAL: f64 = 2.0;

#[derive(Clone, Copy)]
pub(super) struct Object {
    pub var: Var,
    pub resource: ResourceId,
    pub appeal: f64,
    /// The first objects that its producer took, as a watch has its inotify descriptor.
    pub owners: [Option<Var>; 2],
}

#[derive(Default)]
pub(super) struct Scope {
    pub objects: Vec<Object>,
    pub areas: Vec<Area>,
    /// Without their terminators.
    pub files: Vec<Vec<u8>>,
    pub strings: Vec<(TypeId, Vec<u8>)>,
    pub calls: Vec<CallId>,
    /// The call that will follow, when one is being inserted.
    pub next: Option<CallId>,
}

pub(super) fn fresh(next_var: &mut u32) -> Var {
    *next_var += 1;
    Var(*next_var - 1)
}

impl Scope {
    /// Takes note of a call, and names those of its results that have no name.
    pub fn enter(&mut self, target: &Target, call: &mut Call, next_var: &mut u32) {
        let def = &target[call.id];
        let earlier = self.objects.len();
        let mut owners = [None; 2];
        let mut places = owners.iter_mut();
        call.each_use(|var| {
            places
                .next()
                .into_iter()
                .for_each(|place| *place = Some(var))
        });
        self.calls.push(call.id);
        self.objects
            .iter_mut()
            .for_each(|object| object.appeal *= FADE);
        if let Some(resource) = def.returns {
            let var = *call.result.get_or_insert_with(|| fresh(next_var));
            self.objects.push(Object {
                var,
                resource,
                appeal: 1.0,
                owners,
            });
        }
        // Descriptions cannot say that a call ends an object's life, and `close` is the common case.
        let gain = if def.base_name() == "close" {
            0.05
        } else {
            USE_GAIN
        };
        // What a call reports about an existing object, such as its owners, gets less appeal.
        let appeal = if def.needs.is_empty() { 0.8 } else { 0.4 };
        call.walk_mut(target, |site, arg| match (site.kind(), arg) {
            (Kind::Resource { id, .. }, Arg::Resource { value, defines }) => {
                if let Handle::Result { var, .. } = value
                    && let Some(used) = self.objects.iter_mut().find(|object| object.var == *var)
                {
                    used.appeal = MAX_APPEAL.min(used.appeal * gain);
                }
                if site.dir != Dir::In && self.objects.len() - earlier < MAX_OUTPUTS {
                    let var = *defines.get_or_insert_with(|| fresh(next_var));
                    self.objects.push(Object {
                        var,
                        resource: *id,
                        owners,
                        appeal,
                    });
                }
            }
            (_, Arg::Area(area)) => self.areas.push(*area),
            (Kind::Buffer(BufferKind::Filename { .. }), Arg::Data(bytes)) => {
                let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
                // A parsed program may name any path, but mutation must not spread it.
                if name.starts_with(b"./") && !name.windows(2).any(|pair| pair == b"..") {
                    self.files.push(name.to_vec());
                }
            }
            (Kind::Buffer(BufferKind::String { values, .. }), Arg::Data(bytes))
                if values.is_empty() || (values.len() > 1 && values.contains(bytes)) =>
            {
                self.strings.push((site.id, bytes.clone()));
            }
            _ => {}
        });
    }

    pub fn object(&self, var: Var) -> Option<&Object> {
        self.objects.iter().find(|object| object.var == var)
    }

    /// The objects of a type or its subtypes.
    pub fn suiting<'a>(
        &'a self,
        target: &'a Target,
        wanted: ResourceId,
    ) -> impl Iterator<Item = &'a Object> + Clone {
        self.objects
            .iter()
            .filter(move |object| target.satisfies(object.resource, wanted))
    }
}
