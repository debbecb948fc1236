//! `trapline corpus export`: the programs as syzkaller reads them.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Error;
use base::text::count;
use kernel::{Calls, Setting};
use program::{ParseError, Program, Stripped, corpusdb};
use serde_json::json;
use store::{Reader, Record};

use super::report::write_reasons;
use super::sources::{Found, Text};
use crate::options::DescriptionsArg;
use crate::output::{Results, note, print_json};
use crate::{described, private};

#[derive(clap::Args)]
#[command(after_help = "Without --descriptions, those of the campaign's last run are used.")]
pub struct Args {
    /// The campaign's folder, which is not changed
    dir: PathBuf,
    /// A new file whose name ends in .db, or else a new or empty folder
    out: PathBuf,
    /// For a recording: write each content that the corpus gives this source, as a plain file
    #[arg(long = "as", value_name = "NAME", conflicts_with = "descriptions")]
    as_source: Option<String>,
    #[command(flatten)]
    described: DescriptionsArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(source) = &args.as_source {
        return super::seeds::export(&args.dir, &args.out, source, args.json);
    }
    let is_database = args.out.extension().is_some_and(|it| it == "db");
    let is_empty_folder = fs::read_dir(&args.out).is_ok_and(|mut it| it.next().is_none());
    if args.out.symlink_metadata().is_ok() && (is_database || !is_empty_folder) {
        Err(
            Error::bad_input(format!("{} is there already", args.out.display()))
                .help("name a new file, or a new or empty folder"),
        )?;
    }
    let (reader, mut found) = (Reader::open(&args.dir)?, Found::default());
    found.add_campaign(&args.dir, &reader)?;
    let setting = args.described.over(Setting::read(&reader)?);
    let calls = described::with(&setting, std::mem::take(&mut found.derived))?;

    let (mut texts, mut duplicates, mut stripped) = (BTreeSet::new(), 0, Stripped::default());
    for Text { source, text } in std::mem::take(&mut found.texts) {
        match for_syzkaller(&calls, &text) {
            Ok((text, own)) => {
                duplicates += u64::from(!texts.insert(text));
                stripped += own;
            }
            Err(error) => found.refuse(source, format!("line {}: {}", error.line, error.message)),
        }
    }
    let mode = if found.is_private { 0o600 } else { 0o666 };
    let written = match is_database {
        true => write_database(&args.out, &texts, mode),
        false if found.is_private => {
            private::close_folder(&args.out).and_then(|()| write_folder(&args.out, &texts, mode))
        }
        false => write_folder(&args.out, &texts, mode),
    };
    written.map_err(|error| {
        let message = format!("cannot write {}: {error}", args.out.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => anyhow::anyhow!(message),
            _ => Error::bad_input(message).into(),
        }
    })?;

    let Stripped {
        threaded,
        pinned,
        pointers,
        remote,
        arch,
        fail_nth,
    } = stripped;
    if args.json {
        print_json(&json!({
            "exported": texts.len(),
            "duplicates": duplicates,
            "stripped": {
                "threaded": threaded,
                "pinned": pinned,
                "pointers": pointers,
                "remote": remote,
                "arch": arch,
                "fail_nth": fail_nth,
            },
            "unusable": found.unusable,
        }))?;
    } else {
        let (mut out, exported) = (Results, count(texts.len() as u64, "program", "programs"));
        writeln!(out, "exported    {exported}")?;
        writeln!(out, "duplicates  {duplicates}")?;
        writeln!(
            out,
            "stripped    threaded results: {threaded}, pinned numbers: {pinned}, \
             squashed pointers: {pointers}, remote: {remote}, arch: {arch}, fail_nth: {fail_nth}"
        )?;
        writeln!(out, "unusable    {}", found.unusable.len())?;
        write_reasons(
            &mut out,
            found.unusable.iter().map(|it| (&it.source, &it.reason)),
        )?;
    }
    private::warn(&args.dir, "only you can read the export");
    if !setting.no_builtin_descriptions {
        note("note: syzkaller drops or repairs the calls that its own descriptions do not share");
    }
    Ok(ExitCode::SUCCESS)
}

/// A program that does not fit is left out: a repair would hide that the descriptions are wrong.
fn for_syzkaller(calls: &Calls, text: &str) -> Result<(String, Stripped), ParseError> {
    Ok(Program::parse(&calls.target, text)?.to_syzkaller(&calls.target))
}

/// The file appears whole or not at all.
fn write_database(path: &Path, texts: &BTreeSet<String>, mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    let mut writer = corpusdb::Writer::new(BufWriter::new(file.as_file()))?;
    (texts.iter()).try_for_each(|text| writer.add(text.as_bytes()))?;
    drop(writer.finish()?);
    file.as_file().sync_all()?;
    Ok(file.persist_noclobber(path).map(drop)?)
}

/// Each file has the name that `syz-db pack` expects.
fn write_folder(path: &Path, texts: &BTreeSet<String>, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    let write = |text: &String| {
        let path = path.join(corpusdb::key_of(text.as_bytes()));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path);
        file?.write_all(text.as_bytes())
    };
    texts.iter().try_for_each(write)
}
