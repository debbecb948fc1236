//! The top of every page: the tabs, and the state of the run.

use askama::Template;

use super::site::Visit;

const TABS: [(&str, &str); 6] = [
    ("Overview", "/"),
    ("Findings", "/findings"),
    ("Coverage", "/coverage"),
    ("Corpus", "/corpus"),
    ("Calls", "/calls"),
    ("Search", "/search"),
];

struct Tab {
    name: &'static str,
    link: &'static str,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "header.html")]
pub struct Header {
    pub campaign: String,
    dir: String,
    state: &'static str,
    tabs: Vec<Tab>,
}

impl Header {
    pub fn of(visit: &Visit<'_>) -> Self {
        let recording = visit.is_env().then_some(("Recording", "/recording"));
        let tab = |(name, link): (_, &'static str)| Tab {
            name,
            link,
            is_current: link.split('/').nth(1) == visit.path.split('/').nth(1),
        };
        let dir = &visit.site.dir;
        Self {
            campaign: dir.file_name().unwrap_or_default().to_string_lossy().into(),
            dir: dir.display().to_string(),
            state: match (visit.site.is_finished(), visit.status.live) {
                (true, _) => "finished",
                (false, true) => "running",
                (false, false) => "stopped",
            },
            tabs: TABS.into_iter().chain(recording).map(tab).collect(),
        }
    }
}
