//! What is learned from a driver's behaviour, with a module of our own on the kasan kernel.

use serde_json::json;

use crate::harness::{Scratch, kasan_kernel};
use crate::modules::make;

/// The device has no more than a bzImage gives. The family's socket and call are named as
/// syzkaller's are, which puts them in a network where the family does not exist.
const DESCRIPTIONS: &str = r#"resource fd_stork[fd]
resource stork_family[int16]
open$stork(path ptr[in, string["/dev/stork"]], flags const[2]) fd_stork
ioctl$stork(fd fd_stork, command int32, argument ptr[inout, array[int8]])
syz_genetlink_get_family_id$stork(name ptr[in, string["stork"]], fd sock_nl_generic) stork_family
sendmsg$STORK_ADD(fd sock_nl_generic, message genl_do[stork_family, 1, array[stork_attribute]], flags const[0])
stork_attribute [
	lane	nl_attr[1, int8]
	name	nl_attr[2, string]
] [varlen]
"#;

fn adding(attributes: &str) -> String {
    let message = format!("{{AUTO, r1, 0x1, 0x0, 0x0, {{AUTO, AUTO, AUTO}}, [{attributes}]}}");
    format!(
        "sendmsg$STORK_ADD(r0, &AUTO={{0x0, 0x0, &AUTO={{&AUTO={message}, AUTO}}, AUTO}}, 0x0)\n"
    )
}

#[test]
fn a_driver_is_learned_from_its_answers() {
    let scratch = Scratch::new();
    scratch.write("stork.c", include_str!("module/stork.c"));
    scratch.write("Kbuild", "obj-m += stork.o\n");
    scratch.write("stork.txt", DESCRIPTIONS);
    make(&scratch);
    let kernel = kasan_kernel();
    let options =
        format!("--kernel {kernel} --module stork.ko --descriptions stork.txt --no-derive");

    let whole = "@lane={AUTO, AUTO, 0x1}, @name={AUTO, AUTO, 'a\\x00'}";
    let requests = ["@lane={AUTO, AUTO, 0x1}", whole, whole].map(adding);
    let opening = "r0 = socket$nl_generic(AUTO, AUTO, AUTO)\n\
        r1 = syz_genetlink_get_family_id$stork(&AUTO='stork\\x00', r0)\n";
    scratch.write("add", &(opening.to_owned() + &requests.concat()));
    let calls = &scratch.list(&format!("kernel run add {options}"))[0]["calls"];
    assert_eq!(calls[2]["errno"], 22);
    assert_eq!(calls[2]["rejection"]["missing_type"], 2);
    assert_eq!(calls[3]["result"], 36);
    assert_eq!(calls[4]["errno"], 17);
    let taken = json!({
        "message": "the lane is taken",
        "bad_offset": 20,
        "bad_attribute": "attributes.lane",
        "missing_type": null,
        "missing_nest": null,
    });
    assert_eq!(calls[4]["rejection"], taken);

    let only =
        "--enable ioctl$stork --arch 64 --focus stork --without faults,races --repro-share 0";
    let goals = [
        ("/run/search/layouts/commands", 7),
        ("/run/search/layouts/handles", 4),
        ("/run/search/layouts/limited", 2),
    ];
    scratch.fuzz_until(&format!("{options} {only}"), &goals);
    assert_eq!(scratch.figure("/run/search/layouts/commands"), 8);
}
