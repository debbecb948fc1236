//! How calls are made in a real guest: their manners, comparisons and sandboxes.

mod calls;
mod rig;
mod sandboxes;
mod tracing;
