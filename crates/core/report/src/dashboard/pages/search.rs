//! What each part of the search has earned.

use std::collections::BTreeSet;

use store::search::{SearchFigures, describe};

use super::Visit;
use super::calls::largest_first;
use crate::dashboard::cell::Cell;
use crate::dashboard::figures::{amount, ratio};
use crate::dashboard::page::{Page, Refresh};
use crate::dashboard::table::columns;
use crate::dashboard::{Failure, HalfFigures, Held};

pub fn page(visit: &Visit<'_>) -> Result<Page, Failure> {
    let mut page = visit.page("Search", Refresh::Live);
    if visit.is_env() {
        mutants(&mut page, &visit.half_figures());
    } else if let Some(figures) = visit.reader.search()? {
        if let Some(focus) = visit.site.target.focus(&figures) {
            page.text("Focus", focus, true);
        }
        pickers(&mut page, &figures.search);
        mechanisms(&mut page, visit, figures.search);
    } else {
        page.note("No run has saved the figures of its search yet.");
    }
    Ok(page)
}

fn pickers(page: &mut Page, search: &SearchFigures) {
    let setting = |name| search.counters.get(name).map(describe).unwrap_or_default();
    page.facts([
        ("Strategy", setting("strategy")),
        ("Mechanisms", setting("mechanisms")),
    ]);
    page.heading("Pickers");
    page.note("A reward counts calls with new edges, and new constants. The bandit goes by the recent rate.");
    let total = search.choosers.values().map(|it| it.reward).sum();
    let rate = |rate: Option<f64>| Cell::figure(rate.map_or("–".into(), amount), rate);
    let rows = search.choosers.iter().map(|(name, chooser)| {
        [
            name.into(),
            Cell::count(chooser.windows),
            Cell::count(chooser.programs),
            Cell::duration(chooser.seconds),
            rate(Some(chooser.reward)),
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
    page.table(columns("pickers", head, "Reward"), rows);
}

fn mechanisms(page: &mut Page, visit: &Visit<'_>, mut search: SearchFigures) {
    page.heading("Mechanisms");
    let time = visit.status.run.time_table();
    let names = |key: &str| {
        search
            .counters
            .get(key)
            .and_then(|it| it.as_array())
            .into_iter()
            .flatten()
    };
    let all = BTreeSet::from_iter(
        names("mechanisms")
            .chain(names("mechanisms_off"))
            .filter_map(|it| it.as_str()),
    );
    let with_runs = time
        .iter()
        .filter(|it| it.executions > Some(0))
        .map(|it| it.purpose);
    let rows = all
        .union(&with_runs.collect())
        .copied()
        .collect::<Vec<_>>()
        .into_iter()
        .map(|name| {
            let (own, counters) = (
                time.iter().find(|it| it.purpose == name),
                search.counters.get(name),
            );
            let figure = |it: Option<u64>| it.map_or(Cell::figure("", None), Cell::count);
            let [tried, won] = ["tried", "won"].map(|key| counters.and_then(|it| it[key].as_u64()));
            [
                name.into(),
                if names("mechanisms_off").any(|it| it == name) {
                    "off"
                } else {
                    "on"
                }
                .into(),
                figure(own.and_then(|it| it.executions)),
                own.map_or(Cell::figure("", None), |it| Cell::duration(it.seconds)),
                figure(tried),
                figure(won),
            ]
        });
    let titles = ["Mechanism", "State", "Executions", "Time", "Tries", "Wins"];
    page.table(columns("mechanisms", titles, "Time"), Vec::from_iter(rows));

    page.heading("Calls that are held back");
    let row = |it: Held| {
        [
            it.call.into(),
            Cell::count(it.one_in),
            it.cause.into(),
            Cell::count(it.crashes),
        ]
    };
    let titles = ["Call", "Runs once in", "For", "Crashes"];
    page.table(
        columns("held", titles, "Crashes"),
        visit.half_figures().held_back.into_iter().map(row),
    );

    mutators(
        page,
        search
            .mutators
            .iter()
            .map(|(name, it)| (&**name, it.uses, it.wins)),
    );
    page.heading("All counters");
    search.shorten();
    let rows = (search.counters.iter()).map(|(name, it)| [name.into(), describe(it).into()]);
    page.table(columns("counters", ["Name", "Value"], "Name"), rows);
}

/// Each row is a name, its uses and its wins.
fn mutators<'a>(page: &mut Page, rows: impl Iterator<Item = (&'a str, u64, u64)>) {
    page.heading("Mutators");
    let rows = rows.map(|(name, uses, wins)| {
        let share = Cell::share(ratio(wins as f64, uses as f64));
        [name.into(), Cell::count(uses), Cell::count(wins), share]
    });
    page.table(
        columns(
            "mutators",
            ["Mutator", "Uses", "Wins", "Wins for each use"],
            "Wins",
        ),
        rows,
    );
}

fn mutants(page: &mut Page, half: &HalfFigures) {
    page.heading("How mutants ended");
    let total = half.endings.values().map(|it| *it as f64).sum();
    let rows = largest_first(&half.endings).map(|(name, mutants)| {
        let share = Cell::share(ratio(mutants as f64, total));
        [name.into(), Cell::count(mutants), share]
    });
    page.table(
        columns("endings", ["Ending", "Mutants", "Share"], "Mutants"),
        rows,
    );
    mutators(
        page,
        half.mutators
            .iter()
            .map(|(name, uses, wins)| (&**name, *uses, *wins)),
    );
}
