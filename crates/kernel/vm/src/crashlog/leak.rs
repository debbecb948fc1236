//! From kmemleak's listing of objects to one report for each place that leaks.

use std::collections::BTreeMap;
use std::ops::Range;

use kernel_protocol::leaks::TASK_NAME;

use crate::crashlog::headline::{LEAK, LEAK_HEADLINE, Shape};
use crate::crashlog::{Kind, Report, frames, pattern};

/// Of one object. kmemleak prints about twenty.
const MAX_LINES: usize = 64;
const MAX_LINE: usize = 256;

/// An object that nothing was seen to point to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orphan {
    pub addresses: Range<u64>,
    /// When it was allocated.
    pub jiffies: u64,
    lines: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Leak {
    pub report: Report,
    /// The request that allocated the object, by its number since the snapshot, if that is known.
    pub request: Option<usize>,
}

impl Orphan {
    /// In the order of their allocation. One that has no stack gives no report, but may hold others.
    pub fn all_in(listing: &str) -> Vec<Self> {
        let heading =
            pattern!(r"^unreferenced object (?:\(\w+\) )?0x([0-9a-f]{1,16}) \(size (\d{1,12})\):$");
        let mut all = Vec::<Self>::new();
        for line in listing.lines() {
            // Linux 6.1 puts a hash of its address before each frame.
            let line = pattern!(r"^( +)\[<[^>]*>\] ").replace(line, "$1");
            if let Some(found) = heading.captures(&line) {
                let start = u64::from_str_radix(&found[1], 16).unwrap_or(0);
                all.push(Self {
                    addresses: start..start.saturating_add(found[2].parse().unwrap_or(0)),
                    jiffies: 0,
                    lines: vec![line.to_string()],
                });
            } else if let Some(last) = all.last_mut()
                && line.starts_with(' ')
                && last.lines.len() < MAX_LINES
            {
                last.lines.push(frames::printable(&line, MAX_LINE));
            }
        }
        let time = pattern!(r#"^  comm .*, jiffies (\d+)(?: \(age [\d.]+s\))?$"#);
        for orphan in &mut all {
            let mut lines = orphan.lines.iter();
            let jiffies = lines.find_map(|line| time.captures(line)?[1].parse().ok());
            orphan.jiffies = jiffies.unwrap_or(0);
        }
        all
    }

    /// Whether two listings show one object.
    pub fn is(&self, other: &Self) -> bool {
        (&self.addresses, self.jiffies) == (&other.addresses, other.jiffies)
    }

    /// The function that allocated it, and its frame.
    fn allocator(&self) -> Option<(String, &str)> {
        let lines = Vec::from_iter(self.lines.iter().map(String::as_str));
        let stack = frames::stack(Shape::Leak, &lines);
        frames::blamed(&stack).map(|it| (it.name.clone(), it.code))
    }

    fn request(&self) -> Option<usize> {
        let name = self.lines.get(1)?.strip_prefix("  comm \"")?;
        name.strip_prefix(TASK_NAME)?
            .split_once('"')?
            .0
            .parse()
            .ok()
    }
}

/// `words` gives an object's contents. What is lost only because another lost object holds the
/// pointer to it is no leak of its own.
pub fn leaks(orphans: &[Orphan], words: impl FnMut(&Orphan) -> Vec<u64>) -> Vec<Leak> {
    let mut places = Vec::<((String, &str), Vec<&Orphan>)>::new();
    for root in roots(orphans, words) {
        let Some(place) = root.allocator() else {
            continue;
        };
        match places.iter_mut().find(|it| it.0 == place) {
            Some((_, all)) => all.push(root),
            None => places.push((place, vec![root])),
        }
    }
    let leak = |((function, _), all): ((String, &str), Vec<&Orphan>)| {
        let shown = (all.iter().find(|it| it.request().is_some())).unwrap_or(&all[0]);
        let mut text = format!("{LEAK_HEADLINE}\n{}\n", shown.lines.join("\n"));
        if all.len() > 1 {
            text += &format!(
                "\nAt least {} objects from this place were lost.\n",
                all.len()
            );
        }
        Leak {
            report: Report {
                title: format!("{LEAK} in {function}"),
                kind: Kind::Leak,
                text,
            },
            request: shown.request(),
        }
    };
    places.into_iter().map(leak).collect()
}

/// Those that no other points to, and then the oldest of each ring that these do not lead to.
fn roots(orphans: &[Orphan], words: impl FnMut(&Orphan) -> Vec<u64>) -> Vec<&Orphan> {
    let starts = orphans.iter().map(|it| it.addresses.start);
    let by_start = BTreeMap::from_iter(starts.zip(0..));
    let holder = |word: u64| {
        let (_, &index): (_, &usize) = by_start.range(..=word).next_back()?;
        orphans[index].addresses.contains(&word).then_some(index)
    };
    let targets = |(own, words): (usize, Vec<u64>)| {
        Vec::from_iter(words.into_iter().filter_map(holder).filter(|&it| it != own))
    };
    let targets = Vec::from_iter(orphans.iter().map(words).enumerate().map(targets));
    let mut is_target = vec![false; orphans.len()];
    (targets.iter().flatten()).for_each(|&it| is_target[it] = true);

    let mut candidates = Vec::from_iter(0..orphans.len());
    candidates.sort_by_key(|&it| is_target[it]);
    let (mut is_reached, mut roots) = (vec![false; orphans.len()], Vec::new());
    for candidate in candidates {
        if is_reached[candidate] {
            continue;
        }
        roots.push(candidate);
        let mut waiting = vec![candidate];
        while let Some(next) = waiting.pop() {
            // An older object may hang from a ring that was made later.
            roots.retain(|&it| it == candidate || it != next);
            if !std::mem::replace(&mut is_reached[next], true) {
                waiting.extend(&targets[next]);
            }
        }
    }
    roots.sort_unstable();
    roots.into_iter().map(|it| &orphans[it]).collect()
}

/// Functions that make objects of one kind for all of the kernel. The leak is their caller's.
pub(super) fn is_allocator(function: &str) -> bool {
    pattern!(
        r"(?x)^_*(?:
          kmemleak_\w+ | create_object\w* | slab_post_alloc_hook | do_k(?:malloc|realloc)\w* | kv?calloc\w*
        | v[mz]alloc\w* | vcalloc\w* | pcpu_alloc\w* | alloc_percpu\w* | kv?asprintf\w* | kv?memdup\w*
        | kvrealloc\w* | strndup_user | sock_k(?:malloc|memdup) | devm_k\w+ | mempool_\w+ | bitmap_z?alloc\w*
        | (?:(?:netdev|napi|dev|sock|sk_stream)_)?alloc_(?:send_p?)?skb\w* | (?:napi_|slab_)?build_skb\w*
        | skb_(?:clone|copy\w*) | pskb_(?:copy\w*|expand_head) | sock_[wo]malloc | netlink_alloc_large_skb
        | (?:gen|n)lmsg_new | sk_(?:prot_)?alloc | dst_alloc | prepare_(?:kernel_)?creds?
        | alloc_(?:empty_)?file\w* | alloc_inode | new_inode\w* | d_alloc\w* | alloc_netdev_mqs
        | kobject_set_name\w* | dev_set_name | radix_tree_\w+ | xas?_\w+ | id[ar]_\w+
        )$"
    )
    .is_match(function)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::crashlog::Site;

    fn object(address: u64, task: &str, stack: &[&str]) -> String {
        let frames = String::from_iter(stack.iter().map(|it| format!("    {it}+0x10/0x80\n")));
        format!(
            "unreferenced object {address:#x} (size 64):\n  comm \"{task}\", pid 7, jiffies 900\n  \
             hex dump (first 32 bytes):\n    61 61 61 61  aaaa\n  backtrace (crc 5d1c):\n    \
             kmemleak_alloc+0x4a/0x90\n    __kmalloc_cache_noprof+0x2d/0x3b\n{frames}"
        )
    }

    /// Object `n` lies at `(n + 1) << 8`, and is allocated by `f{n}`.
    fn titles(count: u64, pointers: &[(u64, u64)]) -> Vec<String> {
        let objects = (0..count).map(|it| object((it + 1) << 8, "x", &[&format!("f{it}")]));
        let words = |orphan: &Orphan| {
            let own = pointers
                .iter()
                .filter(|it| (it.0 + 1) << 8 == orphan.addresses.start);
            own.map(|it| ((it.1 + 1) << 8) + 8).collect()
        };
        let found = leaks(&Orphan::all_in(&String::from_iter(objects)), words);
        Vec::from_iter(
            found
                .into_iter()
                .map(|it| it.report.title.replace("memory leak in ", "")),
        )
    }

    #[test]
    fn each_place_gives_one_report_that_names_the_allocators_caller() {
        let listing = [
            object(0x100, "kworker/0:1", &["label.part.0", "one"]),
            object(0x200, "program-41", &["label.part.0", "other"]),
            object(
                0x300,
                "init",
                &["__alloc_skb", "sock_alloc_send_pskb", "send"],
            ),
        ];
        let found = leaks(&Orphan::all_in(&listing.concat()), |_| Vec::new());
        let told = Vec::from_iter(found.iter().map(|it| (&*it.report.title, it.request)));
        let expected = [
            ("memory leak in label", Some(41)),
            ("memory leak in send", None),
        ];
        assert_eq!(told, expected);
        assert!(found[0].report.text.contains("2 objects"));
        for Leak { report, .. } in found {
            assert_eq!(
                Site::of("", &report.text, str::to_owned).0.title,
                report.title
            );
        }
    }

    #[test]
    fn the_listing_of_linux_6_1_is_read() {
        let listing = "unreferenced object 0xffff888001000000 (size 8):\n  \
            comm \"a\", pid 7, jiffies 4294940000 (age 6.120s)\n  backtrace:\n    \
            [<00000000a1b2c3d4>] kmalloc_trace+0x27/0xb0\n    [<(____ptrval____)>] label+0x1/0x9\n";
        let orphans = Orphan::all_in(listing);
        assert_eq!(orphans[0].jiffies, 4294940000);
        assert_eq!(
            orphans[0].allocator(),
            Some(("label".into(), "label+0x1/0x9"))
        );
    }

    #[test]
    fn what_a_lost_object_points_to_is_no_leak_of_its_own() {
        assert_eq!(titles(3, &[(0, 0)]), ["f0", "f1", "f2"]);
        assert_eq!(titles(4, &[(2, 0), (0, 1)]), ["f2", "f3"]);
        assert_eq!(titles(3, &[(0, 1), (1, 0), (1, 2)]), ["f0"]);
        assert_eq!(titles(3, &[(1, 2), (2, 1), (2, 0)]), ["f1"]);
    }

    #[test]
    fn a_damaged_listing_gives_plain_text_or_nothing() {
        let mut rng = program::Rng::seed_from_u64(1);
        let whole = object(u64::MAX - 8, "program-1", &["f"]) + &object(0, "x", &["g"]);
        for _ in 0..500 {
            let mut bytes = whole.clone().into_bytes();
            for _ in 0..4 {
                let at = rng.random_range(0..bytes.len());
                bytes[at] = rng.random();
            }
            let orphans = Orphan::all_in(&String::from_utf8_lossy(&bytes));
            for Leak { report, .. } in leaks(&orphans, |_| vec![0, u64::MAX - 1]) {
                let is_plain = |c| matches!(c, ' '..='~' | '\n');
                assert!((report.title + &report.text).chars().all(is_plain));
            }
        }
    }
}
