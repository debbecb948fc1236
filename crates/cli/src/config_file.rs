//! Joins the three sources of options: flags, then `--config-file`, then the campaign's last run.
//!
//! Each key of the TOML file stands for the flag of the same name, so the file takes exactly what
//! the command line does, with the same checks.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base::Error;
use base::text::head;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, Parser};
use store::Mode;
use toml::{Table, Value};

use crate::remembered;

const MAX_REASON_BYTES: usize = 500;

#[derive(clap::Args)]
pub struct ConfigFileArg {
    /// Read options from a TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
}

pub fn parse<Cli: Parser>(mut words: Vec<OsString>) -> anyhow::Result<Cli> {
    let mut root = Cli::command();
    let matches = root.clone().get_matches_from(&words);
    root.build();
    let (mut parent, mut command, mut given, mut depth) = (&root, &root, &matches, 0);
    while let Some((name, inner)) = given.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (parent, command, given, depth) = (command, subcommand, inner, depth + 1);
    }
    let (mut flags, mut table) = (Vec::new(), Table::new());
    let file = given.try_get_one::<PathBuf>("config_file").ok().flatten();
    if let Some(path) = file {
        table = read_table(path)?;
        for (key, value) in &table {
            // One file can serve `fuzz` and its sister commands, which take fewer options.
            let fuzz = parent.find_subcommand("fuzz");
            match option(command, key) {
                Some(arg) => flags.extend(flags_for(arg, value, given, path)?),
                None if fuzz.is_some_and(|it| option(it, key).is_some()) => {}
                None => Err(refusal(path, &format!("there is no option {key:?}"))
                    .help("the keys are the flags that --help lists"))?,
            }
        }
    }
    let mut parse_with = |flags: Vec<OsString>, source: &Path| {
        words.splice(depth + 1..depth + 1, flags);
        root.clone().try_get_matches_from(&words).map_err(|error| {
            let message = error.to_string();
            let first = message.lines().next().unwrap_or_default();
            refusal(source, first.trim_start_matches("error: "))
        })
    };
    let mut all = file.map(|path| parse_with(flags, path)).transpose()?;
    let is_kernel_check = (parent.get_name(), command.get_name()) == ("kernel", "check");
    if (command.get_name() == "fuzz" || is_kernel_check)
        && let Some(dir) = given.get_one::<PathBuf>("dir")
    {
        let mode = if parent.get_name() == "env" {
            Mode::Env
        } else {
            Mode::Kernel
        };
        let forget = Vec::from_iter(given.get_many("forget").into_iter().flatten());
        let is_given = |name: &str| {
            // These belong to another build than the one that a check makes.
            is_kernel_check && ["kernel", "module"].contains(&name)
                || option(command, name).is_some_and(|arg| is_flag_given(arg, given))
                || table.keys().any(|key| key.replace('_', "-") == name)
        };
        let flags = remembered::flags(dir, mode, &forget, is_given)?;
        all = Some(parse_with(flags, dir)?);
    }
    Ok(Cli::from_arg_matches(all.as_ref().unwrap_or(&matches))?)
}

/// The reason may quote the file, where a key or a value can be very long.
fn refusal(source: &Path, reason: &str) -> Error {
    let shown = head(reason, MAX_REASON_BYTES);
    let cut = if shown.len() < reason.len() {
        "..."
    } else {
        ""
    };
    Error::bad_input(format!("{}: {shown}{cut}", source.display()))
}

fn read_table(path: &Path) -> base::Result<Table> {
    let text = base::file::read_text(path, 1)?;
    text.parse().map_err(|error: toml::de::Error| {
        let before = head(&text, error.span().map_or(0, |span| span.start));
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        let cause = error.message().trim_end();
        refusal(path, &format!("line {line}, column {column}: {cause}"))
    })
}

fn is_flag_given(arg: &Arg, given: &ArgMatches) -> bool {
    given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
}

fn option<'c>(command: &'c Command, key: &str) -> Option<&'c Arg> {
    let flag = key.replace('_', "-");
    let settable = |arg: &&Arg| !matches!(arg.get_id().as_str(), "help" | "config_file" | "forget");
    command
        .get_arguments()
        .filter(settable)
        .find(|arg| arg.get_long() == Some(&flag))
}

fn flags_for(
    arg: &Arg,
    value: &Value,
    given: &ArgMatches,
    file: &Path,
) -> base::Result<Vec<OsString>> {
    if is_flag_given(arg, given) {
        return Ok(Vec::new());
    }
    let name = arg.get_long().unwrap_or_default();
    let values = match (arg.get_action(), value) {
        (ArgAction::SetTrue, &Value::Boolean(set)) => {
            return Ok(Vec::from_iter(set.then(|| format!("--{name}").into())));
        }
        (ArgAction::SetTrue, _) => {
            return Err(refusal(file, &format!("{name} must be true or false")));
        }
        (ArgAction::Append, Value::Array(values)) => values.as_slice(),
        _ => std::slice::from_ref(value),
    };
    let is_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let flag = |value: &Value| {
        let mut flag = OsString::from(format!("--{name}="));
        match value {
            Value::String(path) if is_path => flag.push(file.with_file_name("").join(path)),
            Value::String(text) => flag.push(text),
            Value::Integer(number) => flag.push(number.to_string()),
            other => {
                let found = other.type_str();
                let reason = format!("{name} takes a string or a whole number, not {found}");
                return Err(refusal(file, &reason));
            }
        }
        Ok(flag)
    };
    values.iter().map(flag).collect()
}
