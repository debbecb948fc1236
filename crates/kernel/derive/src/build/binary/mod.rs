//! Stands in for source files that are gone, with what the binary shows of them.
//!
//! Tables are decoded with the layouts of the debug information, or else of the kernel's headers.
//! Each handler becomes a small C function that has its commands and names its policies. The other
//! readers then cannot tell the difference.

mod code;
mod debug;
mod handlers;
mod image;
mod tables;

use std::collections::BTreeSet;

use symbols::{Dwarf, Elf};

use crate::c::{Program, Scope};
use image::Image;

/// For what reduced debug information leaves out. The last line is for when they are gone too.
const HEADERS: &str = "
#include <linux/fs.h>
#include <linux/fs_parser.h>
#include <linux/parser.h>
#include <linux/blkdev.h>
#include <linux/miscdevice.h>
#include <linux/proc_fs.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/ipset/ip_set.h>
#include <net/genetlink.h>
#include <net/rtnetlink.h>
#include <net/pkt_cls.h>
#include <net/netfilter/nf_tables.h>
#ifndef NLA_TYPE_MAX
enum { NLA_UNSPEC, NLA_U8, NLA_U16, NLA_U32, NLA_U64, NLA_STRING, NLA_FLAG, NLA_MSECS, NLA_NESTED,
    NLA_NESTED_ARRAY, NLA_NUL_STRING, NLA_BINARY, NLA_S8, NLA_S16, NLA_S32, NLA_S64, NLA_BITFIELD32,
    NLA_REJECT, NLA_BE16, NLA_BE32, NLA_SINT, NLA_UINT };
#endif
";

/// `is_missing` takes the name of a source file, without folders.
pub fn read(elf: &Elf, is_missing: &dyn Fn(&str) -> bool, program: &mut Program<'_>) {
    let Ok(binary) = elf.binary() else {
        return;
    };
    let (path, image) = (elf.path(), Image::new(&binary));
    let units = match Dwarf::load(&binary) {
        Ok(Some(dwarf)) => debug::read(&dwarf, is_missing, program.arena),
        _ => Vec::new(),
    };
    // All come first, since a struct's layout may be in another unit than its variables.
    let scopes: Vec<Scope> = Vec::from_iter(units.iter().map(|unit| {
        let scope = program.read_text(&unit.path, Vec::new(), HEADERS);
        unit.layouts
            .iter()
            .for_each(|it| program.add_record(it, scope));
        scope
    }));
    let mut ioctls = BTreeSet::new();
    for (unit, scope) in units.iter().zip(scopes) {
        for handler in tables::add(&image, unit, scope, program) {
            if handler.is_ioctl {
                ioctls.insert(handler.symbol.address);
                handlers::add_ioctl(&image, handler.symbol, &unit.arguments, scope, program);
            } else {
                handlers::add_other(&image, handler.symbol, scope, program);
            }
        }
    }
    // With no layout to go by, a handler is known by its name, and by a table that points to it.
    for (table, handler) in
        image.pointers_to(|it| it.name.contains("ioctl") && !it.name.contains("compat"))
    {
        if is_missing(handler.file) && ioctls.insert(handler.address) {
            let unit = units
                .iter()
                .find(|it| it.path.ends_with(handler.file) && !handler.file.is_empty());
            let scope = program.read_text(unit.map_or(path, |it| &it.path), Vec::new(), "");
            handlers::add_ioctl(
                &image,
                handler,
                unit.map_or(&[], |it| &it.arguments),
                scope,
                program,
            );
            let (table, handler) = (table.plain_name(), handler.plain_name());
            program.read_more(
                &format!(
                    "static struct file_operations {table} = {{ .unlocked_ioctl = {handler} }};"
                ),
                scope,
            );
        }
    }
}
