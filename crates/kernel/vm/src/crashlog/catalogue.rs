//! The bugs that are known, each with a title of its own.
//!
//! The first bug keeps the title that its report gives. A later one whose report gives the same
//! title, from another place, has that place added.

use crate::crashlog::site::{Basis, Site};

/// The latest are kept. Each build adds one.
const MAX_SITES: usize = 16;

#[derive(Clone, Debug)]
struct Bug {
    title: String,
    sites: Vec<Site>,
}

impl Bug {
    /// The comparison with the strongest basis decides.
    fn compare(&self, site: &Site) -> (Basis, bool) {
        let by_title = match self.title == site.title {
            true => (Basis::Title, true),
            false => (Basis::Sort, false),
        };
        let compared = self.sites.iter().map(|it| it.compare(site));
        compared.max().unwrap_or(by_title)
    }

    fn learn(&mut self, site: &Site) {
        if self
            .sites
            .iter()
            .any(|it| it == site || it.compare(site) == (Basis::Build, true))
        {
            return;
        }
        self.sites.push(site.clone());
        // One with no place would go on matching every place.
        if self.sites.iter().any(Site::is_placed) {
            self.sites.retain(Site::is_placed);
        }
        self.sites
            .drain(..self.sites.len().saturating_sub(MAX_SITES));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    bugs: Vec<Bug>,
    expected: Option<String>,
}

impl Catalogue {
    /// A bug that has its title already.
    pub fn add(&mut self, title: &str, sites: &[Site]) {
        let index = self.position(title).unwrap_or_else(|| {
            self.bugs.push(Bug {
                title: title.into(),
                sites: Vec::new(),
            });
            self.bugs.len() - 1
        });
        sites.iter().for_each(|site| self.bugs[index].learn(site));
    }

    /// What runs was made to give this bug, so a report is of it unless something says otherwise.
    pub fn expect(&mut self, title: &str) {
        self.expected = Some(title.into());
    }

    pub fn expected(&self) -> Option<&str> {
        self.expected.as_deref()
    }

    /// Oldest first.
    pub fn sites(&self, title: &str) -> &[Site] {
        self.position(title).map_or(&[], |it| &self.bugs[it].sites)
    }

    /// The title of the known bug that struck there.
    pub fn find(&self, site: &Site) -> Option<&str> {
        let compared = self.bugs.iter().map(|bug| (bug, bug.compare(site)));
        let is_expected = |bug: &Bug| self.expected.as_ref() == Some(&bug.title);
        let candidates = compared.filter(|&(bug, (basis, is_same))| {
            is_same || basis == Basis::Nothing && is_expected(bug)
        });
        // Reversed, so that the oldest wins a tie.
        let best = candidates.rev().max_by_key(|&(bug, (basis, _))| {
            (basis, is_expected(bug), bug.title.starts_with(&site.title))
        });
        Some(&best?.0.title)
    }

    /// The title of the bug that struck there, which is known from now on.
    pub fn name(&mut self, site: &Site) -> String {
        self.adopt(&site.title, std::slice::from_ref(site))
    }

    /// The same for a bug that was named elsewhere. It keeps that title if it is new, and no other
    /// bug has it here.
    pub fn adopt(&mut self, title: &str, sites: &[Site]) -> String {
        let known = sites.iter().rev().find_map(|site| self.find(site));
        let title = match (known, sites.last()) {
            (Some(known), _) => known.into(),
            (None, Some(site)) if self.position(title).is_some() => self.free(site.full_title()),
            (None, _) => title.into(),
        };
        self.add(&title, sites);
        title
    }

    fn free(&self, title: String) -> String {
        let mut numbered = (2..).map(|number| format!("{title} #{number}"));
        match self.position(&title) {
            None => title,
            Some(_) => (numbered.find(|it| self.position(it).is_none())).unwrap_or_default(),
        }
    }

    fn position(&self, title: &str) -> Option<usize> {
        self.bugs.iter().position(|bug| bug.title == title)
    }
}
