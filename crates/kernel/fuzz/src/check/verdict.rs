//! From what the base did to whose bug it is.

/// What the finding's programs did on the base.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum OnBase {
    /// The same bug, under this title.
    Recurs(String),
    /// Nothing, in enough guests for a reproducer that fires on the head.
    Quiet,
    /// The same, and a call was turned away as this says.
    Lacking(String),
    /// Another bug came first. One that is alike is the same sort of bad access elsewhere, and so
    /// may be the same bug at another use of the pointer.
    Hidden {
        title: String,
        is_alike: bool,
    },
    Unclear(String),
}

#[derive(Clone, Debug)]
pub(super) struct Evidence {
    pub on_base: OnBase,
    pub search: Search,
    /// It struck in a line that the change adds.
    pub is_in_new_line: bool,
}

/// Of fuzzing the base around the bug.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Search {
    /// It was not needed, could not be made, or was cut short.
    Unfinished,
    Met(String),
    NotMet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    New,
    Old,
    Unclear,
}

impl Evidence {
    /// With the reason. `title` is the finding's.
    pub fn weigh(&self, title: &str) -> (Age, String) {
        let shown_as = |other: &str| match other == title {
            true => String::new(),
            false => format!(", as `{other}`"),
        };
        let is_surely_new = self.is_in_new_line && self.search == Search::NotMet;
        match (&self.on_base, &self.search) {
            (OnBase::Recurs(other), _) => {
                (Age::Old, format!("the base has it too{}", shown_as(other)))
            }
            (_, Search::Met(other)) => (
                Age::Old,
                format!("fuzzing the base met it too{}", shown_as(other)),
            ),
            (OnBase::Quiet, _) => (Age::New, "its reproducer is quiet on the base".into()),
            (OnBase::Lacking(why), _) => (Age::New, format!("on the base, {why}")),
            (
                OnBase::Hidden {
                    is_alike: false, ..
                }
                | OnBase::Unclear(_),
                _,
            ) if is_surely_new => (
                Age::New,
                "it strikes in a line that the change adds, and fuzzing the base did not meet it"
                    .into(),
            ),
            (OnBase::Hidden { title, .. }, _) => (
                Age::Unclear,
                format!("on the base, its programs meet `{title}` first"),
            ),
            (OnBase::Unclear(why), _) => (Age::Unclear, why.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bug_is_old_only_if_the_base_shows_it_and_new_only_if_the_base_could_have() {
        let text = || "text".to_owned();
        let hidden = |is_alike| OnBase::Hidden {
            title: text(),
            is_alike,
        };
        for (on_base, search, is_in_new_line, age) in [
            (OnBase::Recurs(text()), Search::Unfinished, true, Age::Old),
            // A flaky reproducer, or one that takes a new way to an old bug.
            (OnBase::Quiet, Search::Met(text()), false, Age::Old),
            (
                OnBase::Lacking(text()),
                Search::Met(text()),
                false,
                Age::Old,
            ),
            (
                OnBase::Unclear(text()),
                Search::Met(text()),
                false,
                Age::Old,
            ),
            (OnBase::Quiet, Search::NotMet, false, Age::New),
            (OnBase::Lacking(text()), Search::NotMet, false, Age::New),
            (OnBase::Unclear(text()), Search::NotMet, true, Age::New),
            (hidden(false), Search::NotMet, true, Age::New),
            (hidden(true), Search::NotMet, true, Age::Unclear),
            (hidden(false), Search::NotMet, false, Age::Unclear),
            (OnBase::Unclear(text()), Search::NotMet, false, Age::Unclear),
            (
                OnBase::Unclear(text()),
                Search::Unfinished,
                true,
                Age::Unclear,
            ),
        ] {
            let evidence = Evidence {
                on_base,
                search,
                is_in_new_line,
            };
            assert_eq!(evidence.weigh("text").0, age, "{evidence:?}");
        }
    }
}
