//! What the user can say about a guest, and the checks on it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use base::{Error, Result};
use kbuild::Kernel;
use serde::{Deserialize, Serialize};

use super::qemu_program::qemu_program;

const MAX_CPUS: u32 = 64;
const MEMORY_MEGABYTES: std::ops::RangeInclusive<u64> = 128..=1 << 20;
const HANG_SECONDS: std::ops::RangeInclusive<u64> = 1..=3600;
/// The kernel cuts its command line at 2,047 bytes, and ours comes first.
const MAX_APPEND_BYTES: usize = 1500;

/// Parts of the names of devices that reach the host by themselves, with no backend of ours.
const HOST_DEVICES: [&str; 13] = [
    "vfio",
    "host",
    "mtp",
    "loader",
    "passthr",
    "9p",
    "redir",
    "ivshmem",
    "xen",
    "proxy",
    "u2f",
    "canokey",
    "ccid-card",
];
/// Parts of the names of properties that name something on the host, or another device.
const HOST_PROPERTIES: [&str; 9] = [
    "driver", "file", "dir", "path", "host", "chardev", "memdev", "netdev", "drive",
];

/// A campaign remembers these, so new fields need a default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestOptions {
    pub cpus: u32,
    pub memory_megabytes: u64,
    pub append: Vec<String>,
    pub devices: Vec<String>,
    /// Loaded in this order, before the set-up program runs.
    pub modules: Vec<PathBuf>,
    pub setup: Option<PathBuf>,
    pub blind: bool,
    pub sandbox: Sandbox,
    pub accelerator: Option<Accelerator>,
    /// How long a guest may be silent before it is examined.
    pub hang_seconds: u64,
    /// kmemleak tracks the guest's allocations, and each trial ends with a scan.
    pub leaks: bool,
    /// Receives a copy of what the guests print.
    #[serde(skip)]
    pub console_log: Option<PathBuf>,
}

impl Default for GuestOptions {
    fn default() -> Self {
        Self {
            cpus: 1,
            memory_megabytes: 2048,
            append: Vec::new(),
            devices: Vec::new(),
            modules: Vec::new(),
            setup: None,
            blind: false,
            sandbox: Sandbox::None,
            accelerator: None,
            // The kernel's own lockup detector speaks up within 25 s.
            hang_seconds: 45,
            leaks: false,
            console_log: None,
        }
    }
}

impl GuestOptions {
    /// Each parameter that is added to the kernel's command line, and its value if it has one.
    pub fn appended(&self) -> impl Iterator<Item = (&str, &str)> {
        let words = self.append.iter().flat_map(|text| text.split_whitespace());
        words.map(|word| word.split_once('=').unwrap_or((word, "")))
    }

    /// Why a guest of `kernel` with these options cannot look for leaks.
    pub fn leak_obstacle(&self, kernel: &Kernel) -> Option<String> {
        let config = kernel.config.as_ref();
        if config.is_some_and(|it| !it.is_built_in("DEBUG_KMEMLEAK")) {
            return Some(format!(
                "{} lacks CONFIG_DEBUG_KMEMLEAK",
                kernel.image.display()
            ));
        }
        let is_off = self.appended().any(|it| it == ("kmemleak", "off"));
        is_off.then(|| "`kmemleak=off` is on the kernel's command line".into())
    }

    pub fn check(&self) -> Result<()> {
        let refuse = |reason: String| Err(Error::bad_input(reason));
        if !(1..=MAX_CPUS).contains(&self.cpus) {
            return refuse(format!(
                "--cpus must be from 1 to {MAX_CPUS}, not {}",
                self.cpus
            ));
        }
        if !MEMORY_MEGABYTES.contains(&self.memory_megabytes) {
            let asked = self.memory_megabytes;
            return refuse(format!("--memory must be from 128M to 1024G, not {asked}M"));
        }
        if !HANG_SECONDS.contains(&self.hang_seconds) {
            return refuse("--hang-timeout must be from 1s to 1h".into());
        }
        let append = self.append.join(" ");
        if append.len() > MAX_APPEND_BYTES || append.contains(char::is_control) {
            return refuse(format!(
                "--append takes one line of at most {MAX_APPEND_BYTES} bytes"
            ));
        }
        self.devices
            .iter()
            .try_for_each(|device| check_device(device))
    }
}

fn check_device(device: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
    let is_word = |text: &str| !text.is_empty() && text.chars().all(plain);
    let mut parts = device.split(',');
    let name = parts.next().unwrap_or_default();
    let properties: Vec<_> = parts
        .map(|part| part.split_once('=').unwrap_or((part, "on")))
        .collect();
    let mentions = |text: &str, parts: &[&str]| {
        parts
            .iter()
            .any(|part| text.to_ascii_lowercase().contains(part))
    };
    if mentions(name, &HOST_DEVICES) || properties.iter().any(|p| mentions(p.0, &HOST_PROPERTIES)) {
        return Err(Error::bad_input(format!(
            "--device {device:?} would connect the guest to this machine"
        ))
        .help("only emulated devices with no backend are allowed, such as edu or e1000"));
    }
    if !is_word(name)
        || !properties
            .iter()
            .all(|(key, value)| is_word(key) && is_word(value))
    {
        return Err(Error::bad_input(format!(
            "--device {device:?} is not of the form NAME[,PROPERTY=VALUE...]"
        ))
        .help(format!(
            "`{} -device help` lists the names",
            qemu_program().display()
        )));
    }
    Ok(())
}

/// Who makes the calls, inside the guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sandbox {
    /// Root.
    #[default]
    None,
    /// A user with no capabilities.
    User,
    /// Root of new user, mount, network, IPC and UTS namespaces.
    Namespace,
}

impl FromStr for Sandbox {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text {
            "none" => Ok(Self::None),
            "user" => Ok(Self::User),
            "namespace" => Ok(Self::Namespace),
            _ => Err("expected none, user or namespace".into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accelerator {
    Kvm,
    Emulation,
}

impl Accelerator {
    /// Why KVM cannot be used here, as far as can be told without booting.
    pub fn kvm_obstacle() -> Option<String> {
        let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        if !processor
            .split_whitespace()
            .any(|flag| flag == "vmx" || flag == "svm")
        {
            return Some("the processor offers no hardware virtualisation".into());
        }
        let device = std::fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/kvm");
        device.err().map(|error| format!("/dev/kvm: {error}"))
    }
}

impl fmt::Display for Accelerator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Kvm => "KVM",
            Self::Emulation => "emulation",
        })
    }
}

impl FromStr for Accelerator {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text {
            "kvm" => Ok(Self::Kvm),
            "tcg" => Ok(Self::Emulation),
            _ => Err("expected kvm or tcg".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emulated_devices_are_allowed() {
        for device in [
            "edu",
            "e1000,mac=52:54:00:12:34:56",
            "virtio-rng-pci,max-bytes=64",
        ] {
            check_device(device).unwrap();
        }
    }

    #[test]
    fn devices_that_reach_the_host_are_refused() {
        for device in [
            "vfio-pci",
            "vhost-vsock-pci,guest-cid=3",
            "usb-mtp,rootdir=.",
            "loader,file=notes",
            "edu,driver=other",
            "e1000,romfile=notes",
            "pci-serial,chardev=monitor",
            r#"{"driver":"edu"}"#,
            "",
        ] {
            assert!(check_device(device).unwrap_err().is_bad_input(), "{device}");
        }
    }
}
