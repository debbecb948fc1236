//! The kernel's detectors of bugs that are built in, and yet turned off.

use kbuild::{Config, detector};
use vm::GuestOptions;

/// What a parameter's value must be to turn a detector off.
#[derive(Clone, Copy)]
enum OffWhen {
    Given,
    False,
    True,
    /// It names no check, for any cache.
    Dash,
}

/// A parameter, and the option of the only titles that it silences, where titles tell.
const SWITCHES: [(&str, OffWhen, Option<&str>); 16] = [
    ("kfence.sample_interval", OffWhen::False, Some(KFENCE)),
    ("kcsan.early_enable", OffWhen::False, Some(KCSAN)),
    ("lockdep.prove_locking", OffWhen::False, None),
    (
        "lockdep.lock_stat",
        OffWhen::False,
        Some("CONFIG_LOCK_STAT"),
    ),
    ("rcupdate.rcu_cpu_stall_suppress", OffWhen::True, None),
    ("workqueue.watchdog_thresh", OffWhen::False, None),
    ("nosoftlockup", OffWhen::Given, None),
    ("nowatchdog", OffWhen::Given, None),
    ("watchdog_thresh", OffWhen::False, None),
    ("no_debug_objects", OffWhen::Given, None),
    ("slab_debug", OffWhen::Dash, None),
    ("slub_debug", OffWhen::Dash, None),
    ("hardened_usercopy", OffWhen::False, None),
    ("debug_pagealloc", OffWhen::False, None),
    ("page_poison", OffWhen::False, None),
    ("page_table_check", OffWhen::False, None),
];
const KFENCE: &str = "CONFIG_KFENCE";
const KCSAN: &str = "CONFIG_KCSAN";
/// These start only if the configuration or the command line says so.
const OFF_UNLESS_ASKED: [(&str, &str, &str); 1] =
    [(KFENCE, "KFENCE_SAMPLE_INTERVAL", "kfence.sample_interval")];

impl OffWhen {
    fn by(self, value: &str) -> bool {
        let is_false = value.parse() == Ok(0)
            || (value.to_ascii_lowercase()).starts_with(['n', 'f'])
            || value.eq_ignore_ascii_case("off");
        match self {
            Self::Given => true,
            Self::False => is_false,
            Self::True => !is_false,
            Self::Dash => value == "-",
        }
    }
}

/// The last one counts, and Linux takes `-` in a name for `_`.
fn value<'o>(options: &'o GuestOptions, parameter: &str) -> Option<&'o str> {
    let given = options.appended();
    let (_, value) = given
        .filter(|it| it.0.replace('-', "_") == parameter)
        .last()?;
    Some(value.trim_matches('"'))
}

/// Says which detector could not report `title`, or any bug if there is no title. One that was off
/// under the reproducer's `own` options was not needed.
pub fn turned_off(
    title: Option<&str>,
    own: &GuestOptions,
    now: &GuestOptions,
    config: Option<&Config>,
) -> Option<String> {
    let needed = title.and_then(detector);
    for (parameter, off, option) in SWITCHES {
        let is_off = |options| value(options, parameter).is_some_and(|it| off.by(it));
        let may_matter = title.is_none() || option.is_none() || option == needed;
        if may_matter && is_off(now) && !is_off(own) {
            return Some(format!(
                "`{parameter}` on the command line turns one of the kernel's detectors off"
            ));
        }
    }
    let (_, setting, parameter) = OFF_UNLESS_ASKED.iter().find(|it| Some(it.0) == needed)?;
    (OffWhen::False.by(config?.value(setting)) && value(now, parameter).is_none()).then(|| {
        format!("CONFIG_{setting} leaves the detector off, and no `{parameter}` is appended")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detector_that_the_command_line_turns_off_is_named() {
        let with = |append: &str| GuestOptions {
            append: vec![append.into()],
            ..GuestOptions::default()
        };
        let kfence = Some("BUG: KFENCE: invalid free in f");
        for (title, own, now, is_off) in [
            (kfence, "", "kfence.sample_interval=0", true),
            (kfence, "", "kfence.sample-interval=0 quiet", true),
            (
                kfence,
                "",
                "kfence.sample_interval=0 kfence.sample_interval=1",
                false,
            ),
            (Some("WARNING in f"), "", "kfence.sample_interval=0", false),
            (None, "", "kcsan.early_enable=N", true),
            (
                Some("possible deadlock in f"),
                "",
                "lockdep.prove_locking=0",
                true,
            ),
            (None, "", "slab_debug=-", true),
            (None, "", "slab_debug=FZP hardened_usercopy=on", false),
            (None, "nosoftlockup", "nosoftlockup", false),
        ] {
            let found = turned_off(title, &with(own), &with(now), None);
            assert_eq!(found.is_some(), is_off, "{now}");
        }
    }
}
