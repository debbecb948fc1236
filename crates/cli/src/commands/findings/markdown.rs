//! `findings --markdown`: one finding as a report to send.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base::text::{count, safe_line};
use base::with_help;
use env::recording::Recording;
use kernel::bisect::Bisected;
use kernel::repro::{C_FILE, Header, Origin, PROGRAM_FILE, Stage, is_report_stale};
use kernel::standalone::CONFIRMATION;
use kernel::{DerivedTexts, Provenance};
use store::{Finding, Reader, Record, Reproduced};
use vm::Sandbox;

use super::sendable;
use crate::markdown::{Document, code};
use crate::output::note;

/// The last second of the year 9999, which is as far as dates print.
const LAST_DATE: u64 = 253_402_300_799;

/// A title reads best bare, so it is code only if Markdown might act on it.
fn heading(title: &str) -> String {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || " :-,()_'".contains(c);
    let mut words = title.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    match title.chars().all(is_inert) && !words.any(|it| it.starts_with('_') || it.ends_with('_')) {
        true => format!("# {title}"),
        false => format!("# {}", code(title)),
    }
}

fn read(finding: &Finding, name: &str) -> anyhow::Result<Option<String>> {
    let path = finding.path.join(name);
    (finding.attachment(name))
        .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))
}

fn tally(Reproduced { hits, tries }: Reproduced, each: &str) -> String {
    format!("in {hits} of {tries} fresh {each}")
}

fn seen(finding: &Finding) -> (&'static str, String) {
    let first = SystemTime::UNIX_EPOCH + Duration::from_secs(finding.first_seen.min(LAST_DATE));
    let first = humantime::format_rfc3339_seconds(first).to_string();
    let (times, version) = (
        count(finding.count, "time", "times"),
        env!("CARGO_PKG_VERSION"),
    );
    let day = &first[..10];
    let text = format!("{times} by the fuzzer trapline {version}, first on {day}");
    ("Found", text)
}

/// What its sender should know goes to standard error.
pub fn markdown(dir: &Path, finding: &Finding, is_kernel: bool) -> anyhow::Result<String> {
    let report = finding.report().ok().flatten().ok_or_else(|| {
        let folder = finding.path.display();
        base::Error::failed(format!("{folder} has no report")).help("fuzz until the finding recurs")
    })?;
    let mut document = Document::default();
    document.paragraph(&heading(&finding.title));
    let is_finished = match is_kernel {
        true => of_kernel(&mut document, dir, finding, &report)?,
        false => of_recording(&mut document, dir, finding, &report)?,
    };
    if !is_finished {
        let (dir, id) = (safe_line(&dir.to_string_lossy()), &finding.id);
        note(&with_help(
            "warning: it has no finished reproducer",
            format!("run `trapline repro {dir} {id}` first"),
        ));
    }
    note(match is_kernel {
        true => {
            "If this may be a security bug, read Documentation/process/security-bugs.rst in the \
             kernel's source before you post it in public."
        }
        false => {
            "It quotes the recorded command and its data. Look for secrets before you send it."
        }
    });
    Ok(document.into_text().trim_end().into())
}

/// The commit and the compiler, as far as they are known.
fn build_facts(build: &Provenance) -> Vec<(&'static str, String)> {
    let commit = build.name.commit.as_ref().map(|hash| {
        let subject = build.subject.as_deref().unwrap_or_default();
        let changes = build
            .name
            .changes
            .iter()
            .map(|it| format!(", with {}", code(it)));
        code(&format!("{hash} (\"{subject}\")")) + &String::from_iter(changes)
    });
    let facts = [
        ("Commit", commit),
        ("Compiler", build.compiler.as_deref().map(code)),
    ];
    Vec::from_iter(facts.into_iter().filter_map(|(name, it)| Some((name, it?))))
}

/// The kernel's source tree and its build folder, if they are still there.
fn trees(image: &Path) -> Vec<PathBuf> {
    let headers = kbuild::Kernel::open(Some(image))
        .ok()
        .and_then(|it| it.headers());
    Vec::from_iter(headers.into_iter().flat_map(<[_; 2]>::from))
}

fn of_kernel(
    document: &mut Document,
    dir: &Path,
    finding: &Finding,
    report: &str,
) -> anyhow::Result<bool> {
    let (kernel, report) = (report.strip_prefix("Kernel: "))
        .and_then(|rest| rest.split_once('\n'))
        .unwrap_or(("", report));
    // The build's path follows, and means nothing to anyone else.
    let (release, image) = kernel.split_once(" (").unwrap_or((kernel, ""));
    let release = Some(release).filter(|it| !it.is_empty());
    let mut facts = Vec::from_iter(release.map(|it| ("Kernel", format!("{}, x86-64", code(it)))));
    let build = Provenance::of_report(finding).unwrap_or_default();
    facts.extend(build_facts(&build));
    let bisected = Bisected::read(finding);
    facts.extend((bisected.first_bad).map(|it| ("First bad commit", code(&it))));
    facts.extend((bisected.fixed_by).map(|it| ("Fixed by", code(&it))));
    facts.push(seen(finding));
    let is_stale = is_report_stale(finding);
    let (mut program, c) = match is_stale {
        true => (None, None),
        false => (read(finding, PROGRAM_FILE)?, read(finding, C_FILE)?),
    };
    let (mut header, mut files) = (None, Vec::new());
    if let Some(text) = &mut program
        && let Ok(Some(stored)) = Header::parse(text)
    {
        let DerivedTexts(derived) = DerivedTexts::read(&Reader::open(dir)?)?;
        let (portable, own) = sendable::portable(text, &stored, &derived);
        (*text, header) = (portable, Some(own));
        files = stored.needs.guest.modules;
        files.extend(stored.needs.guest.setup);
    }
    let sandbox = (header.as_ref().map(|it| it.needs.guest.sandbox))
        .or_else(|| Some(Origin::read(finding)?.setting.guest.sandbox));
    facts.extend(sandbox.map(|sandbox| {
        let who = match sandbox {
            Sandbox::None => "root",
            Sandbox::User => "a user with no capabilities",
            Sandbox::Namespace => "root of a new user namespace",
        };
        ("The fuzzer ran as", who.into())
    }));
    let counts = [
        ("Reproduced", finding.reproduced),
        ("Reproduced by the C file", finding.reproduced_c),
    ];
    // Hits without a reproducer are a peer's or another build's, and not of this report.
    let counts = counts.map(|(name, it)| (name, it.filter(|it| program.is_some() || it.hits == 0)));
    let guests = match header.as_ref().and_then(|it| it.kernel.as_deref()) {
        Some(other) if Some(other) != release => format!("guests, on {}", code(other)),
        _ => "guests".into(),
    };
    facts.extend((counts.iter()).filter_map(|(name, it)| Some((*name, tally((*it)?, &guests)))));
    let needs = header.map_or(Vec::new(), |it| it.needs.phrases());
    if !files.is_empty() {
        note(&with_help(
            "warning: the reproducer needs a module or a set-up program, which is not in the report",
            "send it along; the reader passes it with --module or --setup",
        ));
    }
    if !needs.is_empty() {
        let needs = Vec::from_iter(needs.iter().map(|it| code(it)));
        facts.push(("The reproducer needs", needs.join(", ")));
    }
    document.facts(&facts);
    document.paragraph("## Report");
    let report = sendable::without_repeats(report.trim_start_matches('\n'));
    let trees = trees(Path::new(image.strip_suffix(')').unwrap_or(image)));
    document.block("", &sendable::with_relative_sources(&report, &trees));

    if let Some(c) = c {
        document.paragraph("## Reproducer in C");
        let unrun = match finding.reproduced_c {
            Some(_) => "",
            None => " It has not been run yet.",
        };
        document.paragraph(&format!(
            "It is meant to crash the kernel, so run it only on a disposable machine.{unrun}"
        ));
        let commands = format!("gcc -static -o repro {C_FILE}\n./repro {CONFIRMATION}");
        document.block("sh", &commands);
        document.block("c", &sendable::with_file_names(&c, &files));
    }
    if let Some(program) = program {
        document.paragraph("## Reproducer for trapline");
        document.paragraph(&format!(
            "With this saved as `{PROGRAM_FILE}`, `trapline kernel run --expect-clean \
             {PROGRAM_FILE} --kernel BUILD` exits with 0 if the bug is fixed, and 3 if it is not."
        ));
        document.block("", &program);
    } else if let Some(history) = finding.histories().first() {
        document.paragraph("## Last program");
        document.paragraph("There is no reproducer. This program was the last before the report.");
        let last = history.rfind("\n#").map_or(0, |at| at + 1);
        document.block("", &history[last..]);
    }
    match &build.config {
        Some(config) => {
            document.paragraph("## Configuration");
            document.paragraph(
                "These options are set. With them saved as `options`, `make \
                 KCONFIG_ALLCONFIG=options allnoconfig` gives the `.config`.",
            );
            document.block("", &sendable::options_set(config));
        }
        None => note("warning: the kernel's configuration is not known; attach its .config"),
    }
    Ok(!is_stale && (finding.reproduced_c.is_some() || Stage::of(finding) == Stage::Done))
}

fn of_recording(
    document: &mut Document,
    dir: &Path,
    finding: &Finding,
    report: &str,
) -> anyhow::Result<bool> {
    let recording = Recording::open(dir).ok();
    let process = recording.as_ref().and_then(|it| it.processes().first());
    let mut facts = Vec::from_iter(process.map(|it| ("Command", code(&it.command.join(" ")))));
    facts.push(seen(finding));
    facts.extend((finding.reproduced).map(|it| ("Reproduced", tally(it, "processes"))));
    document.facts(&facts);
    document.paragraph(
        "The program's system calls were recorded, and then replayed with some of their answers changed.",
    );
    document.paragraph("## Report");
    document.block("", report);
    if let Some(changes) = read(finding, envfuzz::CHANGES)? {
        document.paragraph("## Smallest change that gives it");
        document.block("", &changes);
    }
    if let Some(patch) = read(finding, envfuzz::SHRUNK)?.or(read(finding, envfuzz::PATCH)?) {
        document.paragraph("## Patch for trapline");
        let id = &finding.id;
        document.paragraph(&format!(
            "With the campaign's folder, `trapline env replay DIR {id} --gdb` stops at the fault."
        ));
        document.block("", &patch);
    }
    Ok(finding.reproduced.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_bare_only_if_it_holds_no_markup() {
        assert_eq!(heading("WARNING in a_b"), "# WARNING in a_b");
        assert_eq!(heading("BUG in __a__"), "# `BUG in __a__`");
        assert_eq!(heading("<b>`x`\n# y"), "# `` <b>`x`\\n# y ``");
    }

    #[test]
    fn no_text_can_end_its_block() {
        let mut document = Document::default();
        document.block("", "a\tb\n````\n\u{1b}[2J\n");
        assert_eq!(
            document.into_text(),
            "`````\na\tb\n````\n\\u{1b}[2J\n`````\n\n"
        );
    }
}
