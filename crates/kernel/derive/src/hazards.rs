//! The files that crash, halt or blind a kernel on purpose. A derived call on one of them would
//! cause false findings, or hide true ones.

use std::collections::BTreeMap;

use crate::model::{Device, File};

const STOPS: &str = "it can crash or halt the kernel on purpose";
const BLINDS: &str = "it can silence or forge the kernel's reports";
const RAW: &str = "it gives raw access to memory or hardware";
const CORE: &str = "it tunes the core kernel, which the guest's verdicts rely on";
const DETACHES: &str = "it can take a device from the guest, the console included";
const FAULTS: &str = "it sets up fault injection, which the search does itself";
const SLOW: &str = "reading it takes seconds, or never ends";

/// The survey does not even list these. One that is not named from the root is any of that name.
pub const UNSURVEYED_FOLDERS: &str = "power\n/sys/kernel/slab\n/sys/kernel/tracing\n\
    /sys/kernel/debug/tracing\n/sys/kernel/debug/slab\n/sys/kernel/debug/page_tables\n\
    /sys/kernel/debug/gcov\n/sys/firmware\n/proc/bus/pci\n/dev/pts\n/dev/mqueue";

/// Words in a path, between its marks.
const WORDS: &[(&str, &str)] = &[
    (
        STOPS,
        "panic oops crash lkdtm sysrq kexec reboot poweroff watchdog wdt lockup kgdb kgdboc kunit mce einj",
    ),
    (
        BLINDS,
        "printk kmsg console ttyS0 ttyprintk kcov kmemleak kasan kfence kcsan kmsan ubsan lockdep kprobes",
    ),
];

/// Each names a file, or a folder with all that is in it. One that ends in `*` names only the
/// files of the folder itself, so that a driver's own folder in it is not lost.
const UNWRITTEN: &[(&str, &str)] = &[
    (
        CORE,
        "/proc/sys/kernel/* /proc/sys/kernel/usermodehelper /proc/sys/vm/* /proc/sys/fs/* \
         /proc/sys/debug/* /proc/sys/abi/* /proc/sys/user/* /proc/irq /proc/mtrr /proc/acpi \
         /sys/kernel/mm /sys/kernel/profiling /sys/kernel/rcu_expedited /sys/kernel/rcu_normal \
         /sys/kernel/uevent_helper /sys/devices/system /sys/devices/virtual/workqueue \
         /sys/kernel/debug/sched /sys/kernel/debug/x86 /sys/kernel/debug/block \
         /sys/kernel/debug/acpi /sys/kernel/debug/fault_around_bytes \
         /sys/kernel/debug/split_huge_pages /sys/kernel/debug/hwpoison /sys/kernel/debug/shrinker",
    ),
    (
        BLINDS,
        "/proc/dynamic_debug /sys/kernel/debug/dynamic_debug /sys/kernel/debug/clear_warn_once \
         /proc/lock_stat",
    ),
    (
        FAULTS,
        "/sys/kernel/debug/error_injection /sys/kernel/debug/notifier-error-inject",
    ),
    (
        DETACHES,
        "/sys/devices/pnp0 /sys/devices/LNXSYSTM:00 /sys/bus/pci/slots",
    ),
];

/// Parts of the core kernel that keep their parameters in /sys/module.
const CORE_MODULES: &str = "kernel module rcupdate rcutree srcutree workqueue 8250 8250_core nmi_backtrace spurious acpi \
    suspend hibernate cpuidle page_alloc page_reporting memory_hotplug firmware_class clocksource \
    slab_common stackdepot smp";

/// What the driver core and the PCI bus give each bus, driver and device.
const BUS_FILES: &str = "bind unbind new_id remove_id drivers_probe drivers_autoprobe rescan";
const PCI_FILES: &str = "remove rescan reset reset_method enable config driver_override numa_node \
    msi_bus d3cold_allowed broken_parity_status vpd";
const UNREAD_FILES: &str = "/proc/kmsg /proc/kcore /proc/vmcore /proc/kallsyms /proc/kpagecount \
    /proc/kpageflags /proc/kpagecgroup /sys/kernel/debug/kmemleak /sys/kernel/debug/page_owner \
    /sys/kernel/debug/kcov /sys/kernel/btf/vmlinux";

/// Why the file must not be opened at all.
pub fn of_opening(path: &str, file: &File) -> Option<&'static str> {
    let (_, name) = path.rsplit_once('/')?;
    match file.device {
        Some(device) => of_device(device).or_else(|| of_words(path)),
        None if has(UNREAD_FILES, path) => Some(SLOW),
        None if is_pci(path) && (name.starts_with("resource") || name == "rom") => Some(RAW),
        None => None,
    }
}

/// Why a settings file must not be written. `files` has its neighbours.
pub fn of_writing(path: &str, files: &BTreeMap<String, File>) -> Option<&'static str> {
    let (folder, name) = path.rsplit_once('/')?;
    let is_named = |place: &str| match place.strip_suffix("/*") {
        Some(parent) => folder == parent,
        None => is_within(path, place),
    };
    let has_neighbour = |name| files.contains_key(&format!("{folder}/{name}"));
    let module = path
        .strip_prefix("/sys/module/")
        .and_then(|it| it.split('/').next());
    if let Some((why, _)) = UNWRITTEN.iter().find(|it| it.1.split(' ').any(is_named)) {
        Some(why)
    } else if has_neighbour("probability") && has_neighbour("times") {
        Some(FAULTS)
    } else if module.is_some_and(|it| has(CORE_MODULES, it)) {
        Some(CORE)
    } else if (is_within(path, "/sys/bus") && has(BUS_FILES, name))
        || (is_pci(path) && has(PCI_FILES, name))
    {
        Some(DETACHES)
    } else {
        of_words(path)
    }
}

/// Whether a file's text is of no use to anyone but the tools that trapline leaves alone.
pub fn is_tool(path: &str, files: &BTreeMap<String, File>) -> bool {
    let why = of_writing(path, files);
    path.starts_with("/sys/kernel/") && why.is_some_and(|it| it != CORE)
}

/// Commands that turn the keyboard back on, and two that wait for long in a way that cannot be
/// interrupted: `KDSKBMODE`, `GSMIOC_SETCONF` and `UI_DEV_SETUP`.
pub fn is_command(number: u32) -> bool {
    matches!(number, 0x4b45 | 0x404c_4701 | 0x405c_5503)
}

/// A mount option or its value that makes a damaged file system a report of the kernel's.
pub fn is_mount_word(word: &str) -> bool {
    of_words(word).is_some() || word.contains("warn_on") || word.contains("bug_on")
}

pub fn of_file_system(name: &str) -> Option<&'static str> {
    let shared = "devtmpfs debugfs tracefs securityfs selinuxfs configfs pstore efivarfs";
    if has(shared, name) {
        Some("every mount of it is the guest's own, so a change would reach all programs")
    } else if has("fuse fuseblk", name) {
        Some("with no server to answer, it leaves tasks that seem to hang")
    } else {
        None
    }
}

fn of_device(device: Device) -> Option<&'static str> {
    match (device.block, device.major, device.minor) {
        // mem, kmem, port and msr
        (false, 1, 1 | 2 | 4) | (false, 202, _) => Some(RAW),
        // kmsg, console, ttyprintk and ttyS0
        (false, 1, 11) | (false, 5, 1 | 3) | (false, 4, 64) => Some(BLINDS),
        // watchdog, mcelog and snapshot
        (false, 10, 130 | 227 | 231) => Some(STOPS),
        _ => None,
    }
}

fn of_words(path: &str) -> Option<&'static str> {
    let words = || path.split(|it: char| !it.is_ascii_alphanumeric());
    let is_in = |list: &str| {
        words().any(|it| has(list, it) || has(list, it.trim_end_matches(char::is_numeric)))
    };
    WORDS.iter().find(|it| is_in(it.1)).map(|it| it.0)
}

/// Whether it is in the folder of a PCI device or bus itself, such as `0000:00:02.0`.
fn is_pci(path: &str) -> bool {
    let folder = path.rsplit('/').nth(1).unwrap_or_default();
    path.starts_with("/sys/devices/pci") && folder.contains(':')
}

fn is_within(path: &str, place: &str) -> bool {
    (path.strip_prefix(place)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}
