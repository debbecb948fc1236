//! Loads the descriptions for a command: the built-in ones, the derived ones and the user's.

use std::path::Path;

use base::Result;
use base::text::safe_line;
use derive::{Derived, Texts};
use kbuild::Kernel;
use kernel::repro::{Header, Origin};
use kernel::{Calls, Choice, DerivedTexts, Setting};
use store::{Finding, Reader, Record};
use syzlang::descriptions;

use crate::interrupt;
use crate::output::note;

/// With all that can be derived from the kernel, if there is one.
pub fn for_kernel(setting: &Setting, kernel: Option<&Kernel>) -> anyhow::Result<Calls> {
    let derived = kernel.map(|it| derived_from(it, setting)).transpose()?;
    Ok(load(setting, derived.unwrap_or_default())?)
}

/// Nothing is derived for a run that enables only written calls. The campaign's own texts then
/// serve to read its programs and findings.
pub fn for_run(
    setting: &Setting,
    choice: &Choice,
    dir: &Path,
    kernel: Option<&Kernel>,
) -> anyhow::Result<Calls> {
    let mut words = choice.enable.iter().chain(&choice.disable);
    if choice.enable.is_empty() || words.any(|it| derive::may_name_derived(it.trim())) {
        return for_kernel(setting, kernel);
    }
    let stored = Reader::open(dir).and_then(|it| DerivedTexts::read(&it));
    let stored = stored.ok().filter(|_| derives(setting));
    Ok(with(setting, stored.unwrap_or_default().0)?)
}

/// With derived texts that were stored.
pub fn with(setting: &Setting, texts: Texts) -> Result<Calls> {
    let interfaces = Vec::new();
    load(setting, Derived { interfaces, texts })
}

/// The kernel is looked at only if `programs` have a derived call that nothing else describes.
pub fn for_programs(
    setting: &Setting,
    mut texts: Texts,
    programs: &str,
    kernel: impl FnOnce() -> Result<Kernel>,
) -> anyhow::Result<Calls> {
    let calls = with(setting, texts.clone())?;
    let mut named = derive::derived_calls(programs).into_iter();
    if derives(setting) && named.any(|name| calls.target.call_named(name).is_none()) {
        match kernel() {
            Ok(kernel) => {
                texts.fill_from(&derived_from(&kernel, setting)?.texts.needed_by(programs));
                return Ok(with(setting, texts)?);
            }
            Err(why) => warn(&format!("no descriptions can be derived: {why}")),
        }
    }
    Ok(calls)
}

/// With the derived texts that the finding's programs were written for, as far as they are known.
pub fn for_finding(
    setting: &Setting,
    reader: &Reader,
    finding: &Finding,
    origin: &Origin,
    kernel: &Kernel,
) -> anyhow::Result<Calls> {
    let mut texts = Header::of(finding).unwrap_or_default().derived;
    let DerivedTexts(stored) = DerivedTexts::read(reader)?;
    let has_moved_on = reader
        .build()?
        .is_some_and(|it| it.identity != origin.identity);
    if has_moved_on && !stored.is_empty() && origin.is_build(&setting.identity(kernel)?) {
        texts.fill_from(&derived_from(kernel, setting)?.texts);
    }
    texts.fill_from(&stored);
    Ok(with(setting, texts)?)
}

/// As [`for_finding`], for one that has its reproducer. It looks at no kernel.
pub fn for_reproducer(setting: &Setting, reader: &Reader, finding: &Finding) -> Result<Calls> {
    let mut texts = Header::of(finding).unwrap_or_default().derived;
    texts.fill_from(&DerivedTexts::read(reader)?.0);
    with(setting, texts)
}

pub fn derived_from(kernel: &Kernel, setting: &Setting) -> anyhow::Result<Derived> {
    if !derives(setting) {
        return Ok(Derived::default());
    }
    let tell = |line: &str| note(&safe_line(line));
    Ok(kernel::derive(
        kernel,
        &setting.guest,
        &*interrupt::catch()?,
        &tell,
    )?)
}

/// Derived descriptions build on the built-in ones.
fn derives(setting: &Setting) -> bool {
    !setting.no_derive && !setting.no_builtin_descriptions
}

fn load(setting: &Setting, derived: Derived) -> Result<Calls> {
    match setting.no_builtin_descriptions {
        true => descriptions::load_alone(&setting.descriptions).map(Calls::new),
        false => Calls::load(&setting.descriptions, derived, &warn),
    }
}

fn warn(text: &str) {
    note(&safe_line(&format!("warning: {text}")));
}
