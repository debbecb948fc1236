//! Turns a bare kernel into a system that can be fuzzed.

use std::ffi::CStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use kernel_protocol::boot::SETUP_FILE;

use crate::sys;

/// With `nokaslr`, the kernel's text lies this far above its physical address.
const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;

/// Through these, a call could forge or silence the console, or write to raw memory.
const HIDDEN_DEVICES: [&str; 5] = ["console", "kmsg", "mem", "port", "ttyS0"];

pub fn mount(kind: &CStr, target: &CStr, options: &CStr) -> Result<(), String> {
    let _ = sys::mkdir(target);
    sys::mount(kind, target, 0, options)
        .map(drop)
        .map_err(|errno| {
            format!(
                "cannot mount {} (errno {errno}); is it built in?",
                kind.to_string_lossy()
            )
        })
}

pub fn mount_all() -> Result<(), String> {
    mount(c"devtmpfs", c"/dev", c"")?;
    mount(c"sysfs", c"/sys", c"")?;
    // Calls that need one of these are disabled where it is missing.
    let _ = mount(c"debugfs", c"/sys/kernel/debug", c"");
    let _ = mount(c"configfs", c"/sys/kernel/config", c"");
    let _ = mount(c"devpts", c"/dev/pts", c"ptmxmode=666");
    let _ = mount(c"mqueue", c"/dev/mqueue", c"");
    let _ = mount(c"bpf", c"/sys/fs/bpf", c"");
    Ok(())
}

pub fn tune() {
    // Reports need the information level, but booting with it costs a slow console's time.
    sys::tune(c"/proc/sys/kernel/printk", "7 4 1 7");
    // Stops the guest in the guilty program. A warning while booting is no reason not to fuzz.
    sys::tune(c"/proc/sys/kernel/panic_on_warn", "1");
    // A `WARN_ON_ONCE` that fired while booting would stay silent.
    sys::tune(c"/sys/kernel/debug/clear_warn_once", "1");
    // A worker that faults is routine.
    sys::tune(c"/proc/sys/debug/exception-trace", "0");
    sys::tune(c"/proc/sys/vm/oom_dump_tasks", "0");
    // Later than the agent's own verdict, so that this is left with the kernel's threads.
    sys::tune(c"/proc/sys/kernel/hung_task_timeout_secs", "40");
    // As on any distribution. Making a device still takes power over the caller's network.
    let _ = fs::set_permissions("/dev/net/tun", fs::Permissions::from_mode(0o666));
}

/// Whether the kernel has KCSAN. A race does it no damage, so its report must not end the guest.
/// The host still notices every other warning.
pub fn prepare_for_races(turn_on: bool) -> bool {
    const CONTROL: &str = "/sys/kernel/debug/kcsan";
    let has_kcsan = Path::new(CONTROL).exists();
    if has_kcsan {
        sys::tune(c"/proc/sys/kernel/panic_on_warn", "0");
    }
    if has_kcsan && turn_on {
        let _ = fs::write(CONTROL, "on");
    }
    has_kcsan
}

pub fn run_setup() -> Result<(), String> {
    if !Path::new(SETUP_FILE).exists() {
        return Ok(());
    }
    match Command::new(SETUP_FILE).stdin(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("the set-up program failed ({status})")),
        Err(error) => Err(format!("the set-up program cannot start: {error}")),
    }
}

pub fn hide_devices() {
    for name in HIDDEN_DEVICES {
        let _ = fs::remove_file(Path::new("/dev").join(name));
    }
}

pub fn processors() -> u64 {
    let figures = fs::read_to_string("/proc/stat").unwrap_or_default();
    let is_one = |line: &&str| line.starts_with("cpu") && !line.starts_with("cpu ");
    figures.lines().filter(is_one).count() as u64
}

/// Counts what the kernel and its sanitisers keep for themselves too.
pub fn memory_megabytes() -> u64 {
    let ranges = physical_ranges(" : System RAM").into_iter();
    ranges.map(|(start, end)| end - start).sum::<u64>() >> 20
}

pub fn taints() -> u64 {
    let text = fs::read_to_string("/proc/sys/kernel/tainted").unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

/// From /proc/iomem, since reading /proc/kallsyms takes seconds under emulation.
pub fn kernel_text() -> Result<(u64, u64), String> {
    match physical_ranges(" : Kernel code").first() {
        Some((start, end)) => Ok((KERNEL_MAP | start, KERNEL_MAP | end)),
        None => Err("/proc/iomem does not say where the kernel's text is".into()),
    }
}

/// The start and the end of each line of /proc/iomem that ends in `label`.
fn physical_ranges(label: &str) -> Vec<(u64, u64)> {
    let resources = fs::read_to_string("/proc/iomem").unwrap_or_default();
    let address = |hex: &str| u64::from_str_radix(hex, 16).ok();
    let range = |line: &str| {
        let (first, last) = line.trim().strip_suffix(label)?.split_once('-')?;
        Some((address(first)?, address(last)?.checked_add(1)?))
    };
    resources.lines().filter_map(range).collect()
}
