//! Which calls there are to choose from, and which go together.

use rand::Rng as _;
use rustc_hash::FxHashMap;
use syzlang::{BufferKind, CallDef, CallId, Kind, ResourceId, Target, TypeId};

use super::Rng;
use super::dice::Dice;

/// Stands in for a weight of zero: never drawn beside a real weight, yet enough to draw from.
const LEAST_WEIGHT: f64 = 1e-30;
/// The cost, in calls, of a resource that no enabled call makes.
const UNMAKEABLE: u32 = 8;

#[derive(Debug, thiserror::Error)]
#[error(
    "none of the enabled calls can be generated\n  \
     help: enable a call that is neither `disabled` nor `no_generate`"
)]
pub struct NoCalls;

/// The enabled calls, sorted into pools by what they make, take and belong to.
#[derive(Clone, Debug)]
pub struct CallTable {
    /// By call. `None` for one that is not enabled.
    weights: Vec<Option<f64>>,
    pub(super) all: Pool,
    pub(super) file_users: Pool,
    pub(super) area_users: Pool,
    groups: Vec<Pool>,
    /// By call.
    group_of: Vec<usize>,
    resources: Vec<ResourcePools>,
}

#[derive(Clone, Debug, Default)]
struct ResourcePools {
    /// Calls that ask for exactly this type.
    consumers: Pool,
    producers: Pool,
    subtype_producers: Pool,
}

/// Calls to draw from, each in proportion to its fitness for the pool's purpose times its weight.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    members: Vec<(CallId, f64)>,
    running_total: Vec<f64>,
    /// Whoever chooses between pools multiplies by this, so that weights count there too.
    pub mean_weight: f64,
    /// Grows slowly with the pool: one of 100 calls deserves four times the draws of a single call.
    pub breadth: f64,
}

impl Pool {
    fn weigh(&mut self, weights: &[Option<f64>]) {
        let (mut total, mut fitness) = (0.0, 0.0);
        self.running_total.clear();
        for &(id, fit) in &self.members {
            total += fit * weights[id.0 as usize].unwrap_or(LEAST_WEIGHT);
            fitness += fit;
            self.running_total.push(total);
        }
        if fitness > 0.0 {
            self.mean_weight = total / fitness;
            self.breadth = fitness.powf(0.3);
        }
    }

    /// The pool must not be empty, which one with any `mean_weight` is not.
    pub fn draw(&self, rng: &mut Rng) -> CallId {
        let last = self.members.len() - 1;
        let point = rng.random::<f64>() * self.running_total[last];
        self.members[self
            .running_total
            .partition_point(|&total| total <= point)
            .min(last)]
        .0
    }
}

impl CallTable {
    /// Every call starts with a weight of 1.
    pub fn new(target: &Target, enabled: &[CallId]) -> Result<Self, NoCalls> {
        let mut weights = vec![None; target.calls.len()];
        for &id in enabled
            .iter()
            .filter(|&&id| !target[id].attributes.disabled)
        {
            weights[id.0 as usize] = Some(1.0);
        }
        let usable = |id: &CallId| weights[id.0 as usize].is_some();
        let ids: Vec<CallId> = target
            .call_ids()
            .filter(usable)
            .filter(|&id| !target[id].attributes.no_generate)
            .collect();
        if ids.is_empty() {
            return Err(NoCalls);
        }
        let mut numbers = FxHashMap::default();
        let group_of = target.calls.iter().map(|def| {
            let next = numbers.len();
            *numbers.entry(def.group.as_str()).or_insert(next)
        });
        let mut table = Self {
            weights,
            all: Pool::default(),
            file_users: Pool::default(),
            area_users: Pool::default(),
            group_of: group_of.collect(),
            groups: vec![Pool::default(); numbers.len()],
            resources: vec![ResourcePools::default(); target.resources.len()],
        };
        let costs = resource_costs(target, &ids);
        for id in ids {
            table.add(target, id, &costs);
        }
        table.set_weights(&[]);
        Ok(table)
    }

    /// Takes a weight for each [`CallId`]; calls past the end get 1. A call with weight 0 is chosen
    /// only when nothing else will do.
    pub fn set_weights(&mut self, weights: &[f32]) {
        for (index, weight) in self.weights.iter_mut().enumerate() {
            let given = weights
                .get(index)
                .map_or(1.0, |&given| given.clamp(0.0, f32::MAX).into());
            *weight = weight.map(|_| LEAST_WEIGHT.max(given));
        }
        let by_resource = self.resources.iter_mut().flat_map(|pools| {
            [
                &mut pools.consumers,
                &mut pools.producers,
                &mut pools.subtype_producers,
            ]
        });
        [&mut self.all, &mut self.file_users, &mut self.area_users]
            .into_iter()
            .chain(&mut self.groups)
            .chain(by_resource)
            .for_each(|pool| pool.weigh(&self.weights));
    }

    fn add(&mut self, target: &Target, id: CallId, costs: &[u32]) {
        let def = &target[id];
        self.all.members.push((id, 1.0));
        self.groups[self.group_of[id.0 as usize]]
            .members
            .push((id, 1.0));
        let takes = |wanted: fn(&Kind) -> bool| {
            def.args
                .iter()
                .any(|arg| reaches(target, arg.ty, wanted, 3))
        };
        if takes(|kind| matches!(kind, Kind::Buffer(BufferKind::Filename { .. }))) {
            self.file_users.members.push((id, 1.0));
        }
        if takes(|kind| matches!(kind, Kind::Vma { .. })) {
            self.area_users.members.push((id, 1.0));
        }
        for &taken in &def.consumes {
            // A call is about the most specific resource that it needs. Others are accessories.
            let fitness = match def.needs.iter().position(|&need| need == taken) {
                Some(_) if def.needs.len() == 1 => 1.0,
                Some(_)
                    if def
                        .needs
                        .iter()
                        .any(|&o| o != taken && target.satisfies(o, taken)) =>
                {
                    0.3
                }
                Some(_) => 0.7,
                None => 0.25,
            };
            self.resources[taken.0 as usize]
                .consumers
                .members
                .push((id, fitness));
        }
        for &made in &def.produces {
            for wanted in target.lineage(made) {
                let pools = &mut self.resources[wanted.0 as usize];
                let pool = if wanted == made {
                    &mut pools.producers
                } else {
                    &mut pools.subtype_producers
                };
                pool.members
                    .push((id, producer_fitness(target, def, made, wanted, costs)));
            }
        }
    }

    pub(super) fn consumers(&self, resource: ResourceId) -> &Pool {
        &self.resources[resource.0 as usize].consumers
    }

    pub(super) fn group(&self, call: CallId) -> &Pool {
        &self.groups[self.group_of[call.0 as usize]]
    }

    pub(super) fn producer(&self, wanted: ResourceId, rng: &mut Rng) -> Option<CallId> {
        let ResourcePools {
            producers,
            subtype_producers,
            ..
        } = &self.resources[wanted.0 as usize];
        // However many subtypes there are, the type itself keeps a fair share.
        let share = |pool: &Pool| pool.mean_weight * pool.breadth.min(1.0).powi(3);
        let pools = [
            (producers, 1.5 * share(producers)),
            (subtype_producers, share(subtype_producers)),
        ];
        rng.weighted(pools.into_iter()).map(|pool| pool.draw(rng))
    }

    /// Whether to copy an existing call: never one that is not enabled, and seldom one that weighs
    /// less than most.
    pub(super) fn allows_copy(&self, call: CallId, rng: &mut Rng) -> bool {
        self.weights[call.0 as usize]
            .is_some_and(|w| rng.random::<f64>() * self.all.mean_weight < w)
    }
}

fn call_cost(def: &CallDef, costs: &[u32]) -> u32 {
    1 + def
        .needs
        .iter()
        .map(|need| costs[need.0 as usize])
        .sum::<u32>()
}

/// The fewest calls that it takes to make each resource.
fn resource_costs(target: &Target, ids: &[CallId]) -> Vec<u32> {
    let mut costs = vec![UNMAKEABLE; target.resources.len()];
    for _ in 0..UNMAKEABLE {
        for &id in ids {
            let cost = call_cost(&target[id], &costs);
            for resource in target[id]
                .produces
                .iter()
                .flat_map(|&made| target.lineage(made))
            {
                costs[resource.0 as usize] = costs[resource.0 as usize].min(cost);
            }
        }
    }
    costs
}

/// Favours short chains of calls that are sure to yield the resource.
fn producer_fitness(
    target: &Target,
    def: &CallDef,
    made: ResourceId,
    wanted: ResourceId,
    costs: &[u32],
) -> f64 {
    let detour = call_cost(def, costs).saturating_sub(costs[wanted.0 as usize]);
    let circular = def.needs.iter().any(|&need| target.satisfies(need, wanted));
    let mut fitness = 1.0 / f64::from(1 + detour);
    if circular {
        fitness *= 0.15;
    }
    if def.returns != Some(made) {
        fitness *= if def.needs.is_empty() { 0.7 } else { 0.3 };
    }
    fitness
}

fn reaches(target: &Target, ty: TypeId, wanted: fn(&Kind) -> bool, depth: u32) -> bool {
    let deeper = |ty| depth > 0 && reaches(target, ty, wanted, depth - 1);
    match &target[ty].kind {
        Kind::Pointer { to: inner, .. } | Kind::Array { element: inner, .. } => deeper(*inner),
        Kind::Struct(layout) => layout.fields.iter().any(|field| deeper(field.ty)),
        kind => wanted(kind),
    }
}
