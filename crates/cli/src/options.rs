//! Groups of options that several commands take.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use kbuild::Kernel;
use kernel::{Arch, Choice, Setting};
use vm::{Accelerator, GuestOptions, Sandbox};

#[derive(clap::Args)]
pub struct KernelArg {
    /// A kernel's build folder or bzImage [default: the cached test kernel]
    #[arg(long, value_name = "K")]
    pub kernel: Option<PathBuf>,
}

impl KernelArg {
    pub fn open(&self) -> Result<Kernel, base::Error> {
        Kernel::open(self.kernel.as_deref())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Guest")]
pub struct GuestArgs {
    #[command(flatten)]
    pub kernel: KernelArg,
    /// Processors in each guest; one whose kernel has KCSAN gets at least two
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpus: u32,
    /// Memory of each guest, such as 512M or 4G; a bare number is megabytes
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = megabytes)]
    memory: u64,
    /// Add to the kernel's command line
    #[arg(long, value_name = "TEXT")]
    append: Vec<String>,
    /// Add an emulated device, as for QEMU's -device
    #[arg(long, value_name = "NAME[,PROPERTY=VALUE]")]
    device: Vec<String>,
    /// Load this kernel module in each guest, with coverage and symbols
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
    /// A static program to run in each guest first
    #[arg(long, value_name = "PROGRAM")]
    setup: Option<PathBuf>,
    /// Work without coverage, on a kernel that has no KCOV
    #[arg(long)]
    blind: bool,
    /// Make calls as root, as a user with no capabilities, or as root of new namespaces
    #[arg(long, value_name = "none|user|namespace", default_value = "none")]
    sandbox: Sandbox,
    /// Use KVM or emulation, and never the other [default: KVM if it works]
    #[arg(long, value_name = "kvm|tcg")]
    accel: Option<Accelerator>,
    /// Examine a guest that has been silent for this long
    #[arg(long, value_name = "TIME", default_value = "45s", value_parser = humantime::parse_duration)]
    hang_timeout: Duration,
    /// Copy what the guests print to a file (its first 64 MiB)
    #[arg(long, value_name = "FILE")]
    console_log: Option<PathBuf>,
}

impl GuestArgs {
    pub fn options(&self) -> GuestOptions {
        GuestOptions {
            cpus: self.cpus,
            memory_megabytes: self.memory,
            append: self.append.clone(),
            devices: self.device.clone(),
            modules: self.module.clone(),
            setup: self.setup.clone(),
            blind: self.blind,
            sandbox: self.sandbox,
            accelerator: self.accel,
            hang_seconds: self.hang_timeout.as_secs(),
            leaks: false,
            console_log: self.console_log.clone(),
        }
    }
}

/// `limits` is `allowed` in words.
pub fn time_within(
    text: &str,
    allowed: RangeInclusive<Duration>,
    limits: &str,
) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (allowed.contains(&time).then_some(time))
        .ok_or_else(|| format!("expected a time from {limits}"))
}

fn megabytes(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let scale = match unit.trim() {
        "" | "m" | "mb" | "mib" => Some(1),
        "g" | "gb" | "gib" => Some(1024),
        _ => None,
    };
    let size = number
        .parse::<u64>()
        .ok()
        .zip(scale)
        .and_then(|(n, scale)| n.checked_mul(scale));
    size.ok_or_else(|| "expected a whole size such as 512M or 4G".into())
}

#[derive(clap::Args, Default, PartialEq)]
pub struct DescriptionsArg {
    /// Add your own descriptions: a syzlang file, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub descriptions: Vec<PathBuf>,
    /// Use those descriptions alone
    #[arg(long)]
    pub no_builtin_descriptions: bool,
    /// Derive no descriptions from the kernel
    #[arg(long)]
    pub no_derive: bool,
}

impl DescriptionsArg {
    pub fn setting(&self, guest: GuestOptions) -> Setting {
        self.over(Setting {
            guest,
            ..Setting::default()
        })
    }

    /// A campaign's setting, with whatever is given here in the place of its own.
    pub fn over(&self, mut setting: Setting) -> Setting {
        if !self.descriptions.is_empty() {
            setting.descriptions.clone_from(&self.descriptions);
        }
        setting.no_builtin_descriptions |= self.no_builtin_descriptions;
        setting.no_derive |= self.no_derive;
        setting
    }
}

/// What takes the place of a campaign's own setting, for commands that run its programs again.
#[derive(clap::Args, Default, PartialEq)]
#[command(mut_arg("descriptions", |it| it.help("Where the campaign's own descriptions are, if they have moved")))]
pub struct OverrideArgs {
    /// The kernel to use, such as the campaign's if it has moved [default: as the campaign did]
    #[arg(long, value_name = "K")]
    pub kernel: Option<PathBuf>,
    #[command(flatten)]
    described: DescriptionsArg,
    /// The modules to load, all of them and in order [default: as the campaign did]
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
    /// Where the campaign's set-up program is, if it has moved
    #[arg(long, value_name = "PROGRAM")]
    setup: Option<PathBuf>,
    /// Use KVM or emulation [default: as the campaign did]
    #[arg(long, value_name = "kvm|tcg")]
    accel: Option<Accelerator>,
}

impl OverrideArgs {
    pub fn over(&self, setting: Setting) -> Setting {
        let mut setting = self.described.over(setting);
        let guest = &mut setting.guest;
        if !self.module.is_empty() {
            guest.modules.clone_from(&self.module);
        }
        guest.setup = self.setup.clone().or(guest.setup.take());
        guest.accelerator = self.accel.or(guest.accelerator);
        setting
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Calls")]
pub struct ChoiceArgs {
    #[command(flatten)]
    pub described: DescriptionsArg,
    /// Use only these calls, globs or groups, and the calls that make what they need
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    enable: Vec<String>,
    /// Never use these calls, globs or groups
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    disable: Vec<String>,
    /// Include the test kernel's canary driver, which has planted bugs
    #[arg(long)]
    canary: bool,
    /// Make calls through the 64-bit entry, the 32-bit entry, or both
    #[arg(long, value_name = "64|32|both", default_value_t)]
    arch: Arch,
}

impl ChoiceArgs {
    pub fn choice(&self) -> Choice {
        Choice {
            enable: self.enable.clone(),
            disable: self.disable.clone(),
            canary: self.canary,
            arch: self.arch,
        }
    }
}
