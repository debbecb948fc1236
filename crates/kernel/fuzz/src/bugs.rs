//! The bugs that a campaign knows, shared by whatever meets reports and has to name them.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use store::Finding;
use vm::crashlog::{Catalogue, Site};

use crate::Result;

/// In a finding's folder: where its bug struck on each build, oldest first.
pub const PLACES_FILE: &str = "places-1.json";

#[derive(Default)]
pub struct Bugs(Mutex<Known>);

#[derive(Default)]
struct Known {
    catalogue: Catalogue,
    /// The titles of those that have struck at a site which is not stored yet.
    unsaved: HashSet<String>,
}

impl Bugs {
    pub fn new(findings: &[Finding]) -> Self {
        let bugs = Self::default();
        for finding in findings {
            bugs.add(&finding.title, &stored_sites(finding));
        }
        bugs
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, title: &str, sites: &[Site]) {
        self.known().catalogue.add(title, sites);
    }

    /// See [`Catalogue::expect`].
    pub fn expect(&self, title: &str) {
        self.known().catalogue.expect(title);
    }

    pub fn expected(&self) -> Option<String> {
        self.known().catalogue.expected().map(str::to_owned)
    }

    /// The title of the bug that struck there.
    pub fn name(&self, site: &Site) -> String {
        let Known { catalogue, unsaved } = &mut *self.known();
        let before = catalogue.find(site).map(|it| catalogue.sites(it).to_vec());
        let title = catalogue.name(site);
        if before.as_deref() != Some(catalogue.sites(&title)) {
            unsaved.insert(title.clone());
        }
        title
    }

    /// As [`Self::name`]. Which of two bugs gets the plain title depends on which comes first, so a
    /// pattern for the full title picks its bug either way.
    pub fn name_or_ignore(&self, site: &Site, ignores: impl Fn(&str) -> bool) -> String {
        let full = site.full_title();
        match ignores(&full) && !ignores(&site.title) {
            true => full,
            false => self.name(site),
        }
    }

    /// See [`Catalogue::adopt`].
    pub fn adopt(&self, title: &str, sites: &[Site]) -> String {
        self.known().catalogue.adopt(title, sites)
    }

    /// Whether the bug has struck at a site that [`Self::save`] has yet to store.
    pub fn has_new_site(&self, title: &str) -> bool {
        self.known().unsaved.contains(title)
    }

    pub fn save(&self, finding: &Finding) -> Result<()> {
        let mut known = self.known();
        if known.unsaved.remove(&finding.title) {
            let sites = serde_json::json!(known.catalogue.sites(&finding.title));
            finding.attach(PLACES_FILE, &format!("{sites}\n"))?;
        }
        Ok(())
    }
}

pub fn stored_sites(finding: &Finding) -> Vec<Site> {
    let places = finding.attachment(PLACES_FILE).ok().flatten();
    let report = || finding.report().ok().flatten().unwrap_or_default();
    sites(&finding.title, places.as_deref(), report)
}

/// From the text of a [`PLACES_FILE`]. The first release wrote none, and its report shows one site.
pub fn sites(title: &str, places: Option<&str>, report: impl FnOnce() -> String) -> Vec<Site> {
    let stored = places.and_then(|text| serde_json::from_str(text).ok());
    stored.unwrap_or_else(|| vec![Site::of(title, &report(), str::to_owned).0])
}
