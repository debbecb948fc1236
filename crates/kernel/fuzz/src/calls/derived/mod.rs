//! Derives a kernel's descriptions from its build and from a guest, once for each build.

mod cache;
mod survey;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use derive::Derived;
use derive::model::Model;
use kbuild::{Kernel, Need};
use serde::{Deserialize, Serialize};
use vm::{GuestOptions, Modules, Sandbox};

use self::cache::Entry;
use crate::Result;

/// What a step has made, and what it lacks.
#[derive(Default, Serialize, Deserialize)]
struct Outcome<T> {
    made: T,
    warnings: Vec<String>,
}

/// It fails only where no guest of these options could run a program either. With `blind`, it uses
/// coverage all the same if the kernel is known to have that. `tell` gets lines for the user.
pub fn derive(
    kernel: &Kernel,
    guest: &GuestOptions,
    stop: &AtomicBool,
    tell: &dyn Fn(&str),
) -> Result<Derived> {
    let lacks_coverage = kernel.gaps().iter().any(|gap| gap.need == Need::Coverage);
    let guest = GuestOptions {
        blind: guest.blind && (kernel.config.is_none() || lacks_coverage),
        sandbox: Sandbox::None,
        ..guest.clone()
    };
    guest.check()?;
    let identity = Modules::read(kernel, &guest.modules)?.identity(kernel)?;
    let setup = guest
        .setup
        .as_ref()
        .and_then(|it| base::file::read_bytes(it, 64).ok());
    let setup = setup.map(|it| blake3::hash(&it).to_string());
    let shape = format!(
        "{identity} {:?}",
        (&guest.append, &guest.devices, guest.blind, setup)
    );
    // An image that is copied without its build folder gives less.
    let reading = format!(
        "{} {:?}",
        derive::VERSION,
        (&kernel.vmlinux, kernel.headers())
    );
    let whole = Entry::new(
        "descriptions",
        &format!("{shape} {reading} {}", survey::VERSION),
    );
    let outcome = whole.get_or_make(|| {
        tell("deriving descriptions from the kernel, once for this build");
        let (built, surveyed) = std::thread::scope(|scope| {
            let built = scope.spawn(|| read_build(kernel, &guest.modules, &identity, &reading));
            let entry = Entry::new("guest", &format!("{shape} {}", survey::VERSION));
            let surveyed = entry.get_or_make(|| survey::survey(kernel, &guest, stop));
            (built.join(), surveyed.map(|it| (it, entry.is_stored())))
        });
        let (surveyed, is_lasting): (Outcome<Model>, _) = surveyed?;
        let Outcome {
            made: mut model,
            mut warnings,
        } = built.unwrap_or_else(|_| Outcome {
            made: Model::default(),
            warnings: vec!["the build could not be read, so derived calls have few types".into()],
        });
        model.confirm(surveyed.made);
        warnings.extend(surveyed.warnings);
        Ok((
            Outcome {
                made: Derived::new(&model),
                warnings,
            },
            is_lasting,
        ))
    })?;
    for warning in &outcome.warnings {
        tell(&format!("warning: {warning}"));
    }
    Ok(outcome.made)
}

/// The kernel is cached on its own, so that a rebuilt module costs only itself.
fn read_build(
    kernel: &Kernel,
    modules: &[PathBuf],
    identity: &str,
    reading: &str,
) -> Outcome<Model> {
    let tree = kernel.headers();
    let tree = tree.as_ref().map(|(source, build)| (&**source, &**build));
    let own_identity = identity.split('+').next().unwrap_or_default();
    let entry = Entry::new("build", &format!("{own_identity} {reading}"));
    let read = || {
        let (made, warnings) = derive::build::read(kernel.vmlinux.as_deref(), &[], tree);
        Ok((Outcome { made, warnings }, true))
    };
    let mut all: Outcome<Model> = entry.get_or_make(read).unwrap_or_default();
    for path in modules {
        let (model, warnings) = derive::build::read(None, std::slice::from_ref(path), tree);
        all.made.add(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            model,
        );
        all.warnings.extend(warnings);
    }
    all
}
