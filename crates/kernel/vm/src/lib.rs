//! Guests in QEMU: a queue of programs in, results and coverage out, until one stops, and then why.
//!
//! Guest memory and console text are untrusted. It knows nothing of the search or of campaigns.

mod attached;
mod boot;
mod comparisons;
pub mod crashlog;
mod debugger;
mod forecast;
mod guest;
mod handover;
mod initramfs;
mod leaks;
mod locate;
pub mod loss;
mod machine;
mod mailbox;
mod memory;
mod modules;
mod monitor;
mod options;
mod processors;
mod qemu;
mod qemu_program;
mod races;
mod request;
mod saved_memory;
mod shape;
mod silence;
mod sites;
mod snapshot;
mod stop;
mod survey;
mod symbolise;
mod text;
mod trace;

pub use self::debugger::Debugging;
pub use self::guest::{Booting, Event, Guest, POLL};
pub use self::initramfs::AGENT;
pub use self::leaks::Scanned;
pub use self::locate::Locator;
pub use self::machine::Machine;
pub use self::modules::{FIRST_MODULE_BASE, Module, Modules};
pub use self::options::{Accelerator, GuestOptions, Sandbox};
pub use self::qemu_program::qemu_version;
pub use self::races::StoppingRaces;
pub use self::request::{Abilities, CallResult, Execution, Request, TRACE_BREAK};
pub use self::silence::Patience;
pub use self::sites::{Site, Sites};
pub use self::snapshot::Snapshot;
pub use self::stop::{Cause, Stop};
pub use self::text::LOCATION_BASE;
