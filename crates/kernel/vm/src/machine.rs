//! Everything that the guests of one run share, and QEMU's command line.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use base::Context;
use base::with_help;
use base::{Error, Result};
use kbuild::{Kernel, Need};
use kernel_protocol::boot;
use rustix::fs::{MemfdFlags, memfd_create};

use super::initramfs;
use super::mailbox::Shape;
use super::memory::LOW_MEMORY;
use super::modules::Modules;
use super::options::{Accelerator, GuestOptions, Sandbox};
use super::qemu_program::qemu_program;
use super::shape;
use super::stop::{Cause, Stop};
use super::symbolise::Symboliser;
use crate::crashlog::Kind;

const MAX_CONSOLE_LOG_BYTES: usize = 64 << 20;
/// `TAINT_BAD_PAGE`, which each report of KASAN sets.
const KASAN_TAINT: u64 = 1 << 5;

const COMMAND_LINE: &[&str] = &[
    // The level lets warnings through, so that a report of the boot is seen whole.
    "console=ttyS0 loglevel=5 printk.devkmsg=on",
    // Addresses must mean the same in every boot.
    "nokaslr norandmaps",
    // The first report ends the guest, and QEMU with it.
    "oops=panic panic=-1 softlockup_panic=1 hung_task_panic=1 reboot=t",
    // An NMI makes a silent guest print the stack of each processor and of each blocked task.
    "unknown_nmi_panic panic_print=0xc0",
    // On a busy host the guest would misjudge its clock, and fall back to a 4 ms one.
    "tsc=reliable no_timer_check",
    "mitigations=off cryptomgr.notests",
    // Many calls wait for a grace period. Short ones also free objects sooner, which shows bugs.
    "rcupdate.rcu_expedited=1",
    // Ending a network namespace walks these tables, which are otherwise sized for a server.
    "thash_entries=512 tcpmhash_entries=64",
];

pub struct Machine {
    pub options: GuestOptions,
    /// The kernel as the user knows it.
    pub kernel_path: PathBuf,
    pub modules: Modules,
    /// A copy, so that rebuilding the kernel in the middle of a run cannot mix two builds.
    image: File,
    pub(crate) initramfs: File,
    token: String,
    symboliser: Symboliser,
    pub(crate) ticks_per_millisecond: u64,
    /// Unset while KVM is still on trial.
    accelerator: OnceLock<Accelerator>,
    has_kasan: bool,
    has_kmemleak: bool,
    /// The detectors that report only once, and did so while a guest booted.
    spent: Mutex<Vec<Kind>>,
    /// The first report that a guest made while it booted, until it is taken.
    boot_report: OnceLock<Mutex<Option<Stop>>>,
    /// Every warning so far, and how many of them have been taken.
    warnings: Mutex<(Vec<String>, usize)>,
    /// The file, and how much more it may take.
    console_log: Option<Mutex<(File, usize)>>,
}

impl Machine {
    pub fn new(kernel: &Kernel, options: &GuestOptions) -> Result<Self> {
        let clock = (Instant::now(), ticks());
        options.check()?;
        let options = &shape::with_cpus_for_races(kernel, options);
        check_leaks(kernel, options)?;
        check_kernel(kernel, options.blind)?;
        check_sandbox(kernel, options.sandbox)?;
        shape::check_config(kernel, options)?;
        let setup = options
            .setup
            .as_deref()
            .map(initramfs::read_setup)
            .transpose()?;
        let modules = Modules::read(kernel, &options.modules)?;
        modules.check_room(options.memory_megabytes)?;
        let token = format!("{:032x}", rand::random::<u128>());
        let initramfs = memory_file("initramfs")?;
        initramfs::write(
            &initramfs,
            &token,
            setup.as_deref(),
            &modules,
            &options.append,
        )
        .cannot("write the initramfs")?;
        let mut image = memory_file("kernel")?;
        File::open(&kernel.image)
            .and_then(|mut original| std::io::copy(&mut original, &mut image))
            .cannot("read the kernel")?;
        let console_log = options.console_log.as_ref().map(|path| {
            // Emptied at the first write, so that a run which is refused leaves it alone.
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .map(|file| Mutex::new((file, MAX_CONSOLE_LOG_BYTES)))
                .map_err(|error| Error::bad_input(format!("{}: {error}", path.display())))
        });
        let accelerator = match options.accelerator {
            Some(Accelerator::Emulation) => OnceLock::from(Accelerator::Emulation),
            None if Accelerator::kvm_obstacle().is_some() => OnceLock::from(Accelerator::Emulation),
            Some(Accelerator::Kvm) | None => OnceLock::new(),
        };
        let has = |option| (kernel.config.as_ref()).is_some_and(|it| it.is_built_in(option));
        Ok(Self {
            options: options.clone(),
            kernel_path: kernel.image.clone(),
            modules,
            image,
            initramfs,
            token,
            symboliser: Symboliser::new(kernel),
            ticks_per_millisecond: ticks_per_millisecond(clock),
            accelerator,
            has_kasan: has("KASAN"),
            has_kmemleak: has("DEBUG_KMEMLEAK"),
            spent: Mutex::default(),
            boot_report: OnceLock::new(),
            warnings: Mutex::default(),
            console_log: console_log.transpose()?,
        })
    }

    /// Adds source lines and inlined functions to a report's frames, or says why it cannot. It
    /// reads all of vmlinux, so keep it for reports that are stored or shown.
    pub fn symbolise(&self, report: &str) -> String {
        self.symboliser.annotate(report, &self.modules)
    }

    /// It is certain once a guest has come up.
    pub fn accelerator(&self) -> Accelerator {
        *self.accelerator.get().unwrap_or(&Accelerator::Kvm)
    }

    pub(crate) fn is_kvm_on_trial(&self) -> bool {
        self.accelerator.get().is_none()
    }

    /// Only the first choice counts, since coverage differs between the two. Returns that.
    pub(crate) fn settle_on(&self, accelerator: Accelerator) -> Accelerator {
        *self.accelerator.get_or_init(|| accelerator)
    }

    /// Looks at what a new guest says of itself.
    pub(crate) fn admit(&self, shape: Shape, taints: u64) -> Result<()> {
        (shape.check(&self.options)?.into_iter()).for_each(|text| self.warn(text));
        let repeats = (self.options.appended()).any(|(name, _)| name == "kasan_multi_shot");
        if self.has_kasan && taints & KASAN_TAINT != 0 && !repeats {
            self.spend(Kind::Kasan, with_help(
                "the kernel reported a memory error while it booted, and KASAN reports only once",
                "read it with --console-log FILE, or pass --append kasan_multi_shot",
            ));
        }
        Ok(())
    }

    /// Whether the detector that makes such reports made its only one while a guest booted.
    pub fn is_spent(&self, detector: Kind) -> bool {
        self.spent.lock().is_ok_and(|all| all.contains(&detector))
    }

    fn spend(&self, detector: Kind, warning: String) {
        if let Ok(mut all) = self.spent.lock()
            && !all.contains(&detector)
        {
            all.push(detector);
            self.warn(warning);
        }
    }

    pub(crate) fn note_boot_report(&self, stop: Stop) {
        if let Cause::Report(report) = &stop.cause {
            self.warn(format!(
                "the kernel reported a bug while it booted: {}",
                report.title
            ));
            if report.kind == Kind::Lockdep {
                let warning = "lockdep reports only once, so no other locking bug can show";
                self.spend(Kind::Lockdep, warning.into());
            }
        }
        self.boot_report.get_or_init(|| Mutex::new(Some(stop)));
    }

    /// The guest that made it came up all the same.
    pub fn take_boot_report(&self) -> Option<Stop> {
        self.boot_report.get()?.lock().ok()?.take()
    }

    pub(crate) fn warn(&self, text: String) {
        if let Ok((all, _)) = self.warnings.lock().as_deref_mut()
            && !all.contains(&text)
        {
            all.push(text);
        }
    }

    /// How the guests so far fall short of what was asked for. Each text is given once.
    pub fn take_warnings(&self) -> Vec<String> {
        match self.warnings.lock().as_deref_mut() {
            Ok((all, taken)) => all[std::mem::replace(taken, all.len())..].to_vec(),
            Err(_) => Vec::new(),
        }
    }

    pub(crate) fn log_console(&self, bytes: &[u8]) {
        if let Some(Ok(mut log)) = self.console_log.as_ref().map(Mutex::lock) {
            if log.1 == MAX_CONSOLE_LOG_BYTES && !bytes.is_empty() {
                let _ = log.0.set_len(0);
            }
            let text: Vec<u8> = (bytes.iter().copied())
                .filter(|byte| byte.is_ascii_graphic() || b" \t\n".contains(byte))
                .take(log.1)
                .collect();
            log.1 -= text.len();
            // A debugging aid must not stop the run.
            let _ = log.0.write_all(&text);
        }
    }

    /// A copy of the initramfs that holds these files too, by their paths.
    pub fn initramfs_with(&self, files: &[(&str, &[u8])]) -> Result<File> {
        let mut copy = memory_file("initramfs")?;
        // Opened anew, for a position of its own.
        File::open(format!("/proc/self/fd/{}", self.initramfs.as_raw_fd()))
            .and_then(|mut original| std::io::copy(&mut original, &mut copy))
            .and_then(|_| initramfs::append(&copy, files))
            .cannot("write the initramfs")?;
        Ok(copy)
    }

    /// The command, and the descriptors that it must inherit.
    pub(crate) fn command(
        &self,
        initramfs: &File,
        accelerator: Accelerator,
        memory: RawFd,
        monitor: RawFd,
    ) -> (Command, [RawFd; 4]) {
        let (image, initramfs) = (self.image.as_raw_fd(), initramfs.as_raw_fd());
        let path = |fd: RawFd| format!("/proc/self/fd/{fd}");
        let size = format!("{}M", self.options.memory_megabytes);
        let mut command = Command::new(qemu_program());
        command
            .args([
                "-nodefaults",
                "-no-user-config",
                "-nic",
                "none",
                "-display",
                "none",
            ])
            .args([
                "-sandbox",
                "on,obsolete=deny,elevateprivileges=deny,spawn=deny",
            ])
            .args(["-no-reboot", "-serial", "stdio"])
            .args(["-chardev", &format!("socket,id=monitor,fd={monitor}")])
            .args(["-mon", "chardev=monitor,mode=control"])
            // The type of machine is QEMU's default: `pc`, wherever a build still has that.
            .args([
                "-machine",
                &format!("memory-backend=ram,max-ram-below-4g={LOW_MEMORY}"),
            ])
            .arg("-object")
            .arg(format!(
                "memory-backend-file,id=ram,share=on,size={size},mem-path={}",
                path(memory)
            ))
            .args([
                "-m",
                &size,
                "-smp",
                &format!("{0},sockets={0}", self.options.cpus),
            ])
            .args(["-kernel", &path(image), "-initrd", &path(initramfs)])
            .args(["-append", &self.command_line()]);
        match accelerator {
            // A virtual performance counter can raise its NMI after the event is gone, and an NMI
            // that nobody claims makes the guest panic.
            Accelerator::Kvm => command.args(["-accel", "kvm", "-cpu", "host,pmu=off"]),
            // Every further feature is slower to emulate than its absence. Without RDRAND the
            // first read of randomness waits a second for entropy.
            Accelerator::Emulation => {
                command.args(["-accel", "tcg", "-cpu", "qemu64,+rdrand,+popcnt"])
            }
        };
        for device in &self.options.devices {
            command.args(["-device", device]);
        }
        (command, [memory, monitor, image, initramfs])
    }

    fn command_line(&self) -> String {
        let khz = self.ticks_per_millisecond;
        let mut words: Vec<String> = COMMAND_LINE.iter().map(|&words| words.into()).collect();
        words.push(format!("tsc_early_khz={khz} {}{khz}", boot::TICKS_OPTION));
        words.push(format!("{}{}", boot::TOKEN_OPTION, self.token));
        words.extend(self.options.blind.then(|| boot::BLIND_OPTION.into()));
        if self.options.leaks {
            words.push(format!("kmemleak=on {}", boot::LEAKS_OPTION));
        } else if self.has_kmemleak && !self.options.appended().any(|it| it.0 == "kmemleak") {
            // It would slow every allocation, and nobody would read what it finds.
            words.push("kmemleak=off".into());
        }
        match self.options.sandbox {
            Sandbox::None => {}
            Sandbox::User => words.push(boot::USER_OPTION.into()),
            Sandbox::Namespace => words.push(boot::NAMESPACE_OPTION.into()),
        }
        words.extend(self.options.append.iter().cloned());
        words.join(" ")
    }
}

pub(crate) fn memory_file(name: &str) -> Result<File> {
    memfd_create(name, MemfdFlags::CLOEXEC)
        .map(File::from)
        .cannot("make a file in memory")
}

pub(crate) fn no_coverage(kernel: &std::path::Path) -> Error {
    Error::bad_input(format!("{} has no coverage support", kernel.display()))
        .help("set CONFIG_KCOV=y and CONFIG_DEBUG_FS=y and rebuild, or pass --blind")
}

fn check_kernel(kernel: &Kernel, blind: bool) -> Result<()> {
    let gaps = kernel.gaps();
    let required: Vec<_> = (gaps.iter().filter(|gap| gap.need == Need::Required))
        .map(|gap| gap.option.to_string())
        .collect();
    if !required.is_empty() {
        return Err(Error::bad_input(format!(
            "{} lacks {}",
            kernel.image.display(),
            required.join(", ")
        ))
        .help("`trapline doctor --kernel` says what each is needed for"));
    }
    if !blind && gaps.iter().any(|gap| gap.need == Need::Coverage) {
        return Err(no_coverage(&kernel.image));
    }
    Ok(())
}

fn check_leaks(kernel: &Kernel, options: &GuestOptions) -> Result<()> {
    match options.leak_obstacle(kernel).filter(|_| options.leaks) {
        None => Ok(()),
        Some(why) => Err(Error::bad_input(format!("{why}, so no leak can show"))
            .help("the `kasan` profile has kmemleak")),
    }
}

fn check_sandbox(kernel: &Kernel, sandbox: Sandbox) -> Result<()> {
    let Some(config) = kernel
        .config
        .as_ref()
        .filter(|_| sandbox == Sandbox::Namespace)
    else {
        return Ok(());
    };
    let mut options = [
        "CONFIG_USER_NS",
        "CONFIG_NET_NS",
        "CONFIG_IPC_NS",
        "CONFIG_UTS_NS",
    ]
    .into_iter();
    match options.find(|option| !config.is_built_in(option)) {
        None => Ok(()),
        Some(option) => Err(Error::bad_input(format!(
            "{} lacks {option}, which --sandbox namespace needs",
            kernel.image.display()
        ))
        .help(format!(
            "set {option}=y and rebuild, or pass --sandbox user"
        ))),
    }
}

fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// A guest's time-stamp counter runs at the host's rate, emulated or not.
fn ticks_per_millisecond((then, ticks_then): (Instant, u64)) -> u64 {
    std::thread::sleep(Duration::from_millis(20).saturating_sub(then.elapsed()));
    let (elapsed, ticked) = (then.elapsed(), ticks().wrapping_sub(ticks_then));
    ((ticked as f64 / elapsed.as_secs_f64() / 1e3) as u64).max(1)
}
