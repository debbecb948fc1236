//! The options that a campaign keeps from one run to the next, as the flags that would give them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base::text::safe_line;
use base::{Error, Result};
use envfuzz::Conditions;
use kernel::Setting;
use store::{Campaign, Mode, Reader, Record};
use vm::{Accelerator, GuestOptions};

use crate::output::note;

#[derive(clap::Args)]
pub struct ForgetArg {
    /// Put these options of the campaign's last run back to their defaults, or `all` of them
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',')]
    forget: Vec<String>,
}

/// Each option's name, and the words that set it. One at its default has none.
#[derive(Default)]
struct Options(Vec<(&'static str, Vec<OsString>)>);

impl Options {
    fn values(&mut self, name: &'static str, values: impl IntoIterator<Item: Into<OsString>>) {
        let word = |value| OsString::from_iter([format!("--{name}=").into(), value]);
        let words = values.into_iter().map(Into::into).map(word);
        self.0.push((name, words.collect()));
    }

    fn value<T: PartialEq>(
        &mut self,
        name: &'static str,
        [value, default]: [T; 2],
        text: impl Fn(T) -> String,
    ) {
        self.values(name, (value != default).then(|| text(value)));
    }

    fn switch(&mut self, name: &'static str, is_on: bool) {
        let word = is_on.then(|| format!("--{name}").into());
        self.0.push((name, Vec::from_iter(word)));
    }
}

/// The flags of the last run in `dir`, but for those that are given anew or are to be forgotten.
pub fn flags(
    dir: &Path,
    mode: Mode,
    forget: &[&String],
    is_given: impl Fn(&str) -> bool,
) -> anyhow::Result<Vec<OsString>> {
    let reader = open(dir, mode);
    let Options(options) = match mode {
        Mode::Kernel => of_kernel(reader.as_ref())?,
        Mode::Env => of_recording(reader.as_ref())?,
    };
    let names = Vec::from_iter(options.iter().map(|(name, _)| *name));
    let forget = Vec::from_iter(
        forget
            .iter()
            .map(|name| name.trim().trim_start_matches('-')),
    );
    check_names(&forget, &names)?;
    let is_kept = |name: &str| {
        // `--blind` is for the kernel that needed it, and must not cost the next one its coverage.
        let replaced = |name| is_given(name) || forget.contains(&name);
        !(replaced(name) || forget.contains(&"all") || (name == "blind" && replaced("kernel")))
    };
    let kept = options.into_iter().filter(|(name, _)| is_kept(name));
    let words = Vec::from_iter(kept.flat_map(|(_, words)| words));
    if !words.is_empty() {
        let shown = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
        let shown = safe_line(&shown.join(" "));
        note(&format!(
            "resuming with {shown} (--forget OPTION clears one)"
        ));
    }
    Ok(words)
}

fn check_names(forget: &[&str], names: &[&str]) -> Result<()> {
    match (forget.iter()).find(|name| **name != "all" && !names.contains(name)) {
        None => Ok(()),
        Some(name) => Err(Error::bad_input(format!(
            "--forget: a campaign keeps no option {name:?}"
        ))
        .help(format!("name all, or some of {}", names.join(", ")))),
    }
}

/// `None` if there is no campaign to read. Where that is an error, the run itself reports it.
fn open(dir: &Path, mode: Mode) -> Option<Reader> {
    Reader::open(dir).ok().or_else(|| {
        // The run would salvage a damaged campaign, and then go on without its options.
        for damage in Campaign::open_existing(dir, mode).ok()?.take_damage() {
            note(&safe_line(&format!("warning: {damage}")));
        }
        Reader::open(dir).ok()
    })
}

fn stored<R: Record>(reader: Option<&Reader>) -> base::Result<R> {
    reader.map_or_else(|| Ok(R::default()), R::read)
}

fn of_kernel(reader: Option<&Reader>) -> base::Result<Options> {
    let (setting, choice): (Setting, kernel::Choice) = (stored(reader)?, stored(reader)?);
    let (guest, default) = (setting.guest, GuestOptions::default());
    let build = reader.map(Reader::build).transpose()?.flatten();
    let image = build
        .filter(|it| !it.release.is_empty())
        .map(|it| PathBuf::from(it.path));
    let mut options = Options::default();
    // The test kernel is looked up again, since the cache may be another machine's.
    options.values(
        "kernel",
        image.filter(|image| !kbuild::is_default_image(image)),
    );
    options.values("descriptions", setting.descriptions);
    options.switch("no-builtin-descriptions", setting.no_builtin_descriptions);
    options.switch("no-derive", setting.no_derive);
    options.values("enable", choice.enable);
    options.values("disable", choice.disable);
    options.switch("canary", choice.canary);
    options.value("arch", [choice.arch, kernel::Arch::default()], |it| {
        it.to_string()
    });
    options.value("cpus", [guest.cpus, default.cpus], |it| it.to_string());
    options.value(
        "memory",
        [guest.memory_megabytes, default.memory_megabytes],
        |it| format!("{it}M"),
    );
    options.values("append", guest.append);
    options.values("device", guest.devices);
    options.values("module", guest.modules);
    options.values("setup", guest.setup);
    options.switch("blind", guest.blind);
    options.value("sandbox", [guest.sandbox, default.sandbox], |it| {
        format!("{it:?}").to_lowercase()
    });
    options.values(
        "accel",
        guest.accelerator.map(|it| match it {
            Accelerator::Kvm => "kvm",
            Accelerator::Emulation => "tcg",
        }),
    );
    options.value(
        "hang-timeout",
        [guest.hang_seconds, default.hang_seconds],
        |it| format!("{it}s"),
    );
    Ok(options)
}

fn of_recording(reader: Option<&Reader>) -> base::Result<Options> {
    let (conditions, choice): (Conditions, envfuzz::Choice) = (stored(reader)?, stored(reader)?);
    let default = Conditions::default();
    let mut options = Options::default();
    options.values("only", choice.only);
    options.values("ignore", choice.ignore);
    options.values("process", choice.processes.iter().map(u32::to_string));
    options.switch("changing-files", choice.changing_files);
    options.values("dict", choice.dictionaries);
    options.values("depth", conditions.chosen_depth().map(|it| it.to_string()));
    options.value("timeout", [conditions.timeout(), default.timeout()], |it| {
        humantime::format_duration(it).to_string()
    });
    options.values("cover-library", conditions.libraries);
    options.switch("heap-guard", conditions.heap_guard);
    options.values(
        "finding-on-exit",
        conditions.finding_statuses.iter().map(u8::to_string),
    );
    options.values("finding-on-output", conditions.finding_outputs);
    Ok(options)
}
