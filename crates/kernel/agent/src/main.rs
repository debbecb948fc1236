//! PID 1 in the guest: prepares the system, and runs the programs that the host sends.
//!
//! Three processes share the work. The *supervisor* is PID 1 and runs no program. The *keeper* is
//! its child, in a PID namespace from which no call can name the supervisor. The *worker* makes
//! the calls. It shares the keeper's memory, so replacing it costs a tenth of a fork.
//!
//! The agent knows nothing of descriptions or the search, and does no more with a trace than to
//! shorten it. It is internal to trapline.

mod attached;
mod c;
mod call;
mod contain;
mod data;
mod execute;
mod faults;
mod filter;
mod guard;
mod hang;
mod inflate;
mod kcov;
mod keeper;
mod leaks;
mod log;
mod modules;
mod sandbox;
mod shared;
mod signals;
mod stacks;
mod standalone;
mod supervisor;
mod survey;
mod sys;
mod system;
mod threads;
mod waiting;
mod workdir;
mod worker;

use std::process::ExitCode;

fn main() -> ExitCode {
    let options = match guard::check() {
        Ok(options) => options,
        Err(reason) => {
            let line = kernel_protocol::boot::ERROR_LINE;
            eprintln!("{line}the agent runs only inside a guest that trapline started: {reason}");
            guard::flush_console();
            return ExitCode::from(2);
        }
    };
    let Err(reason) = supervisor::run(&options);
    eprintln!("{}{reason}", kernel_protocol::boot::ERROR_LINE);
    // If PID 1 ended, the kernel would panic, and its report would hide the reason.
    loop {
        std::thread::park();
    }
}
