//! From a finding's last programs to a small reproducer of known reliability.
//!
//! A run that crashes costs a restore, and one that does not costs milliseconds in a guest that is
//! already up. So the search tries the smallest candidates first, and expects most to miss. It
//! reaches guests only through `search::Rig`. `docs/internals/guests.md` explains the steps.

mod boots;
mod carried;
mod case;
mod check;
mod expected;
mod header;
pub(crate) mod history;
pub(crate) mod inbox;
mod lab;
mod life;
mod options;
mod origin;
mod progress;
mod reproducer;
mod search;
mod session;
#[cfg(test)]
mod tests;

pub use self::boots::Start;
pub use self::carried::Carried;
pub use self::case::{Case, Needs};
pub use self::check::{chance_of_missing, guests_needed};
pub use self::header::Header;
pub(crate) use self::inbox::Sighting;
pub use self::inbox::store_other_bugs;
pub use self::lab::{Lab, Machines, Trial};
pub use self::options::overlaid;
pub(crate) use self::options::{from_phrases, phrases};
pub use self::origin::Origin;
pub use self::progress::Stage;
pub use self::reproducer::{C_FILE, PROGRAM_FILE, Reproducer, is_report_stale, is_retriable};
pub use self::session::{Outcome, ReproEvent};

/// The fresh guests in which the program, and then its C, are usually counted.
pub const TRIES: u64 = 10;
