//! The commands that boot guests, driven through the binary. `make test` builds their kernels.

mod c_files;
mod canary;
mod checking;
mod debugging;
mod derived;
mod detectors;
mod endurance;
mod findings;
mod harness;
mod history;
mod learning;
mod lkdtm;
mod modules;
mod places;
mod properties;
mod qemu;
mod released;
mod remembering;
mod reproducing;
mod restarts;
mod search;
mod shaping;
mod silence;
mod state;
mod usage;
mod verdicts;
