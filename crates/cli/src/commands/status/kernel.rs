//! The figures that only a run on a kernel has.

use kernel::KernelFigures;
use store::Run;

use super::{Fact, percent, ratio};

/// How many guests were lost in each way. `None` if none was.
pub fn guests_lost(figures: &KernelFigures) -> Option<String> {
    let lost = (figures.guests_lost.iter()).map(|(how, count)| format!("{how} {count}"));
    Some(Vec::from_iter(lost).join(", ")).filter(|text| !text.is_empty())
}

/// The kinds of bug that the run could not have found. `None` if there are none, or none known.
pub fn cannot_show(figures: &KernelFigures) -> Option<String> {
    Some(figures.cannot_show.as_ref()?.join(", ")).filter(|text| !text.is_empty())
}

pub fn guests(run: &Run, figures: &KernelFigures) -> Vec<Fact> {
    if figures.kernel.is_empty() {
        return Vec::new();
    }
    let (jobs, accelerator, restarts) = (run.jobs, &figures.accelerator, figures.guest_restarts);
    let guests = format!("{jobs} ({accelerator}), restarts: {restarts}");
    let mut facts = vec![("kernel", figures.kernel.clone()), ("guests", guests)];
    facts.extend(cannot_show(figures).map(|kinds| ("cannot show", kinds)));
    if let Some(lost) = guests_lost(figures) {
        facts.push(("guests lost", format!("{lost} (see lost-guest.log)")));
    }
    for (title, count) in &figures.ignored {
        facts.push(("ignored", format!("{title} ({count})")));
    }
    for held in &figures.held_back {
        let mut what = held.call.clone();
        if !held.beside.is_empty() {
            what += &format!(", beside {}", held.beside.join(", "));
        }
        facts.push(("held back", format!("{what}: 1 in {} runs", held.one_in)));
        facts.push(("", format!("for {} ({})", held.cause, held.crashes)));
    }
    facts
}

pub fn calls(run: &Run, figures: &KernelFigures) -> Fact {
    let share = |count: u64| percent(count as f64, run.calls as f64);
    let text = format!(
        "{} ({:.1}/s), {:.1}% succeeded, {:.1}% blocked",
        run.calls,
        ratio(run.calls as f64, run.seconds),
        share(figures.calls_succeeded),
        share(figures.calls_blocked)
    );
    ("calls", text)
}
