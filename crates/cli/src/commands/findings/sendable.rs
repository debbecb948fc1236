//! Takes out of a kernel finding's texts what means nothing to their reader: this machine's paths,
//! and the trace that the kernel prints again when it panics.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kernel::repro::{Carried, Header};
use regex::{Captures, Regex};

use crate::output::note;

/// The folders at the top of Linux, by which a path within it is known.
const TOP_FOLDERS: &str = "arch block certs crypto drivers fs include init io_uring ipc kernel \
    lib mm net rust samples security sound tools virt";

static SOURCE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(^|[\s(\[=])((?:/|\.\./)\S*\.(?:[chS]|rs))(:\d)").expect("it is well formed")
});

/// The report as far as the end of its first copy.
pub fn without_repeats(report: &str) -> String {
    let mut has_trace = false;
    let is_first_copy = |line: &&str| {
        has_trace |= line.starts_with("Call Trace:");
        let repeats = line.starts_with("Kernel panic - ") || line.starts_with("---[ end trace");
        !(has_trace && repeats || line.starts_with("Source lines are missing:"))
    };
    Vec::from_iter(report.lines().take_while(is_first_copy)).join("\n")
}

/// Source files get their paths within the tree, and those of a module outside it their names.
/// `trees` are where the kernel's source may have been.
pub fn with_relative_sources(report: &str, trees: &[PathBuf]) -> String {
    let relative = |found: &Captures<'_>| {
        let path = Path::new(&found[2]);
        let within = trees.iter().find_map(|it| path.strip_prefix(it).ok());
        let shown = within.map_or_else(|| guess_within_tree(path), Path::to_owned);
        format!("{}{}{}", &found[1], shown.display(), &found[3])
    };
    SOURCE_PATH.replace_all(report, relative).into()
}

/// A user's own folders may be named `kernel` or `net` too, so only an unbroken run of such names
/// counts, close to the file.
fn guess_within_tree(path: &Path) -> PathBuf {
    const DEEPEST: usize = 4;
    let parts = Vec::from_iter(path.iter());
    let is_top = |at: &usize| TOP_FOLDERS.split(' ').any(|it| parts[*at] == it);
    let last = parts.len().saturating_sub(1);
    let mut start = (last.saturating_sub(DEEPEST)..last).rfind(is_top);
    while let Some(above) = start.and_then(|it| it.checked_sub(1)).filter(is_top) {
        start = Some(above);
    }
    PathBuf::from_iter(&parts[start.unwrap_or(last)..])
}

/// Each of `files` by its name alone.
pub fn with_file_names(text: &str, files: &[PathBuf]) -> String {
    let mut files = Vec::from_iter(files.iter().filter(|it| it.is_absolute()));
    files.sort_by_key(|it| std::cmp::Reverse(it.as_os_str().len()));
    files.into_iter().fold(text.into(), |text, file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        text.replace(&*file.to_string_lossy(), &name)
    })
}

/// The options that are set, which is all that `allnoconfig` needs. Those that name a file of this
/// machine are left out.
pub fn options_set(config: &str) -> String {
    let lines = config.lines().filter(|it| it.starts_with("CONFIG_"));
    let of_host = [
        "CONFIG_INITRAMFS_SOURCE=",
        "CONFIG_EXTRA_FIRMWARE_DIR=",
        "CONFIG_MODULE_SIG_KEY=",
        "CONFIG_SYSTEM_TRUSTED_KEYS=",
        "CONFIG_SYSTEM_REVOCATION_KEYS=",
        "CONFIG_SYSTEM_BLACKLIST_HASH_LIST=",
        "CONFIG_UNUSED_KSYMS_WHITELIST=",
        "CONFIG_BOOT_CONFIG_EMBED_FILE=",
        "CONFIG_ACPI_CUSTOM_DSDT_FILE=",
    ];
    let is_of_host =
        |line: &&str| line.contains("\"/") && of_host.iter().any(|it| line.starts_with(it));
    Vec::from_iter(lines.filter(|it| !is_of_host(it))).join("\n")
}

/// A reproducer that carries its descriptions, and names its other files without their folders.
/// `derived` are the campaign's.
pub fn portable(text: &str, header: &Header, derived: &derive::Texts) -> (String, Header) {
    let mut own = header.clone();
    if own.derived.is_empty() {
        own.derived = derived.needed_by(text);
    }
    if own.carried.is_empty() {
        match Carried::of(&own.descriptions, derived, text) {
            Ok(carried) => own.carried = carried,
            Err(error) => note(&base::with_help(
                format!("warning: the program needs descriptions that cannot be read: {error}"),
                "run `trapline repro --again` with --descriptions, or the reader has only the C",
            )),
        }
    }
    own.descriptions.clear();
    let guest = &mut own.needs.guest;
    for file in guest.modules.iter_mut().chain(&mut guest.setup) {
        *file = file.file_name().unwrap_or_default().into();
    }
    if own == *header {
        return (text.into(), own);
    }
    let is_heading = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let programs = text.lines().skip_while(is_heading);
    let programs = String::from_iter(programs.flat_map(|line| [line, "\n"]));
    (own.to_text() + &programs, own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_given_once() {
        for (log, frame) in [
            (
                include_str!("../../../../kernel/vm/tests/logs/warn.log"),
                "RIP: 0010:canary_warn",
            ),
            (
                include_str!("../../../../kernel/vm/tests/logs/sequence.log"),
                "RIP: 0010:canary_fire",
            ),
            (
                include_str!("../../../../kernel/vm/tests/logs/use-after-free.log"),
                "Call Trace:",
            ),
        ] {
            let once = without_repeats(log);
            assert_eq!(once.matches(frame).count(), 1, "{once}");
            assert!(once.contains("</TASK>") && !once.contains("Kernel panic"));
        }
        let panic = "Kernel panic - not syncing: oh\nCall Trace:\n f+0x1/0x2";
        assert_eq!(without_repeats(panic), panic);
    }

    #[test]
    fn sources_lose_the_folders_of_this_machine() {
        let trees = ["/home/me/kernel/tree".into()];
        for (line, shown) in [
            (
                "at /home/me/kernel/tree/a/b/c.c:7 f+0x1",
                "at a/b/c.c:7 f+0x1",
            ),
            (
                " f+0x1 /home/me/kernel/v6/net/ipv4/tcp.c:7",
                " f+0x1 net/ipv4/tcp.c:7",
            ),
            (
                " f+0x1 /old/drivers/net/tun.c:7 [inline]",
                " f+0x1 drivers/net/tun.c:7 [inline]",
            ),
            ("BUG at /home/me/work/finch.c:7!", "BUG at finch.c:7!"),
            (" f+0x1/0x2 fs/ioctl.c:7", " f+0x1/0x2 fs/ioctl.c:7"),
        ] {
            assert_eq!(with_relative_sources(line, &trees), shown);
        }
    }
}
