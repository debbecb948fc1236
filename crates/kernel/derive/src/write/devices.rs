//! Device nodes, other files that take `ioctl`, and the descriptors that their commands return.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::page::{Page, member};
use super::{Derived, InterfaceKind};
use crate::hazards;
use crate::model::{Direction, Driver, File, Ioctl, Model};

const NO_FILE: &str = "the guest has no file for it; it may need --device, --module or --setup";
/// `O_RDWR | O_NONBLOCK`, `O_RDWR`, and the first with one direction only.
const OPEN_FLAGS: [u64; 4] = [0x802, 0x2, 0x800, 0x801];
/// The majors of the old pseudo-terminals, which come by the hundred and are not numbered.
const OLD_TERMINALS: [(u32, &str); 2] = [(2, "/dev/ptypN"), (3, "/dev/ttypN")];
const NO_DESCRIPTOR: &str =
    "no device of the guest leads to it, and no derived call makes its descriptor";
const MOST_PATHS: usize = 4;

pub fn add(model: &Model, derived: &mut Derived) {
    let mut devices = BTreeMap::<String, (Vec<&str>, BTreeSet<&str>)>::new();
    let mut reached = BTreeSet::new();
    for (path, file) in &model.files {
        let drivers = Vec::from_iter(drivers_of(model, path, file));
        reached.extend(drivers.iter().map(|it| it.0));
        let hazard = hazards::of_opening(path, file);
        if file.device.is_none() {
            let own = Vec::from_iter(drivers.iter().map(|it| it.1));
            let is_device = !commands(model, &own).is_empty() && hazard.is_none();
            if !is_device || hazards::of_writing(path, &model.files).is_some() {
                continue;
            }
        } else if let Some(why) = hazard {
            let interface = derived.list(InterfaceKind::Device, path, Err(why.into()));
            interface.sources = sources(drivers.iter().map(|it| it.1));
            continue;
        }
        let (paths, names) = devices.entry(name_of(path, file)).or_default();
        paths.extend((paths.len() < MOST_PATHS).then_some(&**path));
        names.extend(drivers.iter().map(|it| it.0));
    }
    let with_files = BTreeSet::from_iter(devices.values().flat_map(|it| it.1.iter().copied()));
    for (name, (paths, names)) in &devices {
        let mut drivers = Vec::from_iter(names.iter().map(|&it| &model.drivers[it]));
        let interface = derived.describe(model, (InterfaceKind::Device, name), name, |page| {
            let fd = page.opening(paths);
            for name in names {
                page.resources.insert(format!("fd_{name}"), (fd.clone(), 4));
            }
            page.operations(&fd, "", &drivers);
            for (name, driver) in page.returned_descriptors(&drivers, &with_files) {
                reached.insert(name);
                drivers.push(driver);
            }
        });
        interface.members = paths.iter().map(|&it| it.into()).collect();
        interface.sources = sources(drivers.into_iter());
    }
    for (name, driver) in &model.drivers {
        if !reached.contains(&**name) && !driver.ioctls.is_empty() {
            let (name, why) = match driver.paths.first() {
                Some(path) => (path, NO_FILE),
                None => (name, NO_DESCRIPTOR),
            };
            let interface = derived.list(InterfaceKind::Device, name, Err(why.into()));
            interface.sources = sources([driver].into_iter());
            interface.commands = commands(model, &[driver])
                .iter()
                .map(|it| it.number)
                .collect();
        }
    }
}

pub fn drivers_of<'m>(
    model: &'m Model,
    path: &str,
    file: &File,
) -> impl Iterator<Item = (&'m str, &'m Driver)> {
    let serves = move |driver: &Driver| {
        let is_at = |place: &String| match place.split_once('*') {
            Some((start, end)) => path.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
            None => place == path,
        };
        // With no coverage, a device that is named like a source file is all there is to go by.
        let is_namesake = |source: &String| {
            let name = || Path::new(path.trim_end_matches(char::is_numeric)).file_name();
            file.device.is_some()
                && file.ioctl_functions.is_empty()
                && Path::new(source).file_stem() == name()
        };
        driver
            .handlers
            .iter()
            .any(|it| file.ioctl_functions.contains(it))
            || driver.paths.iter().any(is_at)
            || driver.source.iter().any(is_namesake)
    };
    model
        .drivers
        .iter()
        .filter(move |it| serves(it.1))
        .map(|(name, driver)| (&**name, driver))
}

/// A handler such as the block layer's has the commands of every driver that it may call. Those of
/// a driver that is not behind this file are left out. A line discipline may be put behind it.
fn commands<'m>(model: &'m Model, drivers: &[&'m Driver]) -> Vec<&'m Ioctl> {
    let numbers = |driver: &Driver| BTreeSet::from_iter(driver.ioctls.iter().map(|it| it.number));
    let mut all = Vec::new();
    for driver in drivers.iter().filter(|it| !it.ioctls.is_empty()) {
        let own = numbers(driver);
        let others = model.drivers.iter().filter(|(name, other)| {
            !name.contains("ldisc") && drivers.iter().all(|it| it.source != other.source)
        });
        let called = others
            .map(|it| numbers(it.1))
            .filter(|it| it.len() < own.len() && it.is_subset(&own));
        let foreign = BTreeSet::from_iter(called.flatten());
        all.extend(
            driver
                .ioctls
                .iter()
                .filter(|it| !foreign.contains(&it.number)),
        );
    }
    all
}

fn sources<'m>(drivers: impl Iterator<Item = &'m Driver>) -> Vec<String> {
    let sources = BTreeSet::from_iter(drivers.filter_map(|it| it.source.clone()));
    sources.into_iter().collect()
}

fn name_of(path: &str, file: &File) -> String {
    let major = file.device.filter(|it| !it.block).map(|it| it.major);
    match OLD_TERMINALS.iter().find(|it| Some(it.0) == major) {
        Some((_, name)) => (*name).into(),
        None => without_numbers(path),
    }
}

/// Instances of one thing share a name, with `N` for the number at the end of a part of the path.
pub fn without_numbers(path: &str) -> String {
    let part = |part: &str| match part.trim_end_matches(|it: char| it.is_ascii_digit()) {
        stem if stem == part || matches!(part, "ipv4" | "ipv6" | "ext4") => part.to_owned(),
        stem => format!("{stem}N"),
    };
    Vec::from_iter(path.split('/').map(part)).join("/")
}

impl<'m> Page<'m> {
    /// Returns the descriptor's type.
    fn opening(&mut self, paths: &[&str]) -> String {
        let (fd, flags) = (
            self.resource("fd", "fd"),
            self.one_of("open", 4, &OPEN_FLAGS),
        );
        let path = format!("path ptr[in, string[{}]]", self.strings("paths", paths));
        let mut rest = format!("flags {flags}, mode const[0]");
        if let Some(device) = self.model.files[paths[0]].device.filter(|it| it.lacks_node) {
            let (node, number) = (self.resource("node", "step"), device.major << 8);
            self.call(
                "mknod",
                "",
                format!("({path}, mode const[0x2180], device const[{number:#x}]) {node}"),
            );
            rest += &format!(", after {node}");
        }
        self.call(
            "openat",
            "",
            format!("(dir const[AT_FDCWD], {path}, {rest}) {fd}"),
        );
        fd
    }

    /// `side` tells the calls on a returned descriptor from those on the device's own.
    fn operations(&mut self, fd: &str, side: &str, drivers: &[&'m Driver]) {
        let variant = |name: &str| [side, name].join("_").trim_matches('_').to_owned();
        let ioctls = commands(self.model, drivers).into_iter();
        for ioctl in ioctls.filter(|it| !hazards::is_command(it.number)) {
            let (number, argument) = (ioctl.number, self.ioctl_argument(ioctl));
            let result = ioctl.returns.as_deref().map(|name| match name {
                "fd" => "fd_returned",
                name => name,
            });
            let result = result
                .filter(|it| *it != "ifindex")
                .map(|it| self.made_resource(it));
            let result = result.map_or(String::new(), |it| format!(" {it}"));
            let rest = format!("(fd {fd}, cmd const[{number:#x}], arg {argument}){result}");
            let mut name = format!("{number:x}");
            name.extend(ioctl.variant.map(|it| format!("_{it:x}")));
            self.noted_call("ioctl", &variant(&name), rest, &ioctl.name);
        }
        self.call(
            "ioctl",
            side,
            format!("(fd {fd}, cmd int32, arg ptr[inout, array[int8]])"),
        );
        self.call(
            "ioctl",
            &variant("number"),
            format!("(fd {fd}, cmd int32, arg intptr)"),
        );
        self.call(
            "read",
            side,
            format!("(fd {fd}, buf buffer[out], count len[buf])"),
        );
        let mut written = vec![member("bytes", "array[int8]")];
        for ty in drivers.iter().flat_map(|it| &it.written) {
            written.push(member("record", self.ty(ty, Direction::In, "written")));
        }
        written.extend(self.lines(
            "written",
            &Vec::from_iter(drivers.iter().flat_map(|it| &it.lines)),
        ));
        let written = self.choice("written", &written);
        self.call(
            "write",
            side,
            format!("(fd {fd}, buf ptr[in, {written}], count bytesize[buf])"),
        );
        let mapping = "addr vma[1:4], length len[addr], prot int32[1:3], flags const[0x11]";
        self.call(
            "mmap",
            side,
            format!("({mapping}, fd {fd}, offset intptr[0:0x4000, 0x1000])"),
        );
        let watch = [
            member("fd", fd),
            member("events", "const[0x7, int16]"),
            member("revents", "const[0, int16]"),
        ];
        let watch = self.sequence("pollfd", &watch);
        self.call(
            "poll",
            side,
            format!("(fds ptr[in, {watch}], count const[1], timeout const[0])"),
        );
    }

    fn ioctl_argument(&mut self, ioctl: &Ioctl) -> String {
        let (direction, size) = (ioctl.number >> 30, ioctl.number >> 16 & 0x3fff);
        match &ioctl.argument {
            Some(ty) => self.argument(ty, &ioctl.name.to_lowercase()),
            None if direction != 0 && size != 0 => format!("ptr[inout, array[int8, {size}]]"),
            None => self.once("argument", |page| {
                let options = [
                    member("number", "intptr"),
                    member("memory", "ptr[inout, array[int8]]"),
                ];
                page.union("argument", &options, "size[PTR_SIZE]")
            }),
        }
    }

    /// Describes each kind of descriptor that the calls so far make, and those that its own calls
    /// make. Returns the drivers behind them.
    fn returned_descriptors(
        &mut self,
        parents: &[&'m Driver],
        with_files: &BTreeSet<&str>,
    ) -> Vec<(&'m str, &'m Driver)> {
        let all_names = self.model.drivers.iter();
        let own = all_names.filter(|it| parents.iter().any(|&parent| std::ptr::eq(parent, it.1)));
        let mut done = BTreeSet::from_iter(own.map(|it| format!("fd_{}", it.0)));
        let mut found = Vec::new();
        let all = self
            .model
            .drivers
            .iter()
            .map(|(name, driver)| (&**name, driver));
        while let Some((name, (fd, _))) = (self.resources.clone().into_iter()).find(|(name, _)| {
            name.starts_with("fd_") && self.made.contains(name) && done.insert(name.clone())
        }) {
            let side = &name["fd_".len()..];
            let mut drivers = Vec::from_iter(all.clone().filter(|it| it.0 == side));
            if drivers.is_empty() {
                let is_kin = |it: &Driver| {
                    it.source.is_some() && parents.iter().any(|parent| parent.source == it.source)
                };
                drivers.extend(
                    all.clone()
                        .filter(|it| !with_files.contains(it.0) && is_kin(it.1)),
                );
            }
            self.operations(&fd, side, &Vec::from_iter(drivers.iter().map(|it| it.1)));
            found.extend(drivers);
        }
        found
    }
}
