//! Follows what a program passes to a handler through the handler's source.
//!
//! Types do not say which integer is a pointer, a length, a handle or a set of flags, but the code
//! that uses it does. A walk goes through a handler and its callees, taking every branch that the
//! command does not rule out, and notes [`Facts`] about each [`Slot`]. All structs of one type
//! share their slots, so no walk needs to know which pointer leads where.

mod arithmetic;
mod calls;
mod conditions;
mod data;
mod evaluate;
mod facts;
mod library;
mod netlink;
mod places;
mod slots;
mod text;
mod transfers;
mod value;
mod walk;

pub use data::Data;
pub use facts::{Choice, Facts, Findings, Length, Part, Role};
pub use slots::{Place, Slot, Slots};
pub use value::{CommandPart, Value};
pub use walk::Walk;
