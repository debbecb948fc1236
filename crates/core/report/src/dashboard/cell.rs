//! A piece of text, which may be a link, and may have a number to be sorted by.

use std::cmp::Ordering;

use super::figures::{count, percent, span};

#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub style: &'static str,
    pub link: Option<String>,
    pub bar: Option<f64>,
    /// The name under which its link is saved.
    pub download: Option<String>,
    value: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Number(f64),
    Text(&'a str),
}

impl Key<'_> {
    pub fn count(number: u64) -> Self {
        Self::Number(number as f64)
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => one.total_cmp(&other),
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Number(_), Self::Text(_)) => Ordering::Greater,
            (Self::Text(_), Self::Number(_)) => Ordering::Less,
        }
    }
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
    pub fn styled(style: &'static str, text: impl Into<String>) -> Self {
        Self {
            style,
            ..Self::from(text)
        }
    }

    /// One without a value is sorted below all others.
    pub fn figure(text: impl Into<String>, value: Option<f64>) -> Self {
        Self::styled("number", text).sorted_as(value.unwrap_or(f64::NEG_INFINITY))
    }

    pub fn count(number: u64) -> Self {
        Self::figure(count(number), Some(number as f64))
    }

    /// A number that names something, and so has no separators.
    pub fn id(number: u64) -> Self {
        Self::figure(number.to_string(), Some(number as f64))
    }

    pub fn percent(share: Option<f64>) -> Self {
        Self::figure(percent(share), share)
    }

    pub fn share(bar: Option<f64>) -> Self {
        Self {
            bar,
            ..Self::percent(bar)
        }
    }

    pub fn duration(seconds: f64) -> Self {
        Self::figure(span(seconds), Some(seconds))
    }

    pub fn code(text: impl Into<String>) -> Self {
        Self::styled("code", text)
    }

    pub fn sorted_as(self, value: f64) -> Self {
        let value = Some(value);
        Self { value, ..self }
    }

    /// `link` must start with text of our own, so that it cannot name a scheme or a host.
    pub fn to(self, link: impl Into<String>) -> Self {
        let link = Some(link.into());
        Self { link, ..self }
    }

    pub fn saved_as(self, name: &str) -> Self {
        let download = Some(name.into());
        Self { download, ..self }
    }

    pub fn key(&self) -> Key<'_> {
        self.value.map_or(Key::Text(&self.text), Key::Number)
    }
}
