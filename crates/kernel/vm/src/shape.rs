//! Whether a guest has the processors and the memory that were asked for.

use base::{Error, Result};
use kbuild::Kernel;

use super::mailbox::Shape;
use super::options::GuestOptions;

/// The firmware keeps under a megabyte, and an emulated device may claim a few more.
const MEMORY_SLACK_MEGABYTES: u64 = 16;
/// With one of these on the kernel's command line, the user has asked for less.
const FEWER_CPUS: [&str; 5] = ["maxcpus", "nr_cpus", "possible_cpus", "nosmp", "nolapic"];
const LESS_MEMORY: [&str; 2] = ["mem", "memmap"];

/// KCSAN sees next to nothing on one processor, so its guests get two wherever they can use them.
pub fn with_cpus_for_races(kernel: &Kernel, options: &GuestOptions) -> GuestOptions {
    let config = kernel.config.as_ref();
    let can_race = config.is_some_and(|it| it.is_built_in("KCSAN") && it.is_built_in("SMP"))
        && !options.appended().any(|it| FEWER_CPUS.contains(&it.0));
    GuestOptions {
        cpus: options.cpus.max(if can_race { 2 } else { 1 }),
        ..options.clone()
    }
}

/// What can be told without a boot.
pub fn check_config(kernel: &Kernel, options: &GuestOptions) -> Result<()> {
    let config = kernel.config.as_ref();
    match config.and_then(|it| it.value("NR_CPUS").parse::<u32>().ok()) {
        Some(most) if options.cpus > most => Err(Error::bad_input(format!(
            "--cpus {}: {} has CONFIG_NR_CPUS={most}",
            options.cpus,
            kernel.image.display()
        ))
        .help(format!(
            "pass --cpus {most}, or raise that option and rebuild"
        ))),
        _ => Ok(()),
    }
}

impl Shape {
    /// Refuses a guest that got too little. Returns warnings for what `--append` took away.
    pub fn check(self, options: &GuestOptions) -> Result<Vec<String>> {
        let (cpus, megabytes) = (self.cpus, self.memory_megabytes);
        let mut warnings = Vec::new();
        let mut fall_short = |text: String, limits: &[&str], help: &str| {
            let limit = options.appended().find(|(name, _)| limits.contains(name));
            let (name, _) = limit.ok_or(Error::bad_input(&text).help(help))?;
            warnings.push(format!("{text}, with `{name}` on its command line"));
            Ok::<_, Error>(())
        };
        if cpus < options.cpus.into() {
            fall_short(
                format!(
                    "--cpus {}: the guest's kernel started {cpus} of the processors",
                    options.cpus
                ),
                &FEWER_CPUS,
                "ask for fewer, or rebuild with CONFIG_SMP=y, CONFIG_ACPI=y and a larger CONFIG_NR_CPUS",
            )?;
        }
        if megabytes.saturating_add(MEMORY_SLACK_MEGABYTES) < options.memory_megabytes {
            fall_short(
                format!(
                    "--memory {}M: the guest's kernel found only {megabytes}M",
                    options.memory_megabytes
                ),
                &LESS_MEMORY,
                "ask for less, or look at the boot with --append loglevel=7 --console-log FILE",
            )?;
        }
        Ok(warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cpus: u64, memory_megabytes: u64, append: &str) -> Result<Vec<String>> {
        let options = GuestOptions {
            cpus: 4,
            append: vec![append.into()],
            ..GuestOptions::default()
        };
        let shape = Shape {
            cpus,
            memory_megabytes,
        };
        shape.check(&options)
    }

    #[test]
    fn a_guest_that_got_too_little_is_refused_unless_the_command_line_says_so() {
        assert!(check(4, 2047, "").unwrap().is_empty());
        for (cpus, megabytes, limit, told) in [
            (1, 2047, "quiet maxcpus=1", "started 1 of the processors"),
            (4, 511, "mem=512M", "found only 511M"),
        ] {
            let refusal = check(cpus, megabytes, "memtest=0").unwrap_err();
            assert!(refusal.is_bad_input() && refusal.to_string().contains(told));
            assert!(check(cpus, megabytes, limit).unwrap()[0].contains(told));
        }
    }
}
