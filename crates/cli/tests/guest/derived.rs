//! Derived descriptions, with a module that nothing describes.

use serde_json::Value;

use crate::harness::{Scratch, kasan_kernel};
use crate::modules::make;

const PROGRAM: &str = "\
r0 = openat$auto_dev_wren(AUTO, &AUTO='/dev/wren\\x00', 0x2, AUTO)
syz_write_setting$auto_sys_devices_virtual_misc_wren(&AUTO=@volume={&AUTO='/sys/devices/virtual/misc/wren/volume\\x00', &AUTO=@word='7', AUTO}, AUTO)
ioctl$auto_dev_wren_40087701(r0, AUTO, &AUTO={0x1, 0x0})
r1 = socket$auto_genl_wren(AUTO, AUTO, AUTO)
r2 = syz_genetlink_get_family_id$auto_genl_wren(&AUTO='wren\\x00', r1)
sendmsg$auto_genl_wren_1(r1, &AUTO={AUTO, AUTO, &AUTO={&AUTO={AUTO, r2, 0x1, AUTO, AUTO, AUTO, {{AUTO, AUTO, 0x29}}}, AUTO}, AUTO, AUTO, AUTO, AUTO}, AUTO)
ioctl$auto_dev_wren_40087701(r0, AUTO, &AUTO={0x1, 0x0})
";

fn states(rows: &[Value], name: &str) -> Vec<String> {
    let named = rows
        .iter()
        .filter(|it| it["name"].as_str().unwrap().ends_with(name));
    named
        .map(|it| {
            format!(
                "{} {}",
                it["kind"].as_str().unwrap(),
                it["state"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn a_module_is_listed_described_called_and_focused_on() {
    let scratch = Scratch::new();
    scratch.write("wren.c", include_str!("module/wren.c"));
    scratch.write("Kbuild", "obj-m := wren.o\nKCOV_INSTRUMENT := y\n");
    make(&scratch);
    let options = format!("--kernel {} --module wren.ko", kasan_kernel());

    let rows = scratch.list(&format!("kernel interfaces {options}"));
    assert_eq!(
        states(&rows, "wren"),
        ["device derived", "netlink derived", "settings derived"]
    );
    assert_eq!(states(&rows, "/dev/net/tun"), ["device written"]);
    assert_eq!(
        states(&rows, "provoke-crash/DIRECT"),
        ["settings undescribed"]
    );

    scratch.write("sing", PROGRAM);
    let calls = &scratch.list(&format!("kernel run sing {options}"))[0]["calls"];
    assert_eq!(
        [&calls[2]["result"], &calls[6]["result"]],
        [7, 0x29],
        "{calls}"
    );

    scratch.ok(&format!("kernel describe wren -o wren.txt {options}"));
    scratch.refused(
        &format!("kernel describe wren -o wren.txt {options}"),
        "is there already",
    );
    scratch.refused(
        &format!("kernel describe robin {options}"),
        "no such interface",
    );
    let rows = scratch.list(&format!(
        "kernel interfaces {options} --descriptions wren.txt"
    ));
    assert_eq!(
        states(&rows, "wren"),
        ["device written", "netlink written", "settings written"]
    );

    let fuzzing = format!("{options} --jobs 1 --focus wren --enable auto_*wren");
    scratch.fuzz_until(&fuzzing, &[("/corpus", 2)]);
    // The campaign has kept the text, so it needs neither the module nor the cache.
    std::fs::remove_file(scratch.path("wren.ko")).unwrap();
    let exported = scratch.run_with(
        "corpus export c programs --json",
        &[("TRAPLINE_CACHE", "empty")],
    );
    let exported: Value = serde_json::from_str(&exported.out).unwrap();
    assert!(
        exported["exported"].as_u64() > Some(0) && exported["unusable"] == Value::Array(Vec::new())
    );
}

#[test]
fn a_focus_that_no_call_reaches_says_why() {
    let scratch = Scratch::new();
    let mut fuzzing =
        scratch.start("kernel fuzz c --jobs 1 --enable auto_dev_zero --focus canary_ioctl");
    fuzzing.until(|| {
        scratch
            .read("err")
            .contains("no call has reached the code in focus")
    });
    assert!(
        scratch.read("err").contains("it needs --canary"),
        "{}",
        scratch.read("err")
    );
}
