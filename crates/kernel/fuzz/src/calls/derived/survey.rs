//! Boots a guest to see what it offers, and which code is behind each of its devices.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use derive::hazards;
use derive::model::{Device, File, Model};
use kbuild::Kernel;
use kernel_protocol::Effects;
use kernel_protocol::step::{DATA_START, Operand, Step};
use kernel_protocol::survey::ORDER_FILE;
use symbols::{Elf, Function};
use vm::{Booting, Cause, GuestOptions, LOCATION_BASE, Machine, Request};

use super::Outcome;
use crate::calls::questions::write_name;
use crate::{Error, Result, Runner};

/// Raise it when a survey of the same guest would give something else.
pub const VERSION: u32 = 2;
/// No driver has this command, so each handler runs and refuses it.
const NO_COMMAND: u64 = 0xfdfd;

/// Also says whether another try would give the same.
pub fn survey(
    kernel: &Kernel,
    options: &GuestOptions,
    stop: &AtomicBool,
) -> Result<(Outcome<Model>, bool)> {
    let machine = Machine::new(kernel, options)?;
    let initramfs =
        machine.initramfs_with(&[(ORDER_FILE, hazards::UNSURVEYED_FOLDERS.as_bytes())])?;
    let mut guest = Booting::start_from(&machine, &initramfs)?.wait(stop)?;
    let (records, cause) = guest.survey(stop).unwrap_or_default();
    let (mut model, is_whole) = derive::read_survey(&records);
    let mut warnings = Vec::new();
    if !is_whole {
        let why = cause
            .as_ref()
            .map_or("did not finish".into(), Cause::to_string);
        warnings.push(format!(
            "while its interfaces were listed, the guest {why}; some may lack descriptions"
        ));
    }
    let mut runner = Runner::new(&machine, stop).starting_with(cause.is_none().then_some(guest));
    let functions = match options.blind {
        true => Functions(Vec::new()),
        false => Functions::of(kernel, &machine),
    };
    let traced = trace_files(&mut model, &mut runner, &functions);
    if stop.load(Ordering::Relaxed) {
        return Err(Error::interrupted());
    }
    let is_lasting = traced.is_ok() && (is_whole || matches!(cause, Some(Cause::Report(_))));
    warnings.extend(
        traced
            .err()
            .map(|why| format!("devices could not be matched with drivers: {why}")),
    );
    Ok((
        Outcome {
            made: model,
            warnings,
        },
        is_lasting,
    ))
}

/// A file that crashes the kernel here is left for the search to find.
fn trace_files(model: &mut Model, runner: &mut Runner<'_>, functions: &Functions) -> Result<()> {
    let has_own_operations = |path: &str| {
        path.starts_with("/sys/kernel/debug/")
            || (path.starts_with("/proc/") && !path.starts_with("/proc/sys/"))
    };
    let files = model.files.iter().filter(|(path, file)| {
        let is_setting = file.writable
            && has_own_operations(path)
            && hazards::of_writing(path, &model.files).is_none();
        (file.device.is_some() || is_setting) && hazards::of_opening(path, file).is_none()
    });
    let lacks_node = |file: &File| file.device.filter(|it| it.lacks_node);
    let files = files.filter(|it| !functions.0.is_empty() || lacks_node(it.1).is_some());
    let files = Vec::from_iter(files.map(|(path, file)| (path.clone(), lacks_node(file))));
    let request = |at: usize| touch(&files[at].0, files[at].1);
    runner.run(files.len(), request, |at, execution, _| {
        let (path, new_node) = &files[at];
        let (opening, rest) = execution.calls.split_at_checked(2).unwrap_or_default();
        if new_node.is_some() && opening.last().is_some_and(|it| it.errno().is_some()) {
            // A subsystem registers its number whether it has any device or not.
            model.files.remove(path);
        } else if let Some(file) = model.files.get_mut(path) {
            let locations = rest
                .iter()
                .flat_map(|it| &it.signal)
                .map(|&it| engine::location(it));
            let names = BTreeSet::from_iter(locations.filter_map(|it| functions.at(it)));
            file.ioctl_functions = names.into_iter().map(String::from).collect();
        }
    })
}

/// Makes the node if there is none, opens the file, and makes an `ioctl` and an empty `write`.
fn touch(path: &str, new_node: Option<Device>) -> Request {
    let fd = Operand::Result {
        slot: 0,
        fallback: u64::MAX,
        divide: 0,
        add: 0,
    };
    let call = |number: i64, first, second: u64, slot| {
        let mut args = [Operand::Const(0); 6];
        (args[0], args[1]) = (first, Operand::Const(second));
        Step::Call {
            number: number as u32,
            args,
            slot,
        }
    };
    Request::new(false, [Effects::NONE; 4].into_iter(), |emit| {
        write_name(path.as_bytes(), emit);
        // For any other file it fails, since that is there.
        let (mode, major) = new_node.map_or((0, 0), |it| (libc::S_IFCHR | 0o600, it.major));
        let args = [DATA_START, mode.into(), (major << 8).into(), 0, 0, 0].map(Operand::Const);
        emit(Step::Call {
            number: libc::SYS_mknod as u32,
            args,
            slot: None,
        });
        let flags = (libc::O_RDWR | libc::O_NONBLOCK | libc::O_NOCTTY) as u64;
        emit(call(
            libc::SYS_open,
            Operand::Const(DATA_START),
            flags,
            Some(0),
        ));
        emit(call(libc::SYS_ioctl, fd, NO_COMMAND, None));
        emit(call(libc::SYS_write, fd, DATA_START, None));
    })
}

/// Of the kernel and its modules, in order of address. Those whose names cannot be had are missing.
struct Functions(Vec<(Range<u64>, String)>);

impl Functions {
    fn of(kernel: &Kernel, machine: &Machine) -> Self {
        let owned = |all: Vec<Function<'_>>| {
            Vec::from_iter(
                all.iter()
                    .map(|it| (it.range.clone(), it.name().to_owned())),
            )
        };
        let of_binary = |elf: Elf| Some(owned(elf.binary().ok()?.functions()));
        let map = kernel
            .symbol_map()
            .and_then(|it| symbols::read_map(&it).ok());
        let own = map.map(|text| owned(symbols::functions_of_map(&text)));
        // Debian's System.map only says which package has the real one.
        let own = own.filter(|it| !it.is_empty());
        let own = own.or_else(|| of_binary(Elf::read(kernel.vmlinux.as_ref()?).ok()?));
        let modules = machine
            .modules
            .iter()
            .filter_map(|it| of_binary(it.linked(("", 0)).ok()?));
        let mut all = Vec::from_iter(own.into_iter().chain(modules).flatten());
        all.sort_by_key(|it| it.0.start);
        Self(all)
    }

    fn at(&self, location: u32) -> Option<&str> {
        let address = LOCATION_BASE | u64::from(location);
        let before = self.0.partition_point(|it| it.0.start <= address);
        let (range, name) = self.0[..before].last()?;
        range.contains(&address).then_some(name)
    }
}
