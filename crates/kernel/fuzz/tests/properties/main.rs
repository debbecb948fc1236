//! How calls are made in a real guest: their properties, comparisons and sandboxes.

mod calls;
mod rig;
mod sandboxes;
mod tracing;
