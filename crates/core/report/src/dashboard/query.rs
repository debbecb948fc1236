//! The part of an address after `?`.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn parse(text: &str) -> Self {
        let pairs = form_urlencoded::parse(text.as_bytes());
        Self(pairs.into_owned().collect())
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.0.into_iter().collect()
    }

    pub fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        self.text(name).parse().ok()
    }

    /// An empty value takes the name away.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut changed = self.clone();
        changed.0.insert(name.into(), value.to_string());
        changed.0.retain(|_, value| !value.is_empty());
        changed
    }

    /// With an empty `path`, a link to the same page.
    pub fn link(&self, path: &str) -> String {
        let mut text = form_urlencoded::Serializer::new(String::new());
        format!("{path}?{}", text.extend_pairs(&self.0).finish())
    }
}

/// A link to `path` with one parameter.
pub fn link(path: &str, name: &str, value: impl ToString) -> String {
    Query::default().with(name, value).link(path)
}

/// A link into the coverage report, which keeps its state in the fragment.
pub fn coverage_link(name: &str, value: &str) -> String {
    link("/coverage", name, value).replacen('?', "#", 1)
}
