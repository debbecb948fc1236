//! What each part of the search has earned.

use store::search::{SearchFigures, describe};

use super::Visit;
use super::calls::largest_first;
use crate::dashboard::figures::{amount, ratio, span};
use crate::dashboard::page::{Block, Cell, Page};
use crate::dashboard::{Failure, HalfFigures};

pub fn page(visit: &Visit<'_>) -> Result<Page, Failure> {
    let mut page = Page::live("Search");
    if visit.is_env() {
        mutants(&mut page, &visit.half_figures());
    } else if let Some(figures) = visit.reader.search()? {
        if let Some(focus) = visit.site.target.focus(&figures) {
            page.text("Focus", focus, true);
        }
        pickers(&mut page, &figures.search);
        mechanisms(&mut page, figures.search);
    } else {
        page.note("No run has saved the figures of its search yet.");
    }
    Ok(page)
}

fn pickers(page: &mut Page, search: &SearchFigures) {
    let setting = |name| search.counters.get(name).map(describe).unwrap_or_default();
    page.add(Block::Facts(vec![
        ("Strategy", setting("strategy")),
        ("Mechanisms", setting("mechanisms")),
    ]));
    page.heading("Pickers");
    page.note("A reward counts calls with new edges, and new constants. The bandit goes by the recent rate.");
    let total = search.choosers.values().map(|it| it.reward).sum();
    let rate = |rate: Option<f64>| Cell::figure(rate.map_or("–".into(), amount));
    let rows = search.choosers.iter().map(|(name, chooser)| {
        [
            name.into(),
            Cell::count(chooser.windows),
            Cell::count(chooser.programs),
            Cell::figure(span(chooser.seconds)),
            Cell::figure(amount(chooser.reward)),
            Cell::share(ratio(chooser.reward, total)),
            rate(ratio(chooser.reward, chooser.seconds)),
            rate(chooser.recent_rate),
        ]
    });
    let head = [
        "Picker",
        "Windows",
        "Programs",
        "Time",
        "Reward",
        "Share",
        "Each second",
        "Recently",
    ];
    page.table(head, rows);
}

fn mechanisms(page: &mut Page, mut search: SearchFigures) {
    let mutators = search.mutators.iter();
    yields(
        page,
        "Mutator",
        mutators.map(|(name, it)| (&**name, it.uses, it.wins)),
    );
    let tries = (search.counters.iter())
        .filter_map(|(name, it)| Some((&**name, it["tried"].as_u64()?, it["won"].as_u64()?)));
    yields(page, "Mechanism", tries);
    page.heading("All counters");
    search.shorten();
    let rows = (search.counters.iter()).map(|(name, it)| [name.into(), describe(it).into()]);
    page.table(["Name", "Value"], rows);
}

/// Each row is a name, its uses and its wins.
fn yields<'a>(page: &mut Page, what: &str, rows: impl Iterator<Item = (&'a str, u64, u64)>) {
    page.heading(format!("{what}s"));
    let rows = rows.map(|(name, uses, wins)| {
        let share = Cell::share(ratio(wins as f64, uses as f64));
        [name.into(), Cell::count(uses), Cell::count(wins), share]
    });
    page.table([what, "Uses", "Wins", "Wins for each use"], rows);
}

fn mutants(page: &mut Page, half: &HalfFigures) {
    page.heading("How mutants ended");
    let total = half.endings.values().map(|it| *it as f64).sum();
    let rows = largest_first(&half.endings).map(|(name, mutants)| {
        let share = Cell::share(ratio(mutants as f64, total));
        [name.into(), Cell::count(mutants), share]
    });
    page.table(["Ending", "Mutants", "Share"], rows);
    let mutators = (half.mutators.iter()).map(|(name, uses, wins)| (&**name, *uses, *wins));
    yields(page, "Mutator", mutators);
}
