//! The bugs that are planted in the test kernel's canary.

use crate::trapline::Profile;

#[derive(Debug, PartialEq)]
pub struct Bug {
    pub name: &'static str,
    /// How its title ends. The start differs between profiles, and between two watchdogs.
    ending: &'static str,
    pub profile: Profile,
}

const fn bug(name: &'static str, ending: &'static str) -> Bug {
    Bug {
        name,
        ending,
        profile: Profile::Fast,
    }
}

pub static BUGS: &[Bug] = &[
    bug("One call", " in canary_warn"),
    bug("A range of sizes", " in canary_resize"),
    bug("Two calls in order", " in canary_fire"),
    bug("Five right digits in a row", "canary: the lock is open"),
    bug("Nested structs", " in canary_spread"),
    bug("A 32-bit constant", " in canary_magic32"),
    bug("A 64-bit constant behind a pointer", " in canary_magic64"),
    bug("A hung task", " in canary_sleep"),
    bug("A soft lockup", " in canary_spin"),
    bug("The 32-bit entry", " in canary_compat"),
    bug("A failed allocation", " in canary_scratch"),
    Bug {
        profile: Profile::Kasan,
        ..bug("A use after free", " in canary_peek")
    },
    Bug {
        profile: Profile::Kasan,
        ..bug("A leak", " in canary_label")
    },
    Bug {
        profile: Profile::Kcsan,
        ..bug("A data race", " / canary_count")
    },
];

impl Bug {
    pub fn gives(&self, title: &str) -> bool {
        title.ends_with(self.ending)
    }
}

macro_rules! programs {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../testkernel/canary/programs/", $name, ".prog")))),*]
    };
}

/// The shortest program of each bug, by name. The slow ones come first.
pub const PROGRAMS: [(&str, &str); 14] = programs!(
    "soft-lockup" "hang" "leak" "race" "use-after-free" "state-machine" "nested" "sequence" "warn"
    "range" "magic32" "magic64" "compat" "failed-allocation"
);
