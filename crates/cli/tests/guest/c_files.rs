//! `kernel c`. What its C does is tested in the `kernel` crate.

use crate::harness::{Scratch, canary_program};

#[test]
fn program_files_become_one_c_file() {
    let scratch = Scratch::new();
    scratch.write("first", &canary_program("warn").0);
    scratch.write("second", "\u{feff}getuid()  \r\n\r\n");
    let line = "kernel c first second --repeat 9 --sandbox user --title a*/b";
    let source = scratch.ok(line).out;
    for expected in [
        " * a* /b\n",
        "call(__NR_ioctl, fd_canary, CANARY_WARN);",
        "run(program_2);",
        "round < 9",
        "become_user(65534);",
    ] {
        assert!(source.contains(expected), "{expected}\n{source}");
    }
    scratch.compile("repro", &source);
}

#[test]
fn a_file_that_is_no_program_is_refused() {
    let scratch = Scratch::new();
    scratch.write("wrong", "no_such_call()\n");
    scratch.refused("kernel c wrong", "no_such_call");
    scratch.refused("kernel c missing", "cannot read missing");
}
