//! A campaign on disk: its corpus, findings, learned state and status.
//!
//! [`Campaign`] is the one writer, and any number of [`Reader`]s may look on.
//! The store knows no target and no engine: a program is text, a signal element
//! is a number and learned state is bytes. It is internal to trapline.

mod attachments;
mod batch;
mod browse;
mod campaign;
mod corpus;
mod database;
mod earlier;
mod error;
mod finding_check;
mod findings;
mod folder;
mod history;
mod lock;
mod losses;
mod model;
mod pages;
mod peers;
mod reader;
mod record;
mod salvage;
pub mod search;
mod state;
mod status;
mod table;

pub use attachments::Reservation;
use base::Result;
pub use batch::Batch;
pub use campaign::{Campaign, Check, Generation};
pub use earlier::EarlierClaims;
pub use error::Failure;
pub use findings::{Case, Finding, Occurrence, Reproduced};
pub use history::Sample;
pub use model::{Build, Claim, Damage, Entry, Mode, Program, Scope, Standing, Usage};
pub use peers::{Heard, PeerFinding};
pub use reader::Reader;
pub use record::Record;
pub use state::{BuildName, State, Tried};
pub use status::{Backlog, CallFlakiness, Flakiness, PURPOSES, Run, Status, SyncRun};

/// The format that this release writes, and the newest that it reads.
const FORMAT: i32 = 1;

/// "TRPL" in SQLite's header.
const APPLICATION_ID: i32 = 0x5452_504c;
