//! Files that the C compiler made.

mod forms;
mod module;
