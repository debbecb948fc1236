//! The text of `run.sh`. Whatever comes from a recording is quoted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use base::text::safe_line;

use super::plan::{Place, Plan, Word};

const START: &str = r#"set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
# The program runs in a copy of the inputs, under a folder that stands for the root.
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
room() { mkdir -p -- "$root${1%/*}"; }
put() { room "$2" && cp -- "$here/inputs/$1" "$root$2"; }
"#;

/// One word for the shell, which holds nothing that a terminal would act on.
fn quoted(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        return String::from_utf8_lossy(bytes).into();
    }
    let is_visible = |byte: &u8| *byte == b'\n' || *byte == b' ' || byte.is_ascii_graphic();
    let run = |run: &[u8]| match is_visible(&run[0]) {
        true => format!("'{}'", String::from_utf8_lossy(run).replace('\'', r"'\''")),
        false => {
            let escapes = String::from_iter(run.iter().map(|byte| format!("\\{byte:03o}")));
            format!("\"$(printf '{escapes}')\"")
        }
    };
    let runs = bytes
        .chunk_by(|a, b| is_visible(a) == is_visible(b))
        .map(run);
    Some(String::from_iter(runs))
        .filter(|it| !it.is_empty())
        .unwrap_or("''".into())
}

/// A recording that does not know its working folder has paths that count from there.
fn rooted(path: &str) -> String {
    let parts = path
        .split('/')
        .filter(|part| !matches!(*part, "" | "." | ".."));
    quoted(String::from_iter(parts.map(|part| format!("/{part}"))).as_bytes())
}

fn word(word: &Word) -> String {
    match word {
        Word::Plain(text) => quoted(text.as_bytes()),
        Word::Input(name) => format!("\"$here\"/inputs/{name}"),
        Word::Placed(path) => format!("\"$root\"{}", rooted(path)),
    }
}

/// An argument or a variable, in which the paths that are `spelt` lead to the copies.
fn relocated(text: &OsStr, spelt: &[String]) -> String {
    let bytes = text.as_bytes();
    let is_path = |at: &usize| {
        spelt
            .iter()
            .any(|path| bytes[*at..].starts_with(path.as_bytes()))
    };
    match (0..bytes.len()).find(is_path) {
        Some(0) => format!("\"$root\"{}", quoted(bytes)),
        Some(at) => format!("{}\"$root\"{}", quoted(&bytes[..at]), quoted(&bytes[at..])),
        None => quoted(bytes),
    }
}

pub fn text(plan: &Plan, title: &str) -> String {
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!("# Reproduces: {}", safe_line(title)),
        "# Set PROGRAM to the absolute path of another build, to run that.".into(),
    ];
    let remarks = plan.notes.iter().chain(&plan.warnings);
    lines.extend(remarks.map(|text| format!("# Note: {}", safe_line(text))));
    lines.push(START.into());
    lines.push(format!(
        "recorded={}",
        quoted(plan.program.as_os_str().as_bytes())
    ));
    lines.extend(
        plan.places
            .iter()
            .map(|(real, place)| {
                let path = rooted(real);
                match place {
                    Place::Input(name) => format!("put {name} {path}"),
                    Place::Empty => format!(
                        "room {path} && {{ [ -d \"$root\"{path} ] || : >\"$root\"{path}; }}"
                    ),
                    Place::Folder => format!("mkdir -p \"$root\"{path}"),
                    Place::Link => format!(
                        "room {path} && ln -s -- {} \"$root\"{path}",
                        quoted(real.as_bytes())
                    ),
                    Place::Output => format!("room {path}"),
                }
            })
            .rev(),
    );
    let folder = word(&Word::Placed(plan.folder.clone()));
    lines.push(format!("mkdir -p {folder} && cd {folder}"));
    let piped = plan
        .piped
        .clone()
        .map(|name| format!("cat {} | ", word(&Word::Input(name))));
    // trapline does not look for leaks, and a fixed program must not fail over one.
    let start = "env -i -- LSAN_OPTIONS=detect_leaks=0";
    let mut command = vec![piped.unwrap_or_default() + start];
    command.extend(plan.environment.iter().map(|it| relocated(it, &plan.spelt)));
    if plan.guards_heap {
        lines.push(r#"${CC:-cc} -shared -fPIC -o "$root/.guard.so" "$here/guard.c""#.into());
        command.push("LD_PRELOAD=\"$root/.guard.so\"".into());
    }
    if plan.needs_launcher() {
        lines.push(r#"${CC:-cc} -o "$root/.launch" "$here/launch.c""#.into());
        command.push("\"$root/.launch\"".into());
        command.extend(
            plan.steps
                .iter()
                .map(|step| step.each_ref().map(word).join(" ")),
        );
        command.push("--".into());
    }
    let arguments = plan.arguments.iter().map(|it| relocated(it, &plan.spelt));
    let mut words = Vec::from_iter(
        ["\"${PROGRAM:-$recorded}\"".into()]
            .into_iter()
            .chain(arguments),
    );
    let redirection = |(descriptor, name): (&u32, &String)| {
        format!("{descriptor}<{}", word(&Word::Input(name.clone())))
    };
    words.extend(plan.redirections.iter().map(redirection));
    if plan.piped.is_none() && !plan.redirections.contains_key(&0) {
        words.push("</dev/null".into());
    }
    command.push(words.join(" "));
    lines.push(command.join(" \\\n    "));
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_shell_reads_any_quoted_bytes_back(bytes in vec(prop_oneof![1..=255u8, Just(b'\''), Just(b'\n')], 0..60)) {
            let script = format!("printf %s {}", quoted(&bytes));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(output.stdout, bytes);
        }
    }
}
