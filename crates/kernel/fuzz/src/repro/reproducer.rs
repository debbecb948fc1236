//! The finding that is being reproduced, and the reproducer's files in its folder.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use kbuild::Kernel;
use store::{Finding, Reproduced};
use vm::GuestOptions;
use vm::crashlog::{Kind, RACE, Site};

use super::carried::Carried;
use super::case::{Case, Needs};
use super::header::Header;
use super::origin::Origin;
use super::progress::{Form, ReproProgress, Stage};
use super::search::repeated;
use crate::standalone::{self, Options};
use crate::{Calls, Error, Result, Setting};

pub const PROGRAM_FILE: &str = "repro.prog";
pub const C_FILE: &str = "repro.c";
const EDITED_FILE: &str = "repro-edited.prog";

pub struct Reproducer<'a> {
    /// The folder of the campaign that has the finding.
    pub campaign: &'a Path,
    pub finding: &'a Finding,
    pub kernel: &'a Kernel,
    pub calls: &'a Calls,
    pub setting: &'a Setting,
    /// Fresh guests to count in.
    pub tries: u64,
    /// Forget what has been tried and counted. A reproducer that exists is still tried first.
    pub again: bool,
    /// Guests may boot beside the trials.
    pub has_spare_core: bool,
    pub stop: &'a AtomicBool,
}

pub(super) fn c_rounds(case: &Case, form: Form) -> u32 {
    match form {
        Form::Direct | Form::Watched => case.needs.rounds,
        Form::Repeated => repeated(case).needs.rounds,
    }
}

pub(super) fn stored_place(finding: &Finding) -> Option<Site> {
    Header::of(finding)?.place
}

/// Whether a run can show that its bug is gone: it has a reproducer, or needs none.
pub fn is_retriable(finding: &Finding) -> bool {
    finding.path.join(PROGRAM_FILE).exists() || super::history::needs_only_a_boot(finding)
}

/// Whether the finding's report is of another build than its reproducer, and so perhaps of another
/// bug. The first release kept neither the report nor the place that a reproducer gave.
pub fn is_report_stale(finding: &Finding) -> bool {
    let progress = ReproProgress::read(finding);
    progress.best.is_some()
        && stored_place(finding).is_none()
        && Origin::read(finding).is_some_and(|it| !it.is_build(&progress.kernel))
}

impl Reproducer<'_> {
    pub(super) fn plain_needs(&self) -> Needs {
        let guest = GuestOptions {
            accelerator: None,
            leaks: self.finding.kind == Kind::Leak.as_str(),
            console_log: None,
            ..self.setting.clone().absolute().guest
        };
        Needs {
            guest,
            ..Needs::default()
        }
    }

    /// The case in the folder, if there is one.
    pub(super) fn read_case(&self) -> Result<Option<Case>> {
        let path = self.finding.path.join(PROGRAM_FILE);
        let unusable = |why: String| {
            Error::bad_input(format!("{}: {why}", path.display()))
                .help("mend the file, or delete it to start from the finding's last programs")
        };
        let text = self.finding.attachment(PROGRAM_FILE);
        let Some(text) = text.map_err(|error| unusable(error.to_string()))? else {
            return Ok(None);
        };
        let mut needs = match Header::parse(&text).map_err(|error| unusable(error.to_string()))? {
            Some(header) => header.needs,
            None => self.plain_needs(),
        };
        // The user may have said where these files are now.
        let (own, given) = (&mut needs.guest, self.plain_needs().guest);
        if own.setup.is_some() && given.setup.is_some() {
            own.setup.clone_from(&given.setup);
        }
        for module in &mut own.modules {
            let is_same = |it: &&PathBuf| it.file_name() == module.file_name();
            if let Some(moved) = given.modules.iter().find(is_same) {
                module.clone_from(moved);
            }
        }
        let case = Case::parse(&self.calls.target, &text, needs);
        let case = case.map_err(|error| unusable(error.to_string()))?;
        match case.pseudo_call(&self.calls.target) {
            Some(name) => Err(unusable(format!("the agent has no pseudo-call {name}"))),
            None => Ok(Some(case)),
        }
    }

    /// Copies the reproducer's file aside unless it holds the case that was stored last. Returns a
    /// warning if that is news.
    pub(super) fn keep_edit(&self) -> Result<Option<String>> {
        let Ok(Some(text)) = self.finding.attachment(PROGRAM_FILE) else {
            return Ok(None);
        };
        let case = self.read_case().ok().flatten();
        let key = case.map(|case| case.key(&self.calls.target));
        let is_own = key.is_some() && key == ReproProgress::read(self.finding).best;
        if is_own || self.finding.attachment(EDITED_FILE).ok().flatten().as_ref() == Some(&text) {
            return Ok(None);
        }
        self.finding.attach(EDITED_FILE, &text)?;
        Ok(Some(format!(
            "{PROGRAM_FILE} has changed, and may be replaced; {EDITED_FILE} keeps this version"
        )))
    }

    pub(super) fn c_source(
        &self,
        case: &Case,
        form: Form,
        count: Option<Reproduced>,
    ) -> Result<String> {
        let needs = &case.needs;
        let mut notes = Vec::from_iter(count.map(|Reproduced { hits, tries }| {
            let release = &self.kernel.release;
            format!("It did so in {hits} of {tries} fresh guests, on Linux {release}.")
        }));
        notes.extend(standalone::guest_note(&needs.guest));
        let options = Options {
            title: Some(self.finding.title.clone()),
            notes,
            sandbox: standalone::sandbox_of(needs.guest.sandbox),
            rounds: c_rounds(case, form),
            direct: form == Form::Direct,
            one_worker: needs.one_worker,
            linger: needs.wait,
            shows_leaks: needs.guest.leaks,
            shows_races: self.finding.title.starts_with(RACE),
            ..Options::default()
        };
        standalone::source(self.calls, &case.programs, &options)
    }

    /// The files may have gone since they were loaded, which must not cost the reproducer.
    fn carried(&self, programs: &str) -> Carried {
        let (own, derived) = (&self.setting.descriptions, &self.calls.derived.texts);
        Carried::of(own, derived, programs).unwrap_or_default()
    }

    /// The progress comes last. If this is cut off, it no longer matches the case, which is then
    /// confirmed again.
    pub(super) fn write(
        &self,
        progress: &ReproProgress,
        best: &Case,
        place: Option<Site>,
    ) -> Result<()> {
        let (reproduced, c) = (progress.reproduced(), progress.reproduced_c());
        if progress.has_case() {
            let programs = best.to_text(&self.calls.target);
            let header = Header {
                title: Some(self.finding.title.clone()),
                place: place.or_else(|| stored_place(self.finding)),
                reproduced: Some(reproduced),
                kernel: Some(self.kernel.release.clone()),
                descriptions: self.setting.clone().absolute().descriptions,
                no_builtin_descriptions: self.setting.no_builtin_descriptions,
                derived: self.calls.derived.texts.needed_by(&programs),
                carried: self.carried(&programs),
                needs: best.needs.clone(),
            };
            let text = header.to_text() + &programs;
            self.finding.attach(PROGRAM_FILE, &text)?;
            (self.finding).attach(C_FILE, &self.c_source(best, progress.c_form, c)?)?;
        }
        // A reproducer that does not fire on this kernel keeps the figures of the one where it did.
        let has_earlier = || self.finding.path.join(PROGRAM_FILE).exists();
        if progress.has_case() || reproduced.tries > 0 && !has_earlier() {
            self.finding.note_reproduced_with_c(reproduced, c)?;
        }
        // It stays finished too, or the next run would shrink and count it all over again.
        let stored = ReproProgress::read(self.finding);
        let is_done_elsewhere = stored.stage == Stage::Done && stored.kernel != progress.kernel;
        if !progress.has_case() && is_done_elsewhere && has_earlier() {
            return Ok(());
        }
        progress.write(self.finding)
    }
}
