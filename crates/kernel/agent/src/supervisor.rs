//! PID 1: starts keepers, and ends those that make no progress.

use std::convert::Infallible;

use kernel_protocol::boot;
use kernel_protocol::mailbox::header;

use crate::guard::Options;
use crate::hang::{BlockedTasks, EarlierProcesses, HUNG_AFTER, KILL_AFTER, TICK};
use crate::kcov::Kcov;
use crate::log::Log;
use crate::sandbox::Sandbox;
use crate::shared::{self, notes, words};
use crate::{
    c, contain, faults, keeper, leaks, modules, signals, standalone, survey, sys, system, workdir,
};

/// In ticks. The keeper interrupts a worker that sleeps, but cannot run while one computes.
const INTERRUPT_AFTER: u32 = 2;

pub fn run(options: &Options) -> Result<Infallible, String> {
    system::mount_all()?;
    let log = Log::open()?;
    system::tune();
    c::mute_keyboard();
    c::set_up_network();
    shared::create()?;
    words()[header::CPUS].set(system::processors());
    words()[header::MEMORY_MEGABYTES].set(system::memory_megabytes());
    let kcov = Kcov::create(options.blind)?;
    faults::prepare();
    let has_modules = modules::load_all()?;
    system::run_setup()?;
    if has_modules {
        modules::lock();
    }
    system::hide_devices();
    workdir::create()?;
    if options.sandbox == Sandbox::Namespace {
        // The sandbox's root may make no file there.
        contain::create_spare_network_file();
    }
    options.sandbox.prepare()?;
    let (start, end) = system::kernel_text()?;
    words()[header::TEXT_START].set(start);
    words()[header::TEXT_END].set(end);
    words()[header::TAINTS].set(system::taints());
    if options.leaks {
        leaks::prepare()?;
    }
    let earlier = EarlierProcesses::now();
    words()[header::HAS_RACES].set(system::prepare_for_races(!options.decides_races).into());
    signals::hold_child_signal();
    log.line(&format!(
        "{}{}",
        boot::READY_LINE,
        words()[header::FRAMES].get()
    ));
    survey::run(&log);
    standalone::run(&log, &earlier);
    let mut scans = leaks::Scans::default();
    loop {
        if leaks::is_scan_wanted() {
            scans.answer(options.sandbox);
        }
        match Keeper::start(options, kcov) {
            Ok(keeper) => keeper.watch(&log, &earlier),
            // Short of memory. The host restarts the guest if that lasts.
            Err(_) => sys::sleep(TICK),
        }
        words()[header::PULSE].increment();
    }
}

struct Keeper {
    pid: i32,
    has_namespace: bool,
    sandbox: Sandbox,
}

impl Keeper {
    fn start(options: &Options, kcov: Option<Kcov>) -> Result<Self, u16> {
        let sandbox = options.sandbox;
        let (pid, has_namespace) = match sys::fork(libc::CLONE_NEWPID) {
            Err(errno) if i32::from(errno) == libc::EINVAL => (sys::fork(0)?, false),
            other => (other?, true),
        };
        if pid == 0 {
            keeper::run(kcov, sandbox, options.ticks_per_microsecond);
        }
        Ok(Self {
            pid,
            has_namespace,
            sandbox,
        })
    }

    /// Returns once the keeper and its worker are gone.
    fn watch(&self, log: &Log, earlier: &EarlierProcesses) {
        let mut progress = notes().progress.get();
        let mut stalled = 0u32;
        let mut reaped = false;
        let mut blocked = BlockedTasks::default();
        loop {
            let ticked = signals::wait_for_child(TICK);
            words()[header::PULSE].increment();
            while let Some((pid, _)) = sys::try_wait(0) {
                reaped |= pid == self.pid;
            }
            if reaped && !self.kill_stray_worker() {
                return;
            }
            if !reaped && leaks::is_scan_wanted() {
                let _ = sys::kill(self.pid, libc::SIGKILL);
            }
            let now = notes().progress.get();
            if now != progress {
                (progress, stalled) = (now, 0);
            } else if ticked {
                stalled += 1;
                let patience = notes().patience.get() / TICK.as_millis() as u64;
                let overdue = stalled.saturating_sub(patience as u32);
                blocked.tick(overdue, log, earlier);
                match overdue {
                    INTERRUPT_AFTER => {
                        let _ = sys::kill(-self.pid, signals::INTERRUPT);
                        contain::abandon_spare_network(self.sandbox);
                    }
                    KILL_AFTER => {
                        if !reaped {
                            let _ = sys::kill(self.pid, libc::SIGKILL);
                        }
                        earlier.unthrottle_others();
                    }
                    HUNG_AFTER => earlier.report_survivor(log, self.pid),
                    _ => {}
                }
            }
        }
    }

    /// Whether a worker is left. A PID namespace takes it along when the keeper ends.
    fn kill_stray_worker(&self) -> bool {
        let worker = notes().worker.get() as i32;
        !self.has_namespace && worker > 1 && sys::kill(worker, libc::SIGKILL).is_ok()
    }
}
