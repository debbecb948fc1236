//! Which calls there are to choose from, and which go together.

use rand::RngExt;
use rustc_hash::FxHashMap;
use syzlang::{BufferKind, CallDef, CallId, Kind, ResourceId, Target, TypeId};

use super::Rng;
use super::dice::Dice;

/// The share of calls that should go through the 32-bit entry, where both are enabled.
pub const COMPAT_SHARE: f64 = 0.1;
/// Stands in for a weight of zero: never drawn beside a real weight, yet enough to draw from.
const LEAST_WEIGHT: f64 = 1e-30;
/// The cost, in calls, of a resource that no enabled call makes.
const UNMAKEABLE: u32 = 8;
/// The least chance that a new call takes the 32-bit entry, if it can.
const RAREST_COMPAT: f64 = 0.03;

/// The enabled calls, sorted into pools by what they make, take and belong to. A call that is
/// enabled through both entries is in them once, under its 64-bit id.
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
    /// By resource.
    costs: Vec<u32>,
    /// By call: whether it is in the pools.
    pooled: Vec<bool>,
    /// By call.
    entries: Vec<Entries>,
    compat_bias: f64,
}

/// The other entry, where both are enabled.
#[derive(Clone, Copy, Debug)]
enum Entries {
    One,
    AlsoCompat(CallId),
    AlsoNative(CallId),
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
    pub fn new(target: &Target, enabled: &[CallId]) -> base::Result<Self> {
        let mut weights = vec![None; target.calls.len()];
        for &id in enabled
            .iter()
            .filter(|&&id| !target[id].attributes.disabled)
        {
            weights[id.0 as usize] = Some(1.0);
        }
        let usable = |id: &CallId| weights[id.0 as usize].is_some();
        let entries = |id: CallId| match target[id].twin {
            Some(twin) if !usable(&id) || !usable(&twin) => Entries::One,
            Some(twin) if target[id].compat => Entries::AlsoNative(twin),
            Some(twin) => Entries::AlsoCompat(twin),
            None => Entries::One,
        };
        let entries: Vec<Entries> = target.call_ids().map(entries).collect();
        let ids: Vec<CallId> = target
            .call_ids()
            .filter(usable)
            .filter(|id| !matches!(entries[id.0 as usize], Entries::AlsoNative(_)))
            .filter(|&id| !target[id].attributes.no_generate)
            .collect();
        if ids.is_empty() {
            return Err(
                base::Error::bad_input("none of the enabled calls can be generated")
                    .help("enable a call that is neither `disabled` nor `no_generate`"),
            );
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
            costs: resource_costs(target, &ids),
            pooled: vec![false; target.calls.len()],
            entries,
            compat_bias: COMPAT_SHARE,
        };
        ids.into_iter().for_each(|id| table.add(target, id));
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

    /// Above zero, the chance that a new call takes the 32-bit entry. Below zero, the chance that
    /// a mutant's 32-bit call leaves it.
    pub fn set_compat_bias(&mut self, bias: f64) {
        self.compat_bias = bias;
    }

    /// The id under which a call is drawn and weighed, whichever entry it takes.
    pub fn primary(&self, call: CallId) -> CallId {
        match self.entries[call.0 as usize] {
            Entries::AlsoNative(native) => native,
            Entries::One | Entries::AlsoCompat(_) => call,
        }
    }

    pub fn is_enabled(&self, call: CallId) -> bool {
        self.weights[call.0 as usize].is_some()
    }

    /// Whether the call is among those that are drawn.
    pub fn can_generate(&self, call: CallId) -> bool {
        self.pooled[call.0 as usize]
    }

    /// The same for all calls of a group.
    pub fn group_number(&self, call: CallId) -> usize {
        self.group_of[call.0 as usize]
    }

    /// A call of the same group, if it has any to draw.
    pub fn draw_from_group_of(&self, call: CallId, rng: &mut Rng) -> Option<CallId> {
        let group = self.group(call);
        (group.breadth > 0.0).then(|| group.draw(rng))
    }

    pub(super) fn entry_for(&self, call: CallId, rng: &mut Rng) -> CallId {
        let chance = self.compat_bias.max(RAREST_COMPAT);
        match self.entries[call.0 as usize] {
            Entries::AlsoCompat(twin) if rng.random::<f64>() < chance => twin,
            _ => call,
        }
    }

    pub(super) fn leaves_compat(&self, call: CallId, rng: &mut Rng) -> bool {
        self.primary(call) != call && rng.random::<f64>() < -self.compat_bias
    }

    /// The fewest calls that make the resource.
    pub(super) fn cost(&self, resource: ResourceId) -> usize {
        self.costs[resource.0 as usize] as usize
    }

    fn add(&mut self, target: &Target, id: CallId) {
        let (def, costs) = (&target[id], &self.costs);
        self.pooled[id.0 as usize] = true;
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
            // A call counts mainly as a consumer of the most specific resource that it needs.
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

    /// The calls that ask for exactly this type.
    pub fn takers(&self, resource: ResourceId) -> impl Iterator<Item = CallId> {
        self.consumers(resource).members.iter().map(|it| it.0)
    }

    pub(super) fn consumers(&self, resource: ResourceId) -> &Pool {
        &self.resources[resource.0 as usize].consumers
    }

    pub(super) fn group(&self, call: CallId) -> &Pool {
        &self.groups[self.group_number(call)]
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
    pub fn allows_copy(&self, call: CallId, rng: &mut Rng) -> bool {
        self.weights[self.primary(call).0 as usize]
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
