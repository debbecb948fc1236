//! Files in /sys, /proc, debugfs and configfs.
//!
//! There are thousands. A folder that has any to write gets one call to write and one to read,
//! and the other files are read by a few calls for whole trees.

use std::collections::{BTreeMap, BTreeSet};

use kernel_protocol::survey::{CONFIG_ITEM, CONFIGFS};

use super::devices::{drivers_of, without_numbers};
use super::lines::number_options;
use super::page::{Page, member};
use super::{Derived, InterfaceKind};
use crate::hazards;
use crate::model::{File, Line, Model};

/// Truth values and small numbers, which not every parser takes with zeros before them.
const USUAL_WORDS: [&str; 8] = ["0", "1", "2", "3", "8", "64", "-1", "4096"];
const MOST_WORDS: usize = 16;
/// Trees that are too large for one call.
const LARGE_TREES: [&str; 4] = [
    "/sys/devices",
    "/sys/devices/virtual",
    "/sys/kernel",
    "/sys/kernel/debug",
];

#[derive(Default)]
struct Folder<'m> {
    /// By name: each instance of the file.
    written: BTreeMap<&'m str, Vec<&'m str>>,
    read: Vec<&'m str>,
}

pub fn add(model: &Model, derived: &mut Derived) {
    let mut folders = BTreeMap::<String, Folder<'_>>::new();
    let mut refused = BTreeMap::<(&str, &str), Vec<String>>::new();
    let mut read = Vec::new();
    for (path, file) in model.files.iter().filter(|it| it.1.device.is_none()) {
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        let is_written = file.writable && name != "uevent";
        let hazard = hazards::of_opening(path, file);
        let is_read = file.readable && !hazards::is_tool(path, &model.files);
        read.extend((is_read && hazard.is_none()).then_some(&**path));
        match hazard.or_else(|| is_written.then(|| hazards::of_writing(path, &model.files))?) {
            Some(why) => refused
                .entry((tree_of(path), why))
                .or_default()
                .push(path.clone()),
            None if is_written => {
                let folder = folders.entry(folder_of(parent)).or_default();
                folder.written.entry(name).or_default().push(path);
            }
            None => {}
        }
    }
    let mut seen = BTreeSet::new();
    for path in read
        .into_iter()
        .filter(|it| seen.insert(without_numbers(it)))
    {
        let own = folder_of(path.rsplit_once('/').unwrap_or_default().0);
        let has_own = folders.get(&own).is_some_and(|it| !it.written.is_empty());
        let name = if has_own {
            own
        } else {
            without_numbers(tree_of(path))
        };
        folders.entry(name).or_default().read.push(path);
    }
    for (name, folder) in &folders {
        let interface = derived.describe(model, (InterfaceKind::Settings, name), name, |page| {
            page.folder(folder)
        });
        let members = BTreeSet::from_iter(folder.written.values().flatten().chain(&folder.read));
        interface.members = members.into_iter().map(|&it| it.into()).collect();
    }
    for ((tree, why), paths) in refused {
        let name = match &paths[..] {
            [only] => only.clone(),
            _ => format!("{tree}/..."),
        };
        derived
            .list(InterfaceKind::Settings, &name, Err(why.into()))
            .members = paths;
    }
}

/// All of a configfs subsystem is one folder, since its items must be made first.
fn folder_of(parent: &str) -> String {
    let subsystem = parent
        .strip_prefix(CONFIGFS)
        .and_then(|it| it.split('/').nth(1));
    subsystem.map_or_else(|| without_numbers(parent), |it| format!("{CONFIGFS}/{it}"))
}

/// The folder below /sys or /proc that the file is in, or a level further where that is large.
fn tree_of(path: &str) -> &str {
    let mut folders = path.match_indices('/').skip(1).map(|(at, _)| &path[..at]);
    let top = folders.next().unwrap_or_default();
    let mut tree = folders.next().unwrap_or(top);
    while LARGE_TREES.contains(&tree)
        && let Some(inner) = folders.next()
    {
        tree = inner;
    }
    tree
}

impl Page<'_> {
    fn folder(&mut self, folder: &Folder<'_>) {
        let after = self.items(folder);
        if !folder.written.is_empty() {
            let setting = self.declare("setting", |name| {
                format!(
                    "type {name}[PATH, TEXT] {{\n\tpath\tptr64[in, string[PATH]]\n\
                     \ttext\tptr64[in, TEXT]\n\tsize\tbytesize[text, int64]\n}}"
                )
            });
            let options = Vec::from_iter(folder.written.iter().map(|(name, paths)| {
                let (text, paths) = (
                    self.value(name, paths[0]),
                    self.strings(&format!("{name}_paths"), paths),
                );
                member(name, format!("{setting}[{paths}, {text}]"))
            }));
            let files = self.choice("files", &options);
            self.call(
                "syz_write_setting",
                "",
                format!("(setting ptr[in, {files}], {after})"),
            );
        }
        if !folder.read.is_empty() {
            let paths = self.strings("paths", &folder.read);
            self.call(
                "syz_read_setting",
                "",
                format!("(path ptr[in, string[{paths}]], {after})"),
            );
        }
    }

    /// Describes how to make and remove the folder's configfs items. Returns an argument that
    /// puts a call after that.
    fn items(&mut self, folder: &Folder<'_>) -> String {
        let paths = folder.written.values().flatten().chain(&folder.read);
        let items = paths
            .filter(|it| it.starts_with(CONFIGFS))
            .flat_map(|path| {
                path.match_indices(CONFIG_ITEM)
                    .map(|(at, name)| &path[..at + name.len()])
            });
        let items = Vec::from_iter(BTreeSet::from_iter(items));
        if items.is_empty() {
            return "after const[0]".into();
        }
        let (made, items) = (self.resource("made", "step"), self.strings("items", &items));
        let path = format!("path ptr[in, string[{items}]]");
        self.call("mkdir", "", format!("({path}, mode const[0]) {made}"));
        self.call("rmdir", "", format!("({path}, after {made})"));
        format!("after {made}")
    }

    /// Text like what the file held, and what the source says that it takes.
    fn value(&mut self, name: &str, path: &str) -> String {
        let (model, file): (_, &File) = (self.model, &self.model.files[path]);
        let own = drivers_of(model, path, file).flat_map(|it| &it.1.lines);
        let lines: Vec<&Line> = own
            .chain(model.settings.get(name).into_iter().flatten())
            .collect();
        let content = file.content.lines().next().unwrap_or_default().trim();
        let is_text = content
            .chars()
            .all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
        let words = content
            .split([' ', '\t', '[', ']'])
            .filter(|it| is_text && !it.is_empty());
        let mut words = Vec::from_iter(words.take(MOST_WORDS));
        let is_number = |word: &&str| word.parse::<i128>().is_ok() || word.starts_with("0x");
        let numbers = if words.iter().all(is_number) {
            words.len()
        } else {
            0
        };
        if numbers > 0 {
            words.clear();
        } else if words.len() > 1 {
            words.push(content);
        }
        if words.len() < 2 {
            words.extend(USUAL_WORDS);
        }
        let mut options = vec![member(
            "word",
            format!("stringnoz[{}]", self.strings("words", &words)),
        )];
        options.extend(number_options("int32"));
        if numbers > 1 {
            let entry = self.once("entry", |page| {
                page.sequence(
                    "entry",
                    &[
                        member("number", "fmt[hex, int32]"),
                        member("space", "stringnoz[\" \"]"),
                    ],
                )
            });
            options.push(member("numbers", format!("array[{entry}, {numbers}]")));
        } else if numbers == 0 {
            options.extend([member("text", "stringnoz"), member("bytes", "array[int8]")]);
        }
        options.extend(self.lines(name, &lines));
        self.once(&format!("{options:?}"), |page| {
            page.choice(&format!("{name}_value"), &options)
        })
    }
}
