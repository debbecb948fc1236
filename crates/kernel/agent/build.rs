//! Compiles the C that the agent shares with C reproducers.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use kernel_protocol::{c, pseudo};

fn main() {
    let mut text = String::new();
    for (name, value) in c::CONSTANTS {
        writeln!(text, "#define {name} {value}").unwrap();
    }
    for source in c::COMMON.iter().chain(pseudo::SOURCES) {
        writeln!(text, "#line 1 \"{}\"\n{}", source.path, source.text).unwrap();
    }
    text += "#line 1 \"the table of pseudo-calls\"\n";
    text += "long c_make_pseudo_call(u32 number, const long *args)\n{\n\tswitch (number) {\n";
    for (call, definition) in pseudo::ALL {
        let args = Vec::from_iter((0..definition.arguments).map(|index| format!("args[{index}]")));
        let (number, function, args) = (call.number(), definition.function, args.join(", "));
        writeln!(text, "\tcase {number}: return {function}({args});").unwrap();
    }
    text += "\t}\n\treturn -ENOSYS;\n}\n";

    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets this"));
    fs::write(folder.join("shared.c"), text).expect("the build folder can be written to");
    println!("cargo::rerun-if-changed=src/c.c");
    cc::Build::new()
        .file("src/c.c")
        .include(folder)
        .extra_warnings(false)
        // Its check reads thread-local storage, which a fuzzed call can take away.
        .flag("-fno-stack-protector")
        .flag("-fno-strict-aliasing")
        .compile("shared");
}
