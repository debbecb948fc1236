//! Cuts the steps into short programs: each novel one, with what it depends on.

use crate::graph::{Graph, ObjectId, StepId};

/// The calls that make a program's files come on top. They have to fit in 64 with it.
const MAX_STEPS: usize = 32;
/// Of an object's history, a program takes the first steps, which set it up, and the last.
pub const FIRST_STEPS: usize = 6;
const LAST_STEPS: usize = 10;

pub struct Cuts {
    /// The steps of each program. Both are in the order of the trace.
    pub programs: Vec<Vec<StepId>>,
    /// Novel steps that need more calls than a program has room for.
    pub too_deep: Vec<StepId>,
}

/// It goes backwards, since the program of a late step holds many earlier ones.
pub fn cut(graph: &Graph) -> Cuts {
    let mut is_covered = vec![false; graph.steps.len()];
    let (mut programs, mut too_deep) = (Vec::new(), Vec::new());
    for (last, step) in graph.steps.iter().enumerate().rev() {
        if !step.is_novel || is_covered[last] {
            continue;
        }
        let Some(mut slice) = Slice::ending_with(graph, last) else {
            too_deep.push(last);
            continue;
        };
        for step in slice
            .steps
            .iter()
            .filter(|it| !slice.after_gap.contains(it))
        {
            is_covered[*step] = true;
        }
        slice.steps.sort_unstable();
        programs.push(slice.steps);
    }
    programs.reverse();
    Cuts { programs, too_deep }
}

struct Slice<'a> {
    graph: &'a Graph,
    steps: Vec<StepId>,
    /// In the order in which they were met.
    objects: Vec<ObjectId>,
    /// Steps that lack what came just before them, and so still need a program of their own.
    after_gap: Vec<StepId>,
}

impl<'a> Slice<'a> {
    fn ending_with(graph: &'a Graph, last: StepId) -> Option<Self> {
        let mut slice = Self {
            graph,
            steps: Vec::new(),
            objects: Vec::new(),
            after_gap: Vec::new(),
        };
        slice.add(last).then_some(())?;
        let mut done = 0;
        while let Some(&object) = slice.objects.get(done) {
            done += 1;
            let history = &graph.objects[object].history;
            let history = &history[..history.partition_point(|step| *step < last)];
            let (first, later) = history.split_at(history.len().min(FIRST_STEPS));
            let recent = &later[later.len().saturating_sub(LAST_STEPS)..];
            if recent.len() < later.len() {
                slice.after_gap.extend(&recent[..LAST_STEPS / 2]);
            }
            for step in first.iter().chain(recent.iter().rev()) {
                slice.add(*step);
            }
        }
        Some(slice)
    }

    /// Adds the step with all that it needs, or nothing if there is no room.
    fn add(&mut self, step: StepId) -> bool {
        let before = self.steps.len();
        let mut wanted = vec![step];
        while let Some(step) = wanted.pop() {
            if self.steps.contains(&step) {
                continue;
            }
            if self.steps.len() == MAX_STEPS {
                self.steps.truncate(before);
                return false;
            }
            self.steps.push(step);
            wanted.extend(&self.graph.steps[step].needs);
        }
        for step in &self.steps[before..] {
            for object in &self.graph.steps[*step].objects {
                if !self.objects.contains(object) {
                    self.objects.push(*object);
                }
            }
        }
        true
    }
}
