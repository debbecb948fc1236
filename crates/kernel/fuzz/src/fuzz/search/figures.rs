//! What the search tells `status`, and what it passes on to the next run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::search::{Figures, SearchFigures};
use store::{Reader, Record, Scope};
use syzlang::{CallDef, Target};

use super::{Search, mechanisms};

/// What each mechanism saved, by its name. It holds no addresses, so it suits any build.
#[derive(Default, Serialize, Deserialize)]
pub struct Lessons(BTreeMap<String, Value>);

impl Record for Lessons {
    const NAME: &'static str = "kernel-search-1";
    const SCOPE: Scope = Scope::Global;
}

/// What a campaign has learned of the wanted ioctls, as description text.
pub fn learned_descriptions(
    reader: &Reader,
    target: &Target,
    is_wanted: impl Fn(&CallDef) -> bool,
) -> base::Result<String> {
    let Lessons(saved) = Lessons::read(reader)?;
    let layouts = saved.get(mechanisms::layouts::DEFINITION.name);
    let layouts = layouts.and_then(|it| program::Lessons::read(it, target));
    Ok((layouts.unwrap_or_default()).describe(target, |id| is_wanted(&target[id])))
}

impl Search<'_> {
    pub fn lessons(&self) -> Lessons {
        let saved = (self.slots.iter())
            .filter_map(|slot| Some((slot.name.into(), slot.mechanism.save(&self.state)?)));
        Lessons(saved.collect())
    }

    pub fn take_lessons(&mut self, lessons: &Lessons) {
        for slot in &mut self.slots {
            if let Some(saved) = lessons.0.get(slot.name) {
                slot.mechanism.load(saved, &mut self.state);
            }
        }
    }

    pub fn figures(&self) -> Figures {
        let (state, mut out) = (&self.state, SearchFigures::default());
        let on = mechanisms::switches().filter(|name| state.is_on(name));
        out.set("mechanisms", Vec::from_iter(on));
        let off = mechanisms::switches().filter(|name| !state.is_on(name));
        out.set("mechanisms_off", Vec::from_iter(off));
        out.set("arch", state.options.choice.arch.to_string());
        out.set("calls_32_bit", self.counters.calls_32_bit);
        state.windows.report(&mut out);
        out.set("runs_with_silent_sites", self.roles.silent_runs);
        let on = self.slots.iter().map(|slot| &slot.mechanism);
        for mechanism in on.chain(&self.switched_off) {
            mechanism.report(state, &mut out);
        }
        let focus = state.weights.focus.as_ref();
        Figures {
            search: out,
            focus: serde_json::json!(
                focus.map(|(it, _)| it.report(|at| state.engine.has_seen(at)))
            ),
        }
    }
}
