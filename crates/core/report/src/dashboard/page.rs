//! What pages are made of. All of it is plain text, which one template escapes.

use askama::Template;

use super::cell::Cell;
use super::chart::Chart;
use super::header::Header;
use super::query::Query;
use super::table::{Filter, Table};

pub struct Page {
    pub title: String,
    pub query: Query,
    pub refresh: Refresh,
    pub blocks: Vec<Block>,
}

/// What the browser keeps up to date, beside the state of the run.
#[derive(Clone, Copy)]
pub enum Refresh {
    Never,
    Live,
    /// Some of it is still being worked out.
    Soon,
    /// Another page will take its place.
    Reload,
}

impl Refresh {
    fn word(self) -> &'static str {
        match self {
            Self::Never => "never",
            Self::Live => "live",
            Self::Soon => "soon",
            Self::Reload => "reload",
        }
    }
}

pub enum Block {
    Heading(String),
    Note(String),
    Warning(String),
    Cards(Vec<Card>),
    Charts(Vec<Chart>),
    Facts(Vec<(&'static str, Cell)>),
    Table(Table),
    Text(Text),
    Filter(Filter),
    Links(Vec<Cell>),
}

pub struct Card {
    pub name: &'static str,
    pub value: String,
    pub detail: String,
    pub alarm: bool,
}

#[derive(Default)]
pub struct Text {
    pub title: String,
    /// Each with its class, of which `wide` and `narrow` are for screens of that kind alone.
    pub bodies: Vec<(&'static str, Vec<Cell>)>,
    pub links: Vec<Cell>,
    pub is_open: bool,
    pub can_be_copied: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, query: &Query, refresh: Refresh) -> Self {
        Self {
            title: title.into(),
            query: query.clone(),
            refresh,
            blocks: Vec::new(),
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

    pub fn facts(&mut self, facts: impl IntoIterator<Item = (&'static str, impl Into<Cell>)>) {
        let facts = facts.into_iter().map(|(name, value)| (name, value.into()));
        self.add(Block::Facts(facts.collect()));
    }

    pub fn text(&mut self, title: impl Into<String>, body: String, is_open: bool) {
        self.add(Block::Text(Text {
            title: title.into(),
            bodies: vec![("", vec![body.into()])],
            is_open,
            ..Text::default()
        }));
    }

    /// Links that each give the parameter `name` one of these values, with the text of each.
    pub fn choices(&mut self, name: &str, choices: &[(&str, &str)]) {
        let query = self.query.with("page", "");
        let link = |&(value, text): &(&str, &str)| match query.text(name) == value {
            true => Cell::styled("current", text),
            false => Cell::from(text).to(query.with(name, value).link("")),
        };
        self.add(Block::Links(choices.iter().map(link).collect()));
    }

    pub fn render(&self, header: &Header) -> askama::Result<String> {
        Frame { page: self, header }.render()
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Frame<'a> {
    page: &'a Page,
    header: &'a Header,
}
