//! The commands that boot guests, driven through the binary. `make test` builds their kernels.

mod canary;
mod endurance;
mod harness;
mod manners;
mod restarts;
mod search;
mod shaping;
mod state;
mod usage;
