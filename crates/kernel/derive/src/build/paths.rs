//! The files that tables of operations are registered for.

use super::Reader;
use crate::flow::{Data, Slots, Value, Walk};

fn registers(function: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "proc_create",
        "debugfs_create_file",
        "securityfs_create_file",
        "device_create",
        "cdev_init",
        "register_chrdev",
        "__register_chrdev",
        "dev_set_name",
    ];
    PREFIXES.iter().any(|it| function.starts_with(it))
}

/// `widget*` for `widget%d`, and nothing for a name that is all unknown.
fn pattern(format: &str) -> Option<String> {
    match format.split_once('%') {
        Some(("", _)) => None,
        Some((start, _)) => Some(format!("{start}*")),
        None => Some(format.replace('!', "/")),
    }
}

impl<'a> Reader<'a> {
    /// The calls of some functions, wherever they are, with their arguments.
    pub fn calls_of(
        &mut self,
        is_wanted: fn(&str) -> bool,
    ) -> Vec<(crate::c::Scope, &'a str, Vec<Value<'a>>)> {
        let mut all = Vec::new();
        for function in self.program.functions().to_vec() {
            if !function.is_library && function.mentions(is_wanted) {
                let mut slots = Slots::default();
                let mut walk = Walk::new(&mut self.program, &mut slots);
                walk.watch(is_wanted);
                walk.through(function, &[]);
                all.extend(
                    walk.finish()
                        .calls
                        .into_iter()
                        .map(|(name, values)| (function.scope, name, values)),
                );
            }
        }
        all
    }

    pub fn paths(&mut self) -> Vec<(&'a Data<'a>, String)> {
        let mut all = Vec::new();
        for device in Data::all(&mut self.program, "miscdevice") {
            let [operations, node, name] =
                ["fops", "nodename", "name"].map(|it| device.member(&mut self.program, it));
            let path = node.text().or(name.text()).and_then(pattern);
            all.extend(operations.data().zip(path.map(|it| format!("/dev/{it}"))));
        }
        let (mut devices, mut nodes) = (Vec::new(), Vec::new());
        for (scope, function, values) in self.calls_of(registers) {
            let mut tables = values.iter().filter_map(|it| it.data());
            let operations = tables.find(|it| it.holds("file_operations") || it.holds("proc_ops"));
            let name = values.iter().find_map(|it| it.text()).and_then(pattern);
            let top = match function.split('_').next() {
                Some("proc") => "/proc",
                Some("debugfs") => "/sys/kernel/debug",
                Some("securityfs") => "/sys/kernel/security",
                _ => {
                    devices.extend(operations.map(|it| (scope, it)));
                    nodes.extend(name.map(|it| (scope, it)));
                    continue;
                }
            };
            if let Some((operations, name)) = operations.zip(name) {
                all.extend(
                    [format!("{top}/{name}"), format!("{top}/*/{name}")].map(|it| (operations, it)),
                );
            }
        }
        // A character device gets its name in another call, which is safe to pair only with one.
        for (scope, name) in nodes {
            if let [(_, operations)] = Vec::from_iter(devices.iter().filter(|it| it.0 == scope))[..]
            {
                all.push((*operations, format!("/dev/{name}")));
            }
        }
        all
    }
}
