//! File systems and their mount options.

use super::page::{Page, member, quoted};
use super::{Derived, InterfaceKind};
use crate::hazards;
use crate::model::{FileSystem, Model, Parameter, ParameterValue};

/// The kernel keeps these for itself.
const INTERNAL: &str = "rootfs bdev sockfs pipefs pidfs nsfs";

pub fn add(model: &Model, derived: &mut Derived) {
    for (name, file_system) in &model.file_systems {
        if let Some(why) = hazards::of_file_system(name) {
            derived.list(InterfaceKind::FileSystem, name, Err(why.into()));
        } else if !INTERNAL.split(' ').any(|it| it == name) {
            let (interface, id) = ((InterfaceKind::FileSystem, &**name), format!("fs_{name}"));
            derived.describe(model, interface, &id, |page| page.mount(name, file_system));
        }
    }
}

impl Page<'_> {
    fn mount(&mut self, name: &str, file_system: &FileSystem) {
        let parameters = file_system.parameters.iter();
        let parameters = parameters.filter(|it| !hazards::is_mount_word(&it.name));
        let mut options = Vec::from_iter(parameters.map(|it| member(&it.name, self.parameter(it))));
        if options.is_empty() {
            options.push(member("any", "stringnoz"));
        }
        let options = format!("option_list[{}]", self.choice("option", &options));
        let (made, mounted) = (
            self.resource("made", "step"),
            self.resource("mounted", "step"),
        );
        let path = |path: &str| format!("ptr[in, string[{}]]", quoted(path));
        // A loop device could hold a changed image, which may ask for a panic at its first error.
        let (folder, source) = (path("./file0"), path("none"));
        self.call(
            "mkdir",
            "",
            format!("(path {folder}, mode const[0x1ff]) {made}"),
        );
        let mounting = format!(
            "fs {}, flags int32[0:1], options ptr[in, {options}]",
            path(name)
        );
        self.call(
            "mount",
            "",
            format!("(source {source}, target {folder}, {mounting}, after {made}) {mounted}"),
        );
        // No image is known that a file system on a device would take.
        if !file_system.needs_device {
            let root = self.resource("root", "fd_dir");
            let opening = format!("path {folder}, flags const[0x10000], mode const[0]");
            self.call(
                "openat",
                "",
                format!("(dir const[AT_FDCWD], {opening}, after {mounted}) {root}"),
            );
            let creating = "path ptr[in, filename], flags const[0x842], mode const[0x1ff]";
            let file = self.resource("file", "fd_file");
            self.call("openat", "file", format!("(dir {root}, {creating}) {file}"));
        }
    }

    fn parameter(&mut self, parameter: &Parameter) -> String {
        let name = &parameter.name;
        let value = match &parameter.value {
            ParameterValue::None => return format!("stringnoz[{}]", quoted(name)),
            ParameterValue::Number => "fmt[hex, int32]".into(),
            ParameterValue::Text(words) => {
                let words = Vec::from_iter(words.iter().filter(|it| !hazards::is_mount_word(it)));
                match words.is_empty() {
                    true => "stringnoz".into(),
                    false => format!("stringnoz[{}]", self.strings(name, &words)),
                }
            }
            ParameterValue::Path => "stringnoz[filename]".into(),
            ParameterValue::Descriptor => "fmt[hex, fd]".into(),
        };
        format!(
            "net_pair[stringnoz[{}], {value}]",
            quoted(&format!("{name}="))
        )
    }
}
