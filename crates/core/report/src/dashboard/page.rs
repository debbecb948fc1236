//! What pages are made of. All of it is plain text, which one template escapes.

use askama::Template;
use store::{Mode, Status};

use super::chart::Chart;
use super::figures::{count, percent};
use super::query::Query;

/// Rows on one page of a long table.
pub const ROWS: usize = 100;

pub struct Page {
    pub title: String,
    /// Whether the browser keeps it up to date.
    pub live: bool,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Heading(String),
    Note(String),
    Warning(String),
    Cards(Vec<Card>),
    Charts(Vec<Chart>),
    Facts(Vec<(&'static str, String)>),
    Table(Table),
    Text(Text),
    /// A field for the parameter `q`: its hint and its value.
    Filter(&'static str, String),
    Links(Vec<Cell>),
}

pub struct Card {
    pub name: &'static str,
    pub value: String,
    pub detail: String,
    pub alarm: bool,
}

pub struct Table {
    head: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

pub struct Text {
    pub title: String,
    pub body: String,
    pub link: Option<Cell>,
    pub open: bool,
}

#[derive(Default)]
pub struct Cell {
    text: String,
    style: &'static str,
    link: Option<String>,
    bar: Option<f64>,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

impl Cell {
    pub fn figure(text: impl Into<String>) -> Self {
        let style = "number";
        Self {
            style,
            ..Self::from(text)
        }
    }

    pub fn count(number: u64) -> Self {
        Self::figure(count(number))
    }

    pub fn share(bar: Option<f64>) -> Self {
        Self {
            bar,
            ..Self::figure(percent(bar))
        }
    }

    pub fn code(text: impl Into<String>) -> Self {
        let style = "code";
        Self {
            style,
            ..Self::from(text)
        }
    }

    /// `link` must start with text of our own, so that it cannot name a scheme or a host.
    pub fn to(self, link: impl Into<String>) -> Self {
        let link = Some(link.into());
        Self { link, ..self }
    }
}

impl Page {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            live: false,
            blocks: Vec::new(),
        }
    }

    pub fn live(title: &str) -> Self {
        let live = true;
        Self {
            live,
            ..Self::new(title)
        }
    }

    pub fn add(&mut self, block: Block) {
        self.blocks.push(block);
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.add(Block::Heading(text.into()));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.add(Block::Note(text.into()));
    }

    pub fn text(&mut self, title: impl Into<String>, body: String, open: bool) {
        let (title, link) = (title.into(), None);
        self.add(Block::Text(Text {
            title,
            body,
            link,
            open,
        }));
    }

    pub fn table<const N: usize>(
        &mut self,
        head: [impl Into<Cell>; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) {
        let rows: Vec<_> = rows.into_iter().map(Vec::from).collect();
        let Some(first) = rows.first() else {
            return self.note("None.");
        };
        let aligned = |(title, below): (Cell, &Cell)| Cell {
            style: below.style,
            ..title
        };
        let head = head.map(Into::into).into_iter().zip(first);
        let head = head.map(aligned).collect();
        self.add(Block::Table(Table { head, rows }));
    }

    /// Shows the part of `items` that the query's parameter `name` asks for, with links to more.
    pub fn paged_table<T, const N: usize>(
        &mut self,
        (query, name): (&Query, &str),
        head: [impl Into<Cell>; N],
        items: impl Iterator<Item = T> + Clone,
        row: impl FnMut(T) -> [Cell; N],
    ) {
        let all = items.clone().count();
        let last = all.div_ceil(ROWS).max(1);
        let page = query.number(name).unwrap_or(1).clamp(1, last);
        let skipped = (page - 1) * ROWS;
        self.table(head, items.skip(skipped).take(ROWS).map(row));
        if last > 1 {
            let [from, to, all] =
                [skipped + 1, all.min(skipped + ROWS), all].map(|n| count(n as u64));
            let mut links = vec![Cell::from(format!("{from} to {to} of {all}"))];
            let others = [
                ("First", 1),
                ("Previous", page - 1),
                ("Next", page + 1),
                ("Last", last),
            ];
            for (text, other) in others {
                if other != page && (1..=last).contains(&other) {
                    links.push(Cell::from(text).to(query.with(name, other).link("")));
                }
            }
            self.add(Block::Links(links));
        }
    }

    pub fn render(&self, campaign: &str, status: &Status, path: &str) -> askama::Result<String> {
        let recording = (status.mode == Some(Mode::Env)).then_some(("Recording", "/recording"));
        let tabs = [
            ("Overview", "/"),
            ("Findings", "/findings"),
            ("Coverage", "/coverage"),
            ("Corpus", "/corpus"),
            ("Calls", "/calls"),
            ("Search", "/search"),
        ];
        let tab = |(name, link): (_, &'static str)| Tab {
            name,
            link,
            current: link.split('/').nth(1) == path.split('/').nth(1),
        };
        let frame = Frame {
            page: self,
            campaign,
            state: if status.live { "running" } else { "stopped" },
            tabs: tabs.into_iter().chain(recording).map(tab).collect(),
        };
        frame.render()
    }
}

struct Tab {
    name: &'static str,
    link: &'static str,
    current: bool,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Frame<'a> {
    page: &'a Page,
    campaign: &'a str,
    state: &'a str,
    tabs: Vec<Tab>,
}
