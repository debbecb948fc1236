//! `--config-file`: each key of a TOML file stands for the flag of the same name, so the file
//! takes exactly what the command line does, with the same checks.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, Parser};
use toml::Value;

use crate::failure::BadInput;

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
    let Ok(Some(path)) = given.try_get_one::<PathBuf>("config_file") else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };
    let refuse = |why: &str| BadInput(format!("{}: {}", path.display(), why.trim_end()));
    let table: toml::Table = base::file::read_text(path, 1)?
        .parse()
        .map_err(|error| refuse(&format!("{error}")))?;
    let mut flags = Vec::new();
    for (key, value) in &table {
        // One file can serve `fuzz` and its sister commands, which take fewer options.
        match option(command, key) {
            Some(arg) => {
                flags.extend(flags_for(arg, value, given, path).map_err(|why| refuse(&why))?)
            }
            None if parent
                .find_subcommand("fuzz")
                .is_some_and(|it| option(it, key).is_some()) => {}
            None => Err(refuse(&format!(
                "there is no option {key:?}\n  help: the keys are the flags that --help lists"
            )))?,
        }
    }
    words.splice(depth + 1..depth + 1, flags);
    Cli::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        refuse(
            message
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: "),
        )
        .into()
    })
}

fn option<'c>(command: &'c Command, key: &str) -> Option<&'c Arg> {
    let flag = key.replace('_', "-");
    let settable = |arg: &&Arg| !matches!(arg.get_id().as_str(), "help" | "config_file");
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
) -> Result<Vec<OsString>, String> {
    if given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine) {
        return Ok(Vec::new());
    }
    let name = arg.get_long().unwrap_or_default();
    let values = match (arg.get_action(), value) {
        (ArgAction::SetTrue, &Value::Boolean(set)) => {
            return Ok(Vec::from_iter(set.then(|| format!("--{name}").into())));
        }
        (ArgAction::SetTrue, _) => return Err(format!("{name} must be true or false")),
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
                return Err(format!(
                    "{name} takes a string or a whole number, not {}",
                    other.type_str()
                ));
            }
        }
        Ok(flag)
    };
    values.iter().map(flag).collect()
}
