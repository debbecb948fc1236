//! `trapline env`, driven as a user would. `setup`, in this folder, gets the programs that it needs.

mod bad_input;
mod behaviours;
mod debian;
mod feedback;
mod feedback_faults;
mod feedback_rig;
mod files;
mod fuzz_campaign;
mod fuzz_depth;
mod fuzz_failures;
mod fuzz_findings;
mod fuzz_fleet;
mod fuzz_harness;
mod fuzz_inputs;
mod fuzz_reach;
mod guards;
mod guesses;
mod harness;
mod limits;
mod mutants;
mod mutants_astray;
mod mutants_confined;
mod remembering;
mod replay;
mod show;
mod stored_files;
