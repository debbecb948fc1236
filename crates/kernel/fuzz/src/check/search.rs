//! Fuzzes the base for bugs that the head has shown. A reproducer that is quiet there may only be
//! flaky, or take a new way to an old bug, and some findings have none.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::Context;
use campaign::Update;
use store::{Batch, Campaign, Finding, Mode, Reader};
use vm::crashlog::Site;

use super::Build;
use super::verdict::Search;
use crate::bugs::stored_sites;
use crate::repro::{PROGRAM_FILE, history};
use crate::{Calls, Error, Focus, FocusOptions, FuzzOptions, Result};

/// Of each occurrence.
const LAST_PROGRAMS: usize = 8;
const MOST_FROM_CORPUS: usize = 500;

pub(super) struct BaseSearch<'a> {
    pub base: &'a Build,
    pub calls: &'a Calls,
    /// Those of the run on the head.
    pub options: &'a FuzzOptions,
    pub reverse_diff: &'a str,
    pub time: Duration,
    pub stop: &'a AtomicBool,
}

impl BaseSearch<'_> {
    /// One result for each finding. `is_same` compares one of them with a site on the base.
    pub fn run(
        &self,
        findings: &[&Finding],
        is_same: &dyn Fn(&Finding, &Site) -> bool,
    ) -> Result<Vec<Search>> {
        // Its programs may be those of a private campaign.
        let folder = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .cannot("make a campaign for the base")?;
        let mut campaign = Campaign::create_or_open(folder.path(), Mode::Kernel)?;
        let mut batch = Batch::default();
        for text in self.seeds(findings)? {
            batch.programs.push(store::Program {
                id: campaign.next_id(),
                text,
                ..store::Program::default()
            });
        }
        campaign.save(&batch)?;
        drop(campaign);

        let (head, done) = (self.options, AtomicBool::new(false));
        let run = campaign::Options {
            dir: folder.path().into(),
            time: Some(self.time),
            is_check: false,
            sync: None,
            launched: Instant::now(),
            ..head.run
        };
        let options = FuzzOptions {
            setting: self.base.setting.clone(),
            choice: head.choice.clone(),
            search: head.search.clone(),
            focus: FocusOptions {
                resolved: self.focus(findings)?,
                ..FocusOptions::default()
            },
            ..FuzzOptions::plain(run)
        };
        let mut results = vec![Search::NotMet; findings.len()];
        let mut watch = |update: Update<'_>| {
            if let Update::Finding(met) = update {
                let sites = stored_sites(met);
                for (finding, result) in findings.iter().zip(&mut results) {
                    if sites.iter().any(|it| is_same(finding, it)) {
                        *result = Search::Met(met.title.clone());
                    }
                }
            }
            if self.stop.load(Ordering::Relaxed) || !results.contains(&Search::NotMet) {
                done.store(true, Ordering::Relaxed);
            }
        };
        let ended = crate::fuzz(&self.base.kernel, self.calls, &options, &done, &mut watch);
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted());
        }
        if !matches!(ended, Ok(campaign::Verdict::Passed)) {
            let unmet = results.iter_mut().filter(|it| **it == Search::NotMet);
            unmet.for_each(|it| *it = Search::Unfinished);
        }
        Ok(results)
    }

    /// The lines that the change replaces, and the functions that the bugs struck in.
    fn focus(&self, findings: &[&Finding]) -> Result<Option<Focus>> {
        let (kernel, modules) = (&self.base.kernel, self.base.modules()?);
        let mut focus = Focus::of_diff(kernel, &modules, "the change", self.reverse_diff)?;
        let titles = findings
            .iter()
            .filter_map(|it| it.title.rsplit_once(" in "));
        let names = Vec::from_iter(titles.filter_map(|it| it.1.split(' ').next()));
        focus.add_places(kernel, &modules, &names)?;
        Ok((!focus.is_empty()).then_some(focus))
    }

    /// The programs that gave the bugs, and then those that reach the change.
    fn seeds(&self, findings: &[&Finding]) -> Result<Vec<String>> {
        let (target, mut seeds) = (&self.calls.target, Vec::new());
        for finding in findings {
            let reproducer = finding.attachment(PROGRAM_FILE).ok().flatten();
            for text in reproducer.into_iter().chain(finding.histories()) {
                let last = history::parse(target, &text).into_iter().rev();
                seeds.extend(last.take(LAST_PROGRAMS).map(|it| it.to_text(target)));
            }
        }
        let Some(focus) = &self.options.focus.resolved else {
            return Ok(seeds);
        };
        let mut near = Vec::new();
        Reader::open(&self.options.run.dir)?.programs(|entry| {
            let claims = entry.standing.iter().flat_map(|it| &it.claims);
            let interest: f32 = claims.map(|it| focus.closeness(it.location())).sum();
            near.extend((interest > 0.0).then_some((interest, entry.program.text)));
            Ok::<_, Error>(())
        })?;
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        seeds.extend(near.into_iter().take(MOST_FROM_CORPUS).map(|it| it.1));
        Ok(seeds)
    }
}
