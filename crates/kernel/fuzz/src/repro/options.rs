//! A guest's options as their differences from the defaults. Working on their stored form means
//! that a new option is carried along and shrunk with no change here.

use serde_json::{Map, Value};
use vm::GuestOptions;

use crate::{Error, Result};

/// The first four suit the host or the kernel's build, whatever the bug. The sandbox shows who can
/// reach it, and a fix may be a check of privileges. Without the last, no leak shows.
const KEPT: [&str; 6] = [
    "accelerator",
    "blind",
    "hang_seconds",
    "memory_megabytes",
    "sandbox",
    "leaks",
];

fn fields(options: &GuestOptions) -> Map<String, Value> {
    match serde_json::to_value(options) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

pub(super) fn changes(options: &GuestOptions) -> Map<String, Value> {
    let (mut changes, defaults) = (fields(options), fields(&GuestOptions::default()));
    changes.retain(|name, value| defaults.get(name) != Some(value));
    changes
}

fn from_changes(changes: Map<String, Value>) -> Option<GuestOptions> {
    serde_json::from_value(Value::Object(changes)).ok()
}

/// What a reproducer needs, with whatever `given` does not leave at its default in place of that.
/// Additions to the kernel's command line add up.
pub fn overlaid(needed: &GuestOptions, given: &GuestOptions) -> Result<GuestOptions> {
    let mut all = changes(needed);
    all.extend(changes(given));
    let all = from_changes(all).filter(|_| !fields(given).is_empty());
    let refusal = "with a reproducer, the paths in the guest's options must be UTF-8";
    Ok(GuestOptions {
        append: [&needed.append[..], &given.append].concat(),
        console_log: given.console_log.clone(),
        ..all.ok_or_else(|| Error::bad_input(refusal))?
    })
}

/// Options that ask for less, the plainest first: nothing at all, then each thing less.
pub(super) fn plainer(options: &GuestOptions) -> Vec<GuestOptions> {
    let all = changes(options);
    let mut bare = all.clone();
    bare.retain(|name, _| KEPT.contains(&name.as_str()));
    let mut candidates = vec![bare];
    for (name, value) in all.iter().filter(|it| !KEPT.contains(&it.0.as_str())) {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        for index in 0..items.len().max(1) {
            let mut fewer = all.clone();
            match fewer.get_mut(name) {
                Some(Value::Array(items)) if items.len() > 1 => drop(items.remove(index)),
                _ => drop(fewer.remove(name)),
            }
            candidates.push(fewer);
        }
    }
    let mut plainer = Vec::from_iter(candidates.into_iter().filter_map(from_changes));
    plainer.extend((options.cpus > 2).then(|| GuestOptions {
        cpus: 2,
        ..options.clone()
    }));
    plainer.retain(|it| it != options);
    plainer
}

/// Each as the flag that gives it.
pub(crate) fn phrases(options: &GuestOptions) -> Vec<String> {
    let mut phrases = Vec::new();
    for (name, value) in changes(options)
        .into_iter()
        .filter(|it| it.0 != "accelerator")
    {
        let values = match &value {
            Value::Array(values) => values.as_slice(),
            one => std::slice::from_ref(one),
        };
        phrases.extend(values.iter().map(|value| {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            match name.as_str() {
                "blind" | "leaks" => format!("--{name}"),
                "devices" => format!("--device {text}"),
                "modules" => format!("--module {text}"),
                "hang_seconds" => format!("--hang-timeout {text}s"),
                "memory_megabytes" => format!("--memory {text}M"),
                "sandbox" => format!("--sandbox {}", text.to_lowercase()),
                _ => format!("--{name} {text}"),
            }
        }));
    }
    phrases
}

/// The way back, from phrases with a space between them.
pub(crate) fn from_phrases(text: &str) -> Option<GuestOptions> {
    let mut all = fields(&GuestOptions::default());
    for phrase in text.strip_prefix("--")?.split(" --") {
        let (flag, text) = phrase.split_once(' ').unwrap_or((phrase, "true"));
        let (name, text) = match flag {
            "device" => ("devices", text),
            "module" => ("modules", text),
            "hang-timeout" => ("hang_seconds", text.strip_suffix('s')?),
            "memory" => ("memory_megabytes", text.strip_suffix('M')?),
            _ => (flag, text),
        };
        match all.get_mut(name)? {
            Value::Array(items) => items.push(text.into()),
            value if name == "sandbox" => {
                *value = serde_json::json!(text.parse::<vm::Sandbox>().ok()?)
            }
            value @ (Value::Bool(_) | Value::Number(_)) => *value = text.parse().ok()?,
            value => *value = text.into(),
        }
    }
    from_changes(all)
}
