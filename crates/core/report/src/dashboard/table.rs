//! Tables that are sorted, filtered and cut into pages as the address says.

use super::cell::{Cell, Key};
use super::figures::count;
use super::page::{Block, Page};
use super::query::Query;
use super::wanted::Wanted;

/// Rows on one page.
pub const ROWS: usize = 100;
/// A table with more rows than this gets a filter.
const SHORT: usize = 12;
/// Pages on either side of the current one that get a link.
const NEAR_PAGES: usize = 2;

pub struct Table {
    pub name: &'static str,
    /// Each with its value of `aria-sort`.
    pub head: Vec<(Cell, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
    /// The count of rows, and the links to the pages.
    pub pager: Vec<Cell>,
}

/// A field, with the parameters that its form must keep.
pub struct Filter {
    pub name: String,
    pub value: String,
    pub hint: &'static str,
    pub kept: Vec<(String, String)>,
}

pub struct Columns<const N: usize> {
    /// Its parameters in the address start with this. A page's main table has none.
    pub name: &'static str,
    pub titles: [&'static str; N],
    /// The title that it is sorted by at first. With none, the rows keep their order.
    pub first_sort: &'static str,
}

pub const fn columns<const N: usize>(
    name: &'static str,
    titles: [&'static str; N],
    first_sort: &'static str,
) -> Columns<N> {
    Columns {
        name,
        titles,
        first_sort,
    }
}

impl<const N: usize> Columns<N> {
    fn parameter(&self, what: &str) -> String {
        match self.name {
            "" => what.into(),
            name => format!("{name}-{what}"),
        }
    }

    /// A link that brings the table into view.
    fn link(&self, query: &Query) -> String {
        format!("{}#table-{}", query.link(""), self.name)
    }
}

impl Page {
    /// Adds the table's filter, and returns what it looks for.
    pub fn filter<const N: usize>(&mut self, columns: &Columns<N>, hint: &'static str) -> Wanted {
        let name = columns.parameter("q");
        let value = self.query.text(&name).to_owned();
        let kept = self
            .query
            .with(&name, "")
            .with(&columns.parameter("page"), "");
        let wanted = Wanted::new(&value);
        self.add(Block::Filter(Filter {
            name,
            value,
            hint,
            kept: kept.into_pairs(),
        }));
        wanted
    }

    /// Its filter looks at the texts of all cells but figures.
    pub fn table<const N: usize>(
        &mut self,
        mut columns: Columns<N>,
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) {
        let mut rows = Vec::from_iter(rows);
        let all = rows.len();
        if all > SHORT || !self.query.text(&columns.parameter("q")).is_empty() {
            let wanted = self.filter(&columns, "Text to look for");
            let has = |row: &[Cell; N], test: fn(&Wanted, &str) -> bool| {
                (row.iter()).any(|cell| cell.style != "number" && test(&wanted, &cell.text))
            };
            if !wanted.is_anything() {
                rows.retain(|row| has(row, Wanted::is_in));
                rows.sort_by_cached_key(|row| !has(row, Wanted::is));
                columns.first_sort = "";
            }
        }
        self.long_table(columns, rows, all, |row, at| row[at].key(), |row| row);
    }

    /// `items` are those of `all` that match the filters. Only one page of them is made into rows.
    pub fn long_table<T, const N: usize>(
        &mut self,
        columns: Columns<N>,
        items: Vec<T>,
        all: usize,
        key: impl Fn(&T, usize) -> Key<'_>,
        row: impl FnMut(T) -> [Cell; N],
    ) {
        let Some(first) = items.first() else {
            return self.note(match all {
                0 => "None.".into(),
                _ => format!("None of {} matches.", count(all as u64)),
            });
        };
        let [sort, order, paging] = ["sort", "order", "page"].map(|it| columns.parameter(it));
        let position = |title: &str| columns.titles.iter().position(|&it| it == title);
        let sorted = position(self.query.text(&sort)).or(position(columns.first_sort));
        // Unless it is asked otherwise, the largest figure and the first name come first.
        let is_figure: [bool; N] =
            std::array::from_fn(|at| matches!(key(first, at), Key::Number(_)));
        let is_falling = match self.query.text(&order) {
            "" => sorted.is_some_and(|at| is_figure[at]),
            order => order == "down",
        };

        let (matches, last) = (items.len(), items.len().div_ceil(ROWS));
        let page = self.query.number(&paging).unwrap_or(1).clamp(1, last);
        let shown = (page - 1) * ROWS..matches.min(page * ROWS);
        let mut chosen = Vec::from_iter(shown.clone());
        if let Some(at) = sorted {
            let mut keys = Vec::from_iter(items.iter().map(|item| key(item, at)).zip(0..));
            let compare = |one: &(Key<'_>, usize), other: &(Key<'_>, usize)| {
                let rising = one.0.compare(other.0);
                (if is_falling { rising.reverse() } else { rising }).then(one.1.cmp(&other.1))
            };
            keys.select_nth_unstable_by(shown.end - 1, compare);
            keys[..shown.end].select_nth_unstable_by(shown.start, compare);
            keys[shown.clone()].sort_unstable_by(compare);
            chosen = keys[shown.clone()].iter().map(|it| it.1).collect();
        }
        let mut items = Vec::from_iter(items.into_iter().map(Some));
        let rows = chosen.into_iter().filter_map(|at| items[at].take());
        let rows = Vec::from_iter(rows.map(row).map(Vec::from));

        let heading = |(at, title): (usize, &'static str)| {
            let falls_next = if sorted == Some(at) {
                !is_falling
            } else {
                is_figure[at]
            };
            let query = self.query.with(&sort, title).with(&paging, "");
            let query = query.with(&order, if falls_next { "down" } else { "up" });
            let order = match (sorted == Some(at), is_falling) {
                (false, _) => "none",
                (true, false) => "ascending",
                (true, true) => "descending",
            };
            (
                Cell::styled(rows[0][at].style, title).to(columns.link(&query)),
                order,
            )
        };
        let head = columns
            .titles
            .into_iter()
            .enumerate()
            .map(heading)
            .collect();
        let mut pager = Vec::new();
        if all > SHORT || matches < all {
            let [from, to, matching, all] =
                [shown.start + 1, shown.end, matches, all].map(|it| count(it as u64));
            pager.push(Cell::from(match matching == all {
                true => format!("{from} to {to} of {all}"),
                false => format!("{from} to {to} of {matching} that match, among {all}"),
            }));
        }
        if last > 1 {
            pager.extend(page_links(page, last, |it| {
                columns.link(&self.query.with(&paging, it))
            }));
        }
        self.add(Block::Table(Table {
            name: columns.name,
            head,
            rows,
            pager,
        }));
    }
}

pub fn page_links(page: usize, last: usize, link: impl Fn(usize) -> String) -> Vec<Cell> {
    let mut links = Vec::from_iter((page > 1).then(|| Cell::from("Previous").to(link(page - 1))));
    let near = page.saturating_sub(NEAR_PAGES).max(1)..=last.min(page + NEAR_PAGES);
    let mut before = 0;
    for number in [1].into_iter().chain(near).chain([last]) {
        if number > before {
            links.extend((number > before + 1).then(|| "…".into()));
            links.push(match number == page {
                true => Cell::styled("current", number.to_string()),
                false => Cell::from(number.to_string()).to(link(number)),
            });
            before = number;
        }
    }
    links.extend((page < last).then(|| Cell::from("Next").to(link(page + 1))));
    links
}
