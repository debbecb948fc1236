//! The interfaces through which calls are likely to reach the code in focus.

use std::path::Path;

use derive::Interface;
use syzlang::CallId;

use super::Focus;
use crate::Calls;

/// The names of more files than this match by chance.
const MOST_NAMED_FILES: usize = 16;
const SHORTEST_NAME: usize = 3;
const SHOWN_INTERFACES: usize = 3;

impl Focus {
    /// Those that a driver in focus serves, and those that are named like its files or folders.
    fn entries<'c>(&self, calls: &'c Calls) -> Vec<&'c Interface> {
        let files = self.files.iter().map(Path::new);
        let few = files
            .clone()
            .filter(|_| self.files.len() <= MOST_NAMED_FILES);
        let names = few.chain(self.places.iter().map(Path::new));
        let names = names
            .filter_map(|it| it.file_stem()?.to_str())
            .filter(|it| it.len() >= SHORTEST_NAME);
        let words = |text: &str| {
            format!(
                "_{}_",
                text.to_lowercase()
                    .replace(|it: char| !it.is_ascii_alphabetic(), "_")
            )
        };
        let names = Vec::from_iter(names.map(words));
        let is_served = |source: &String| {
            files
                .clone()
                .any(|it| it.ends_with(source) || Path::new(source).ends_with(it))
        };
        let is_namesake = |text: &String| names.iter().any(|name| words(text).contains(name));
        let all = calls.derived.interfaces.iter();
        let entries = all.filter(|it| {
            it.sources.iter().any(is_served)
                || is_namesake(&it.name)
                || it.members.iter().any(is_namesake)
        });
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|it| !it.sources.iter().any(is_served));
        entries
    }

    pub(crate) fn with_likely_calls(mut self, calls: &Calls) -> Self {
        let entries = self.entries(calls);
        let is_likely = |group: &str| entries.iter().any(|it| it.group.as_deref() == Ok(group));
        let ids = calls.target.call_ids();
        self.likely_calls = ids
            .filter(|&id| !calls.target[id].compat && is_likely(&calls.target[id].group))
            .collect();
        self
    }

    /// The calls to try first, until coverage shows which ones lead there.
    pub(crate) fn likely_calls(&self) -> &[CallId] {
        &self.likely_calls
    }

    /// The likely reason why no call has reached it. `reasons` say why calls are disabled.
    pub(crate) fn why_unreached(&self, calls: &Calls, reasons: &[Option<String>]) -> String {
        let state = |interface: &&Interface| {
            let (name, group) = match &interface.group {
                Ok(group) => (&interface.name, group),
                Err(why) => return format!("{} is undescribed: {why}", interface.name),
            };
            let own = calls.target.calls.iter().zip(reasons);
            let own = own
                .filter(|it| it.0.group == *group)
                .map(|it| it.1.as_ref());
            match own.collect::<Option<Vec<_>>>().as_deref() {
                Some([why, ..]) => format!("the derived calls for {name} are disabled: {why}"),
                _ => format!(
                    "calls are made on {name}, so the code may need a state or hardware that they do not give"
                ),
            }
        };
        let states = Vec::from_iter(self.entries(calls).iter().take(SHOWN_INTERFACES).map(state));
        if !states.is_empty() {
            states.join("; ")
        } else if calls.derived.interfaces.is_empty() {
            "--enable or --no-derive leaves out the derived calls, and the rest may not lead there"
                .into()
        } else {
            "no device, family or file of the guest is known to lead there; a driver may need \
             --device, --module or --setup, or --enable may leave its calls out"
                .into()
        }
    }
}
