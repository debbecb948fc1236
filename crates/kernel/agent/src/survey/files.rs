//! The device nodes and settings files of a survey.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use kernel_protocol::survey::{CONFIG_ITEM, CONFIGFS, CONTENT, FILE};

use super::Records;

/// /proc/net is a link, and links are not followed.
const ROOTS: [&str; 4] = ["/dev", "/proc", "/proc/net", "/sys"];
/// Of the entries of one folder that differ only in the number at their end.
const INSTANCES: usize = 2;
const DEEPEST: usize = 14;
/// Each level of configfs may take an item of its own.
const DEEPEST_ITEM: usize = 9;
const CONTENT_BYTES: usize = 200;

/// Returns the settings files whose content is worth reading.
pub fn list(records: &mut Records, left_out: &[&str]) -> Vec<String> {
    let mut walk = Walk::new(records, left_out, false);
    ROOTS.iter().for_each(|root| walk.folder(root));
    walk.settings
}

pub fn list_configfs(records: &mut Records) -> Vec<String> {
    let mut walk = Walk::new(records, &[], true);
    walk.folder(CONFIGFS);
    walk.settings
}

pub fn read(records: &mut Records, paths: &[String]) {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    for path in paths {
        let mut content = [0; CONTENT_BYTES];
        if let Ok(length) = options.open(path).and_then(|mut it| it.read(&mut content)) {
            records.add(CONTENT, &[path.as_bytes(), b"\0", &content[..length]]);
        }
    }
}

struct Walk<'a> {
    records: &'a mut Records,
    left_out: &'a [&'a str],
    makes_items: bool,
    settings: Vec<String>,
}

impl<'a> Walk<'a> {
    fn new(records: &'a mut Records, left_out: &'a [&'a str], makes_items: bool) -> Self {
        Self {
            records,
            left_out,
            makes_items,
            settings: Vec::new(),
        }
    }

    fn folder(&mut self, folder: &str) {
        let depth = folder.matches('/').count();
        if self.makes_items && depth < DEEPEST_ITEM {
            let _ = fs::create_dir(format!("{folder}/{CONFIG_ITEM}"));
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.filter_map(|entry| {
            let kind = entry.file_type().ok().filter(|it| !it.is_symlink())?;
            Some((entry.file_name().into_string().ok()?, kind, entry))
        }));
        entries.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
        let mut instances = BTreeMap::<&str, usize>::new();
        for (name, kind, entry) in &entries {
            let path = format!("{folder}/{name}");
            let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
            let is_process = folder == "/proc" && stem.is_empty();
            let count = instances.entry(stem).or_default();
            *count += 1;
            // Numbered devices of one name may do different things, as a control node does.
            let most = if folder.starts_with("/dev") {
                2 * INSTANCES
            } else {
                INSTANCES
            };
            if is_process || (*count > most && !kind.is_file()) {
                continue;
            }
            if !kind.is_dir() {
                entry
                    .metadata()
                    .into_iter()
                    .for_each(|it| self.file(&path, &it));
            } else if depth < DEEPEST && !self.is_left_out(&path) {
                self.folder(&path);
            }
        }
    }

    /// A folder that is not named from the root stands for each of that name.
    fn is_left_out(&self, path: &str) -> bool {
        let name = path.rsplit('/').next();
        let mut all = self.left_out.iter();
        path == CONFIGFS || all.any(|it| *it == path || Some(*it) == name)
    }

    fn file(&mut self, path: &str, metadata: &fs::Metadata) {
        let (mode, device) = (metadata.mode(), metadata.rdev());
        let numbers = [mode, libc::major(device), libc::minor(device)].map(u32::to_le_bytes);
        (self.records).add(FILE, &[numbers.as_flattened(), path.as_bytes()]);
        let is_setting = metadata.is_file() && mode & 0o222 != 0 && mode & 0o444 != 0;
        // Each device has a `uevent`, and what it holds is not what it takes.
        if is_setting && !path.ends_with("/uevent") {
            self.settings.push(path.into());
        }
    }
}
