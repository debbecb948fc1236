//! `trapline kernel describe`: derived descriptions as text for the user to refine.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use derive::Interface;
use glob::Pattern;
use store::Reader;
use syzlang::CallDef;

use super::interfaces::kernel_and_setting;
use crate::described;
use crate::options::{DescriptionsArg, GuestArgs};
use crate::output::{Results, note};

#[derive(clap::Args)]
pub struct Args {
    /// Interfaces or groups as `trapline kernel interfaces` lists them, files of theirs, or globs
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Write to this new file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the ioctl layouts that this campaign has learned. Its kernel and options are used
    #[arg(long, value_name = "DIR")]
    campaign: Option<PathBuf>,
    #[command(flatten)]
    guest: GuestArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = args.campaign.as_deref().map(Reader::open).transpose()?;
    let (kernel, setting) =
        kernel_and_setting(reader.as_ref(), &args.guest, &DescriptionsArg::default())?;
    let calls = described::for_kernel(&setting, Some(&kernel))?;
    let derived = &calls.derived;
    let mut groups = BTreeSet::new();
    for name in &args.names {
        groups.extend(groups_named(&derived.interfaces, name)?);
    }
    let texts = groups
        .iter()
        .filter_map(|&group| derived.texts.0.get(group));
    let text = Vec::from_iter(texts.map(String::as_str)).join("\n");
    // In one file, what a group says of 32-bit calls would hold for the others too.
    let mut text = text.replace(derive::NO_32_BIT_CALLS, "");
    if let Some(reader) = &reader {
        let is_wanted = |call: &CallDef| groups.contains(&*call.group);
        let learned = kernel::learned_descriptions(reader, &calls.target, is_wanted)?;
        if !learned.is_empty() {
            text +=
                "\n# Learned from the kernel's behaviour. Fields are named by their offsets.\n\n";
            text += &learned;
        }
    }
    match &args.output {
        None => Results.write_all(text.as_bytes())?,
        Some(path) => save(path, &text)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn groups_named<'a>(interfaces: &'a [Interface], name: &str) -> base::Result<Vec<&'a str>> {
    let refuse = |why: &str| Error::bad_input(safe_line(&format!("{name}: {why}")));
    let glob = Pattern::new(name.trim_end_matches('/')).map_err(|error| refuse(error.msg))?;
    let has_ending = |path: &str| {
        path.match_indices('/')
            .any(|(at, _)| glob.matches(&path[at + 1..]))
    };
    let is_named = |it: &&Interface| {
        glob.matches(&it.name) || has_ending(&it.name) || it.group.iter().any(|it| glob.matches(it))
    };
    let has_member = |it: &&Interface| {
        it.members
            .iter()
            .any(|it| glob.matches(it) || has_ending(it))
    };
    let mut found = Vec::from_iter(interfaces.iter().filter(is_named));
    if found.is_empty() {
        found.extend(interfaces.iter().filter(has_member));
    }
    let groups = Vec::from_iter(found.iter().filter_map(|it| it.group.as_deref().ok()));
    match found.first().map(|it| &it.group) {
        None => Err(refuse("the kernel has no such interface")
            .help("`trapline kernel interfaces` lists them; a module's need --module")),
        Some(Err(why)) if groups.is_empty() => {
            Err(refuse(&format!("nothing is derived for it: {why}")))
        }
        _ => Ok(groups),
    }
}

/// A file that is there may hold the user's refinements.
fn save(path: &Path, text: &str) -> base::Result<()> {
    let shown = safe_line(&path.to_string_lossy());
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => note(&format!("wrote {shown}; use it with --descriptions")),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Error::bad_input(format!("{shown} is there already")).help("name a new file"))?;
        }
        Err(error) => Err(Error::bad_input(format!("cannot write {shown}: {error}")))?,
    }
    Ok(())
}
