use std::io::{self, Write};
use std::process::ExitCode;

use base::text::safe_line;
use kernel::{Runner, Selection};
use serde::Serialize;
use vm::Machine;

use super::run::warn_of_guests;
use crate::config_file::ConfigFileArg;
use crate::options::{ChoiceArgs, GuestArgs};
use crate::output::{note, print_json};
use crate::{described, interrupt};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    guest: GuestArgs,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    group: &'a str,
    enabled: bool,
    reason: Option<String>,
    has_32_bit_form: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Asking which calls exist takes no coverage.
    let setting = args.choice.described.setting(vm::GuestOptions {
        blind: true,
        ..args.guest.options()
    });
    let calls = described::for_kernel(&setting, args.guest.kernel.open().ok().as_ref())?;
    let mut selection = Selection::new(&calls.target, &args.choice.choice())?;
    if args.guest.kernel.kernel.is_none() && kbuild::cached(kbuild::Profile::Fast).is_none() {
        note("note: the test kernel is not built, so calls that a kernel may lack show as enabled");
    } else {
        let machine = Machine::new(&args.guest.kernel.open()?, &setting.guest)?;
        for (stop, _) in
            selection.probe(&calls, &mut Runner::new(&machine, &*interrupt::catch()?))?
        {
            note(&safe_line(&format!(
                "warning: while calls were being tried, the guest {}",
                stop.cause
            )));
        }
        warn_of_guests(&machine);
    }

    let reasons = selection.reasons();
    let calls_and_reasons = calls.target.calls.iter().zip(&reasons);
    let described = calls_and_reasons
        .filter(|(call, _)| !call.compat)
        .map(|(call, reason)| {
            let twin_is_enabled = call.twin.is_some_and(|id| reasons[id.0 as usize].is_none());
            let reason = reason.clone().filter(|_| !twin_is_enabled);
            (&call.name, &call.group, reason, call.twin.is_some())
        });
    let unavailable = (calls.target.unavailable.iter())
        .map(|call| (&call.name, &call.group, Some(call.reason.clone()), false));
    let mut rows: Vec<_> = (described.chain(unavailable))
        .map(|(name, group, reason, has_32_bit_form)| Row {
            name,
            group,
            enabled: reason.is_none(),
            reason,
            has_32_bit_form,
        })
        .collect();
    rows.sort_by_key(|row| row.name);
    if args.json {
        print_json(&rows)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = io::stdout().lock();
    for row in &rows {
        let state = row
            .reason
            .as_ref()
            .map_or("enabled".into(), |why| format!("disabled: {why}"));
        writeln!(
            out,
            "{}",
            safe_line(&format!("{:<44} {:<11} {state}", row.name, row.group))
        )?;
    }
    let enabled = rows.iter().filter(|row| row.enabled).count();
    note(&format!("{enabled} of {} calls are enabled", rows.len()));
    Ok(ExitCode::SUCCESS)
}
