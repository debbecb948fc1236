//! `kernel run --gdb`: runs one file with gdb attached to the guest's kernel.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base::Error;
use kbuild::Kernel;
use kernel::repro::{Lab, Start};
use vm::{Accelerator, Debugging, Guest, GuestOptions, POLL};

use super::showing::Showing;
use super::{Job, Verdict, run_job, verdict_of, warn_of_guests};
use crate::interrupt;
use crate::output::note;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum StopAt {
    /// At the kernel's report
    Report,
    /// Before the program, and again at a report
    Start,
}

/// Under KVM the guest's clock runs on while it is stopped, and these would report that.
const WITHOUT_WATCHDOGS: &str =
    "nowatchdog rcupdate.rcu_cpu_stall_suppress=1 workqueue.watchdog_thresh=0";

/// An emulated guest's clock stands still at the prompt, and its single steps take no interrupts.
pub fn adapt(guest: &mut GuestOptions) {
    if *guest.accelerator.get_or_insert(Accelerator::Emulation) == Accelerator::Kvm {
        guest.append.push(WITHOUT_WATCHDOGS.into());
    }
}

pub struct Session {
    setup: Debugging,
    /// Set by the signals that end trapline even while gdb has the terminal.
    is_terminated: Arc<AtomicBool>,
}

impl Session {
    pub fn new(kernel: &Kernel, at: StopAt, gdb_args: &[OsString]) -> anyhow::Result<Self> {
        let mut setup = Debugging::new(kernel)?;
        setup.stops_at_start = at == StopAt::Start;
        setup.gdb_args = gdb_args.into();
        setup.is_over = interrupt::catch_termination()?;
        Ok(Self {
            setup,
            is_terminated: interrupt::catch_termination()?,
        })
    }

    /// What the lab is to stop for. Ctrl-C is gdb's.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.setup.is_over)
    }

    /// `interrupted` is set by Ctrl-C too, and counts until gdb has started.
    pub fn run(
        self,
        lab: &mut Lab<'_>,
        job: &Job,
        repeat: u32,
        interrupted: &AtomicBool,
        showing: &mut Showing<'_>,
    ) -> anyhow::Result<Verdict> {
        let options = &job.case.needs.guest;
        let machine = lab.machine(options)?;
        let mut guest = Guest::boot(machine, interrupted)?;
        warn_of_guests(machine);
        if self.setup.stops_at_start {
            note("The program has not begun. Set breakpoints in the kernel, then `continue`.");
        }
        let mut gdb = guest.attach_gdb(self.setup)?;
        lab.adopt(guest, options);

        let mut verdict = Verdict::Clean;
        let mut debug = || {
            for _ in 0..repeat {
                verdict = run_job(lab, job, Start::Used, showing)?;
                if verdict != Verdict::Clean {
                    break;
                }
            }
            let mut guest = lab.take_guest();
            while let Some(stop) = guest.as_mut().and_then(Guest::leave_to_gdb) {
                verdict = verdict_of(Some(&stop.cause));
                showing.late_stop(lab, job, stop.cause)?;
            }
            anyhow::Ok(())
        };
        let result = debug();
        drop(lab.take_guest());
        // After `detach`, the user still has gdb's prompt.
        while !gdb.has_ended() {
            if self.is_terminated.load(Ordering::Relaxed) {
                return Err(Error::interrupted().into());
            }
            std::thread::sleep(10 * POLL);
        }
        match result {
            // The user left gdb before the program had ended.
            Err(error) if error.downcast_ref().is_some_and(Error::is_interrupted) => Ok(verdict),
            result => result.map(|()| verdict),
        }
    }
}
