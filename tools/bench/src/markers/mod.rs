//! The benchmark of bugs: harmless conditions in Linux's own subsystems, each of which prints a
//! line when it first holds.

mod check;
pub mod console;
mod insert;
pub mod series;
pub mod source;
pub mod times;

use std::sync::LazyLock;

use serde::Deserialize;

pub use self::check::check;
use crate::trapline::Profile;

const TUNING: &str = include_str!("../../../../testkernel/markers/tuning.toml");
const HELD_OUT: &str = include_str!("../../../../testkernel/markers/held-out.toml");
const TEMPLATE: &str = include_str!("../../../../testkernel/markers/marker.c.in");

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Half {
    #[default]
    Tuning,
    HeldOut,
}

impl Half {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tuning => "tuning",
            Self::HeldOut => "held-out",
        }
    }
}

/// The kernel on which a marker counts.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum MarkedKernel {
    Reference,
    Wide,
}

impl MarkedKernel {
    pub fn profile(self) -> Profile {
        Profile::Marked(self)
    }

    pub fn markers(self) -> impl Iterator<Item = &'static Marker> {
        MARKERS.iter().filter(move |it| it.kernel == self)
    }

    pub fn markers_of(self, half: Half) -> Vec<&'static Marker> {
        self.markers().filter(|it| it.half == half).collect()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marker {
    pub name: String,
    pub kernel: MarkedKernel,
    #[serde(skip)]
    pub half: Half,
    file: String,
    function: String,
    /// The marker goes before the function's first line of code that holds this.
    before: String,
    condition: String,
    /// Reaches the marker, with one call on each line.
    program: String,
}

impl Marker {
    pub fn depth(&self) -> usize {
        self.program.lines().count()
    }

    fn code(&self) -> String {
        TEMPLATE
            .replace("@NAME@", &self.name)
            .replace("@CONDITION@", &self.condition)
    }
}

static MARKERS: LazyLock<Vec<Marker>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        marker: Vec<Marker>,
    }
    let read = |(half, text)| {
        let file: File = toml::from_str(text).expect("the built-in markers are well formed");
        file.marker.into_iter().map(move |it| Marker { half, ..it })
    };
    let halves = [(Half::Tuning, TUNING), (Half::HeldOut, HELD_OUT)];
    halves.into_iter().flat_map(read).collect()
});

/// Changes with whatever the markers put into a kernel.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let text = |it: &Marker| [&*it.file, &it.function, &it.before, &it.code()].join("\0");
        let all: String = MARKERS.iter().map(text).collect();
        blake3::hash(all.as_bytes()).to_hex()[..16].to_owned()
    });
    &VERSION
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use program::Program;

    use super::*;

    #[test]
    fn the_halves_are_dealt_by_the_rule() {
        for depth in 1..=6 {
            let mut markers = Vec::from_iter(MARKERS.iter().filter(|it| it.depth() == depth));
            assert_eq!(markers.len(), MARKERS.len() / 6, "depth {depth}");
            markers.sort_by_key(|it| (it.kernel, &it.name));
            for (place, marker) in markers.iter().enumerate() {
                let is_odd = (depth + place) % 2 == 1;
                assert_eq!(marker.half == Half::Tuning, is_odd, "{}", marker.name);
            }
        }
        for kernel in [MarkedKernel::Reference, MarkedKernel::Wide] {
            let count = |half| kernel.markers_of(half).len();
            assert_eq!(count(Half::Tuning), count(Half::HeldOut));
        }
    }

    #[test]
    fn each_marker_has_a_name_of_its_own_that_the_console_shows() {
        let mut names = BTreeSet::new();
        for marker in MARKERS.iter() {
            assert!(names.insert(&marker.name), "{}", marker.name);
            let code = marker.code();
            assert_eq!(Vec::from_iter(console::names(&code)), [&marker.name]);
        }
    }

    #[test]
    fn no_condition_compares_or_branches_in_c() {
        let traced = regex::Regex::new(r"[!<>=?]|&&|\|\|").unwrap();
        for marker in MARKERS.iter() {
            let condition = marker.condition.replace("->", ".");
            assert!(!traced.is_match(&condition), "{}", marker.name);
        }
    }

    #[test]
    fn each_program_and_its_shorter_forms_fit_the_descriptions() {
        let target = syzlang::descriptions::load(&[]).unwrap();
        for marker in MARKERS.iter() {
            for text in check::shortened(&marker.program).chain([marker.program.clone()]) {
                if let Err(error) = Program::parse(&target, &text) {
                    panic!("{}: {error}", marker.name);
                }
            }
        }
    }
}
