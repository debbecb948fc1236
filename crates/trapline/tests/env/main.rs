//! `trapline env`, driven as a user would. `setup`, in this folder, gets the programs that it needs.

mod bad_input;
mod behaviours;
mod debian;
mod guards;
mod harness;
mod replay;
mod show;
