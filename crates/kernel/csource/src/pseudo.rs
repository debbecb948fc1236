//! The functions of the support code that stand for pseudo-calls.

use syzlang::CallDef;
use wire::pseudo::{ALL, Pseudo};

pub fn of(def: &CallDef) -> Option<Pseudo> {
    Pseudo::find(def.base_name(), def.args.len())
}

pub fn function(pseudo: Pseudo) -> &'static str {
    match pseudo {
        // Each shares its described name with an older form.
        Pseudo::RingSetupWithParams => "syz_io_uring_setup_with_params",
        Pseudo::RingSubmitWithParams => "syz_io_uring_submit_with_params",
        Pseudo::RingCompleteWithParams => "syz_io_uring_complete_with_params",
        _ => ALL[pseudo as usize].1,
    }
}
