//! The interfaces through which calls are likely to reach the code in focus.

use std::collections::BTreeSet;
use std::path::Path;

use derive::Interface;
use syzlang::CallId;

use super::Focus;
use crate::Calls;

/// The names of more files than this match by chance.
const MOST_NAMED_FILES: usize = 16;
/// A system call with more, such as `ioctl`, leads to other code with most of them.
const MOST_VARIANTS: usize = 16;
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
        if !self.lines.is_empty() {
            let written = self.written_entries(calls);
            self.likely_calls.extend(written);
        }
        self
    }

    /// For a diff: the groups that are named like a word of its files or of their folders, and the
    /// system calls that are defined in or near it.
    fn written_entries(&self, calls: &Calls) -> Vec<CallId> {
        let target = &calls.target;
        let few = self
            .files
            .iter()
            .filter(|_| self.files.len() <= MOST_NAMED_FILES);
        let words = few.flat_map(|it| words_of(it));
        let words = BTreeSet::from_iter(words);
        let ids = Vec::from_iter(target.call_ids().filter(|&id| !target[id].compat));
        let system_call = |id: CallId| target[id].name.split('$').next().unwrap_or_default();
        let is_defined_here = |id: CallId| {
            let name = system_call(id);
            self.names.contains_key(&format!("__x64_sys_{name}"))
                && ids.iter().filter(|&&it| system_call(it) == name).count() <= MOST_VARIANTS
        };
        let is_namesake = |id: CallId| {
            let group = target[id].group.trim_start_matches("net_");
            words.contains(group.trim_end_matches('s'))
        };
        let likely = ids.iter().copied();
        likely
            .filter(|&id| is_namesake(id) || is_defined_here(id))
            .collect()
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

/// Of a file's name and of its folder's, in the singular.
fn words_of(path: &str) -> impl Iterator<Item = &str> {
    let parts = path.rsplit('/').take(2);
    let words = parts.flat_map(|it| it.split(['_', '-', '.']));
    (words.map(|it| it.trim_end_matches('s'))).filter(|it| it.len() >= SHORTEST_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_the_words_of_its_file_and_its_folder() {
        let words = Vec::from_iter(words_of("sound/timers/seq_queue.c"));
        assert_eq!(words, ["seq", "queue", "timer"]);
    }
}
