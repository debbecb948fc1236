//! The line of options that heads a reproducer of syzkaller's.

use std::collections::BTreeMap;

use serde_json::Value;
use vm::Sandbox;

use crate::repro::{Case, Needs};
use crate::{Error, Result};

/// syzkaller repeats until the machine crashes. This many rounds take a second or two.
const ROUNDS: u32 = 200;
const MOST_ROUNDS: u32 = 100_000;
/// The agent does these anyway, or they change nothing that the kernel sees.
const IRRELEVANT: [&str; 18] = [
    "callcomments",
    "closefds",
    "debug",
    "faultcall",
    "faultnth",
    "handlesegv",
    "netinjection",
    "netreset",
    "repeattimes",
    "repro",
    "resetnet",
    "sandboxarg",
    "segv",
    "slowdown",
    "tmpdir",
    "trace",
    "tun",
    "waitrepeat",
];
/// Without these a bug can stay away although every call is made. Without any other, a call fails.
const DECISIVE: [&str; 4] = ["procs", "collide", "leak", "sandbox"];

/// Each option that is on, by its name in lower case and without underscores.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SyzOptions(BTreeMap<String, String>);

impl SyzOptions {
    /// Looks among the comments at the top. Both forms are in use: `#{"repeat":true,"procs":4}`
    /// and `#{Repeat:true Procs:4}`.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let lines = text.lines().map(str::trim);
        let comments = (lines.filter(|it| !it.is_empty())).map_while(|it| it.strip_prefix('#'));
        let is_options = |it: &&str| it.starts_with('{') && it.contains(':');
        let Some(line) = comments.map(str::trim).find(is_options) else {
            return Ok(None);
        };
        let pairs = pairs(line).ok_or_else(|| {
            Error::bad_input("its line of syzkaller's options cannot be read")
                .help("mend that line, or delete it")
        })?;
        let is_on = |(_, value): &(String, String)| !matches!(&**value, "" | "false" | "null");
        let named = (pairs.into_iter().filter(is_on)).map(|(key, value)| (plain(&key), value));
        Ok(Some(Self(named.collect())))
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.0.get(name)?.parse().ok()
    }

    fn sandbox(&self) -> Option<Sandbox> {
        match self.0.get("sandbox").map(String::as_str) {
            None | Some("none") => Some(Sandbox::None),
            Some("setuid") => Some(Sandbox::User),
            Some("namespace") => Some(Sandbox::Namespace),
            Some(_) => None,
        }
    }

    /// The call whose allocation is to fail, and which one. syzkaller counts both from 0.
    fn fault(&self) -> Option<(usize, u32)> {
        let number = |name| match self.0.contains_key(name) {
            true => self.number(name),
            false => Some(0),
        };
        let nth = number("faultnth").filter(|&it| it < program::Properties::MAX_FAIL_NTH)?;
        (self.0.contains_key("fault")).then_some((number("faultcall")? as usize, nth + 1))
    }

    pub fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.guest.sandbox = self.sandbox().unwrap_or_default();
        if self.0.contains_key("repeat") {
            let times = self.number("repeattimes").filter(|&it| it > 0);
            needs.rounds = times.unwrap_or(ROUNDS).min(MOST_ROUNDS);
        }
        needs
    }

    /// Follows what concerns single calls, and returns the options that are not followed.
    pub fn apply(&self, case: &mut Case) -> Vec<Unfollowed> {
        let mut calls = case.programs.iter_mut().flat_map(|it| &mut it.calls);
        let faulty = (self.fault()).and_then(|(index, nth)| Some((calls.nth(index)?, nth)));
        let has_fault = faulty
            .map(|(call, nth)| call.properties.fail_nth = nth)
            .is_some();
        let is_followed = |name: &str| match name {
            "repeat" => true,
            "sandbox" => self.sandbox().is_some(),
            "procs" => self.number(name).is_some_and(|it| it <= 1),
            "fault" => has_fault,
            _ => IRRELEVANT.contains(&name),
        };
        let rest = self.0.iter().filter(|(name, _)| !is_followed(name));
        rest.map(|(name, value)| Unfollowed {
            option: match &**value {
                "true" => name.clone(),
                _ => format!("{name}={value}"),
            },
            is_decisive: name == "fault" || DECISIVE.contains(&&**name),
        })
        .collect()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Unfollowed {
    pub option: String,
    /// A quiet run without it proves nothing.
    pub is_decisive: bool,
}

fn pairs(line: &str) -> Option<Vec<(String, String)>> {
    if line.contains('"') {
        let object: BTreeMap<String, Value> = serde_json::from_str(line).ok()?;
        let text = |value: Value| value.as_str().map_or(value.to_string(), str::to_owned);
        return Some(Vec::from_iter(
            object.into_iter().map(|(key, it)| (key, text(it))),
        ));
    }
    // The older options stand in braces of their own.
    let inner = line.strip_suffix('}')?.replace("LegacyOptions:", "");
    let words = inner
        .split([' ', '\t', '{', '}'])
        .filter(|it| !it.is_empty());
    let pair = |word: &str| {
        word.split_once(':')
            .map(|(key, it)| (key.into(), it.into()))
    };
    words.map(pair).collect()
}

/// The forms spell one option as `close_fds`, `CloseFDs` and `EnableCloseFds`.
fn plain(key: &str) -> String {
    let key = key.to_ascii_lowercase().replace('_', "");
    let bare = key.strip_prefix("enable").or(key.strip_prefix("use"));
    bare.unwrap_or(&key).to_owned()
}

#[cfg(test)]
mod tests {
    use program::Program;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The sandbox, the rounds, each call's `fail_nth`, and what is not followed.
    fn followed(line: &str) -> (Sandbox, u32, Vec<u32>, Vec<String>) {
        let target = syzlang::descriptions::load(&[]).unwrap();
        let text = format!("# A note.\r\n\r\n{line}\r\ngetpid()\ngetuid()\n");
        let options = SyzOptions::parse(&text).unwrap().unwrap();
        let mut case = Case {
            programs: vec![Program::parse(&target, &text).unwrap()],
            needs: options.needs(),
        };
        let rest = options.apply(&mut case).into_iter().map(|it| it.option);
        let faults = case.programs[0]
            .calls
            .iter()
            .map(|it| it.properties.fail_nth);
        let Needs { guest, rounds, .. } = case.needs;
        (guest.sandbox, rounds, faults.collect(), rest.collect())
    }

    #[test]
    fn both_forms_are_followed_and_the_rest_is_named() {
        assert_eq!(
            followed(
                r#"#{"repeat":true,"procs":4,"sandbox":"setuid","close_fds":true,"usb":true}"#
            ),
            (
                Sandbox::User,
                ROUNDS,
                vec![0, 0],
                vec!["procs=4".into(), "usb".into()]
            )
        );
        assert_eq!(
            followed(
                "# {Threaded:false Repeat:true RepeatTimes:7 Procs:1 Sandbox:namespace \
                 UseTmpDir:true LegacyOptions:{Collide:false Fault:true FaultCall:1 FaultNth:2}}"
            ),
            (Sandbox::Namespace, 7, vec![0, 3], vec![])
        );
        assert_eq!(
            followed(r#"#{"sandbox":"android","fault":true,"fault_call":2}"#).3,
            ["fault", "sandbox=android"]
        );
    }

    #[test]
    fn other_comments_are_no_options_and_a_damaged_line_never_panics() {
        for text in ["# {a note}\ngetpid()", "getpid()\n#{\"repeat\":true}"] {
            assert_eq!(SyzOptions::parse(text).unwrap(), None);
        }
        assert!(SyzOptions::parse("#{\"repeat\":tru").is_err());
        let mut rng = program::Rng::seed_from_u64(1);
        for _ in 0..2000 {
            let mut line = *b"#{Repeat:true RepeatTimes:4294967295 Fault:true FaultNth:4294967295}";
            line[rng.random_range(0..line.len())] = rng.random();
            if let Ok(Some(options)) = SyzOptions::parse(&String::from_utf8_lossy(&line)) {
                assert!((1..=MOST_ROUNDS).contains(&options.needs().rounds));
                options.apply(&mut Case::default());
            }
        }
    }
}
