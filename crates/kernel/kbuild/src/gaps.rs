//! The options that fuzzing needs of a kernel.

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The agent cannot run without it.
    Required,
    /// Only blind fuzzing works without it.
    Coverage,
    Advised,
}

/// An option that is not built into a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// With its prefix: `CONFIG_KCOV`.
    pub option: &'static str,
    pub need: Need,
    pub why: &'static str,
}

const REQUIRED: &[(&str, &str)] = &[
    ("CONFIG_64BIT", "the agent is a 64-bit program"),
    ("CONFIG_BLK_DEV_INITRD", "the agent boots from an initramfs"),
    ("CONFIG_BINFMT_ELF", "the agent is an ELF program"),
    (
        "CONFIG_PRINTK",
        "findings are read from the kernel's messages",
    ),
    ("CONFIG_TTY", "the console is a terminal"),
    ("CONFIG_SERIAL_8250", "the console is a serial port"),
    (
        "CONFIG_SERIAL_8250_CONSOLE",
        "kernel messages reach the host by the serial port",
    ),
    ("CONFIG_PROC_FS", "the agent reads /proc"),
    (
        "CONFIG_PROC_PAGE_MONITOR",
        "the agent finds the pages that it shares in /proc/self/pagemap",
    ),
    ("CONFIG_SYSFS", "the agent mounts /sys"),
    (
        "CONFIG_DEVTMPFS",
        "the guest has no other source of device files",
    ),
    ("CONFIG_SHMEM", "the agent shares memory with its workers"),
    ("CONFIG_TMPFS", "programs keep their files in a tmpfs"),
    (
        "CONFIG_MULTIUSER",
        "the agent needs users, groups and capabilities",
    ),
    ("CONFIG_FUTEX", "the agent waits for its workers on futexes"),
];

const COVERAGE: &[(&str, &str)] = &[
    ("CONFIG_KCOV", "it reports the code that each call reaches"),
    ("CONFIG_DEBUG_FS", "KCOV is opened through debugfs"),
];

const ADVISED: &[(&str, &str)] = &[
    (
        "CONFIG_KCOV_INSTRUMENT_ALL",
        "without it, only code whose Makefile asks is traced",
    ),
    (
        "CONFIG_KCOV_ENABLE_COMPARISONS",
        "comparison hints get past magic values",
    ),
    (
        "CONFIG_IA32_EMULATION",
        "it is the 32-bit entry, which has code of its own",
    ),
    (
        "CONFIG_FAULT_INJECTION",
        "failed allocations reach the paths that handle errors",
    ),
    (
        "CONFIG_FAULT_INJECTION_DEBUG_FS",
        "allocations that may sleep can be failed only through debugfs",
    ),
    ("CONFIG_FAILSLAB", "it lets slab allocations be failed"),
    (
        "CONFIG_FAIL_PAGE_ALLOC",
        "it lets page allocations be failed",
    ),
    ("CONFIG_BUG", "without it, BUG() and WARN() report nothing"),
    ("CONFIG_KALLSYMS", "titles need the names of functions"),
    (
        "CONFIG_STACKTRACE",
        "it shows where a task that outlives SIGKILL is stuck",
    ),
    (
        "CONFIG_PID_NS",
        "it keeps programs from signalling the agent",
    ),
    (
        "CONFIG_NET_NS",
        "it lets each worker start with a clean network",
    ),
    (
        "CONFIG_HIGH_RES_TIMERS",
        "blocked calls are interrupted sooner",
    ),
    (
        "CONFIG_PROC_SYSCTL",
        "the agent tunes the kernel's detectors through /proc/sys",
    ),
    (
        "CONFIG_DETECT_HUNG_TASK",
        "it reports tasks that sleep for ever",
    ),
    ("CONFIG_SOFTLOCKUP_DETECTOR", "it reports endless loops"),
];

/// The most pressing come first.
pub(crate) fn find(config: &Config) -> Vec<Gap> {
    [
        (Need::Required, REQUIRED),
        (Need::Coverage, COVERAGE),
        (Need::Advised, ADVISED),
    ]
    .into_iter()
    .flat_map(|(need, options)| {
        options
            .iter()
            .map(move |&(option, why)| Gap { option, need, why })
    })
    .filter(|gap| !config.is_built_in(gap.option))
    .collect()
}
