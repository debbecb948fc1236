//! Loads derived descriptions beside the written ones. A mistake in one costs only its own calls.

use std::path::PathBuf;

use base::Result;

use super::files::{self, Inputs};
use crate::{Errors, Source, Target};

/// A derived description that was left out.
pub struct Unfit {
    pub group: String,
    pub reason: String,
}

/// As [`load`](super::load), with [`Source::derived`] texts below the user's own.
pub fn load_with(extra: &[PathBuf], mut derived: Vec<Source>) -> Result<(Target, Vec<Unfit>)> {
    let inputs = Inputs::read(&files::list(extra)?)?;
    let compile = |derived: &[Source]| {
        let base = [&inputs.built_in[..], derived].concat();
        crate::compile_over(&base, &inputs.own, &inputs.consts)
    };
    let mut unfit = Vec::new();
    loop {
        let errors = match compile(&derived) {
            Ok(target) => return Ok((target, unfit)),
            Err(errors) => errors,
        };
        let named = derived.extract_if(.., |it| errors.by_file.contains_key(&it.path));
        let named = Vec::from_iter(named.map(|source| Unfit {
            reason: errors.by_file[&source.path].clone(),
            group: source.group(),
        }));
        if named.is_empty() {
            // A mistake can show in a built-in template that a derived text has misused.
            compile(&[])?;
            let counts = Vec::from_iter(1..derived.len());
            let guilty = counts.partition_point(|&count| compile(&derived[..count]).is_ok());
            unfit.push(Unfit {
                group: derived.remove(guilty).group(),
                reason: first_message(errors),
            });
        }
        unfit.extend(named);
    }
}

fn first_message(errors: Errors) -> String {
    errors.by_file.into_values().next().unwrap_or_default()
}
