//! `trapline kernel interfaces`: a kernel's entry points, and what describes each.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use derive::Interface;
use kbuild::Kernel;
use kernel::{Precedence, Setting};
use report::coverage::Coverage;
use serde::Serialize;
use store::search::Figures;
use store::{Mode, Reader, Record};
use syzlang::CallDef;
use vm::GuestOptions;

use crate::described;
use crate::options::{DescriptionsArg, GuestArgs};
use crate::output::{Results, note, print_json};
use crate::target::{CodeArgs, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A campaign, whose kernel and options are used, and whose reach is shown
    dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    described: DescriptionsArg,
    #[command(flatten)]
    guest: GuestArgs,
}

#[derive(Serialize)]
struct Row<'a> {
    kind: &'static str,
    name: &'a str,
    state: &'static str,
    /// The groups whose calls are for it.
    groups: Vec<&'a str>,
    /// Why it is undescribed.
    reason: Option<&'a str>,
    members: &'a [String],
    sources: &'a [String],
    reached: Option<Reached>,
}

#[derive(Serialize)]
struct Reached {
    calls: u64,
    calls_made: u64,
    calls_succeeded: u64,
    /// Of its drivers' source files, where those are known.
    lines: u64,
    lines_reached: u64,
}

/// What a campaign has done.
struct Progress {
    figures: Figures,
    coverage: Option<Coverage>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = args.dir.as_deref().map(Reader::open).transpose()?;
    let (kernel, setting) = kernel_and_setting(reader.as_ref(), &args.guest, &args.described)?;
    let derives = !setting.no_derive && !setting.no_builtin_descriptions;
    // The list comes from deriving, whether or not a run would use the result.
    let listing = Setting {
        no_derive: false,
        no_builtin_descriptions: false,
        ..setting.clone()
    };
    let calls = described::for_kernel(&listing, Some(&kernel))?;
    let precedence = Precedence::new(&calls.target, |call| !call.attributes.automatic);
    let mut groups = BTreeMap::<&str, Vec<&CallDef>>::new();
    for call in calls.target.calls.iter().filter(|it| !it.compat) {
        groups.entry(&call.group).or_default().push(call);
    }
    for (id, _) in &precedence.displaced {
        let call = &calls.target[*id];
        groups
            .entry(&call.group)
            .or_default()
            .retain(|it| it.name != call.name);
    }
    let progress = match args.dir.zip(reader) {
        Some((dir, reader)) => Some(Progress::of(dir, &reader)?),
        None => None,
    };
    let rows = calls.derived.interfaces.iter().map(|interface| {
        let own = interface.group.as_deref().ok();
        // A file that `describe` wrote replaces each derived call by its name.
        let refined = own.and_then(|own| {
            let mut all = calls.target.calls.iter();
            all.find(|it| {
                !it.attributes.derived
                    && it
                        .plain_name()
                        .split_once('$')
                        .is_some_and(|it| it.1 == own)
            })
        });
        let written = own
            .and_then(|it| precedence.written.get(it).copied())
            .or(refined.map(|it| &*it.group))
            .or_else(|| precedence.writer_of_commands(&interface.commands));
        let own = own.filter(|it| derives && groups.get(it).is_some_and(|calls| !calls.is_empty()));
        let (state, reason) = match (written, own, &interface.group) {
            (Some(_), ..) => ("written", None),
            (None, Some(_), _) => ("derived", None),
            (None, None, Ok(_)) => ("undescribed", Some("derived descriptions are switched off")),
            (None, None, Err(why)) => ("undescribed", Some(&**why)),
        };
        let names = Vec::from_iter(written.into_iter().chain(own));
        let own_calls = names.iter().flat_map(|it| groups.get(it)).flatten();
        Row {
            kind: interface.kind.as_str(),
            name: &interface.name,
            state,
            reason,
            members: &interface.members,
            sources: &interface.sources,
            reached: progress
                .as_ref()
                .map(|it| it.reached(interface, own_calls.copied())),
            groups: names,
        }
    });
    let rows = Vec::from_iter(rows);
    match args.json {
        true => print_json(&rows)?,
        false => print(&rows)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Those of the campaign, if there is one, with what is given in their place.
pub fn kernel_and_setting(
    reader: Option<&Reader>,
    guest: &GuestArgs,
    described: &DescriptionsArg,
) -> anyhow::Result<(Kernel, Setting)> {
    let mut setting = described.setting(guest.options());
    let mut path = guest.kernel.kernel.clone();
    if let Some(reader) = reader {
        if reader.status()?.mode == Some(Mode::Env) {
            Err(Error::bad_input(
                "this is a recorded program's campaign, which has no kernel",
            ))?;
        }
        let (given, stored) = (setting.guest, Setting::read(reader)?);
        setting = described.over(stored);
        setting.guest = kernel::repro::overlaid(&setting.guest, &given)?;
        path = path.or(reader.build()?.map(|it| it.path.into()));
    } else {
        // Listing takes no coverage.
        setting.guest = GuestOptions {
            blind: true,
            ..setting.guest
        };
    }
    Ok((Kernel::open(path.as_deref())?, setting))
}

impl Progress {
    fn of(dir: PathBuf, reader: &Reader) -> anyhow::Result<Self> {
        let coverage = Target {
            dir,
            code: CodeArgs::default(),
        }
        .coverage(reader);
        if let Err(why) = &coverage {
            note(&safe_line(&format!(
                "warning: lines are not counted: {why}"
            )));
        }
        Ok(Self {
            figures: reader.search()?.unwrap_or_default(),
            coverage: coverage.ok(),
        })
    }

    fn reached<'a>(
        &self,
        interface: &Interface,
        calls: impl Iterator<Item = &'a CallDef>,
    ) -> Reached {
        let figures = Vec::from_iter(calls.map(|it| self.figures.search.calls.get(&it.name)));
        let made = || figures.iter().flatten();
        let [lines_reached, lines] = self
            .coverage
            .as_ref()
            .map_or([0, 0], |it| it.lines_in(&interface.sources));
        Reached {
            calls: figures.len() as u64,
            calls_made: made().count() as u64,
            calls_succeeded: made().filter(|it| it.succeeded > 0).count() as u64,
            lines,
            lines_reached,
        }
    }
}

fn print(rows: &[Row<'_>]) -> std::io::Result<()> {
    for row in rows {
        let mut details = row
            .reason
            .map_or_else(|| row.groups.join(", "), String::from);
        if let Some(it) = row.reached.as_ref().filter(|it| it.calls > 0) {
            details += &format!("; {} of {} calls succeeded", it.calls_succeeded, it.calls);
        }
        if let Some(it) = row.reached.as_ref().filter(|it| it.lines > 0) {
            details += &format!("; {} of {} lines reached", it.lines_reached, it.lines);
        }
        let line = format!(
            "{:<10} {:<44} {:<11} {details}",
            row.kind, row.name, row.state
        );
        writeln!(Results, "{}", safe_line(&line))?;
    }
    let count = |state| rows.iter().filter(|row| row.state == state).count();
    let [written, derived, undescribed] = ["written", "derived", "undescribed"].map(count);
    note(&format!(
        "{written} written, {derived} derived, {undescribed} undescribed"
    ));
    Ok(())
}
