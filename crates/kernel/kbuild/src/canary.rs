//! Links the canary driver into our copy of a source tree.

use std::fs;
use std::path::Path;

use crate::error::{Context, Error};
use crate::files;

pub(crate) const FOLDER: &str = "drivers/trapline-canary";
const HOOK: &[u8] = b"\nobj-y += trapline-canary/\n";

pub(crate) const FILES: [(&str, &str); 3] = [
    (
        "Makefile",
        include_str!("../../../../testkernel/canary/Makefile"),
    ),
    (
        "canary.c",
        include_str!("../../../../testkernel/canary/canary.c"),
    ),
    (
        "canary.h",
        include_str!("../../../../testkernel/canary/canary.h"),
    ),
];

pub(crate) fn install(tree: &Path) -> Result<(), Error> {
    let folder = tree.join(FOLDER);
    files::create_dir(&folder)?;
    for (name, text) in FILES {
        files::update(&folder.join(name), text.as_bytes())?;
    }
    let makefile = tree.join("drivers/Makefile");
    let mut rules = fs::read(&makefile).cannot("read", &makefile)?;
    if !rules.windows(HOOK.len()).any(|window| window == HOOK) {
        rules.extend_from_slice(HOOK);
    }
    files::update(&makefile, &rules)
}
