//! Constants and layouts, checked with gcc against a miniature kernel tree.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use trapline_syzlang::Abi;
use trapline_syzlang::descriptions::{Headers, check_layouts, extract_consts, load};

const HEADER: &str = "
#define WIDGET_RESET (0x5700 + CONFIG_WIDGETS)
#define WIDGET_BROKEN (undeclared + 1)
#define WIDGET_NAME \"widget\"
enum { WIDGET_LOW = -2 };
struct widget { char kind; long size; unsigned a : 3, b : 30; short tail; };
struct widget_list { int count; long items[]; };
union widget_value { int small; char bytes[5]; };
";

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.write(
            "source/include/linux/kconfig.h",
            "#include <generated/autoconf.h>\n",
        );
        tree.write("source/include/uapi/linux/widget.h", HEADER);
        tree.write(
            "build/include/generated/autoconf.h",
            "#define CONFIG_WIDGETS 1\n",
        );
        tree.write(
            "build/arch/x86/include/generated/uapi/asm/unistd.h",
            "#ifdef CONFIG_X86_32\n#define __NR_ioctl 54\n#else\n#define __NR_ioctl 16\n#endif\n",
        );
        tree
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn headers(&self) -> Headers {
        let (source, build) = (self.0.path().join("source"), self.0.path().join("build"));
        Headers {
            source,
            build,
            include: Vec::new(),
        }
    }

    fn mismatches(&self, abi: Abi, structs: &str) -> (usize, Vec<String>) {
        let file = self.write(
            "own/widget.txt",
            &format!("include <linux/widget.h>\n{structs}"),
        );
        let report = check_layouts(&[file], &self.headers(), abi).unwrap();
        let brief = |line: String| line.split_once(": ").unwrap().1.to_owned();
        (
            report.checked,
            report
                .mismatches
                .iter()
                .map(|m| brief(m.to_string()))
                .collect(),
        )
    }
}

#[test]
fn constants_come_from_the_headers_and_gaps_are_reported() {
    let tree = Tree::new();
    tree.write("own/beside.h", "#define BESIDE 5\n");
    tree.write("own/more/deeper.h", "#define DEEPER 6\n");
    let extra = tree.write("elsewhere/extra.h", "#define EXTRA 7\n");
    let file = tree.write(
        "own/widget.txt",
        "include <linux/widget.h>\ninclude \"beside.h\"\nincdir <more>\ninclude <deeper.h>
         include <extra.h>\ndefine WIDGET_BYTES sizeof(struct widget)
         widget_all = BESIDE, DEEPER, EXTRA, WIDGET_LOW, WIDGET_NAME, WIDGET_BROKEN, WIDGET_TYPO
         ioctl$widget(fd fd, cmd const[WIDGET_RESET], arg flags[widget_all])",
    );
    let headers = Headers {
        include: vec![extra.parent().unwrap().into()],
        ..tree.headers()
    };
    let files = [file];
    let report = extract_consts(&files, &headers).unwrap().remove(0);

    assert_eq!(
        report.missing,
        ["WIDGET_BROKEN", "WIDGET_NAME", "WIDGET_TYPO"]
    );
    assert_eq!(report.found, 7);
    let written = fs::read_to_string(report.path).unwrap();
    let expected = "arches = 386, amd64\nBESIDE = 5\nDEEPER = 6\nEXTRA = 7\nWIDGET_BROKEN = ???\n\
        WIDGET_BYTES = 32, 386:20\nWIDGET_LOW = 18446744073709551614\nWIDGET_NAME = ???\n\
        WIDGET_RESET = 22273\nWIDGET_TYPO = ???\n__NR_ioctl = 16, 386:54\n";
    assert!(written.ends_with(expected), "{written}");
    assert!(
        load(&files)
            .unwrap()
            .call_named("ioctl$widget@32")
            .is_some()
    );
}

#[test]
fn a_broken_sibling_does_not_stop_extraction() {
    let tree = Tree::new();
    tree.write(
        "own/other.txt",
        "type theirs[N {\nOTHER_SET = 1\n}\nGOOD_SET = 2\n",
    );
    let file = tree.write(
        "own/widget.txt",
        "include <linux/widget.h>\nioctl$w(a theirs[WIDGET_RESET, OTHER_SET], b int8[GOOD_SET])",
    );
    let report = extract_consts(&[file], &tree.headers()).unwrap().remove(0);
    assert_eq!((report.found, report.missing), (2, Vec::new()));
}

#[test]
fn a_missing_header_is_named_and_the_old_constants_are_kept() {
    let tree = Tree::new();
    let file = tree.write("own/widget.txt", "include <linux/gadget.h>\nf = A");
    let old = tree.write("own/widget.txt.const", "A = 1\n");
    let error = extract_consts(&[file], &tree.headers())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("linux/gadget.h") && error.contains("help:"),
        "{error}"
    );
    assert_eq!(fs::read_to_string(old).unwrap(), "A = 1\n");
}

#[test]
fn an_unbuilt_kernel_is_refused() {
    let tree = Tree::new();
    let headers = Headers {
        build: tree.headers().source,
        ..tree.headers()
    };
    let error = extract_consts(&[tree.write("own/a.txt", "")], &headers).unwrap_err();
    assert!(error.to_string().contains("autoconf.h"));
}

#[test]
fn faithful_layouts_pass() {
    let structs = "widget$a {\nkind int8\nsize intptr\na int32:3\nb int32:30\ntail int16\n}
        widget_list {\ntotal int32\nitems array[intptr]\n}
        widget_value [\nsmall int32\nbytes array[int8, 5]\n]
        not_in_c {\na int8\n}";
    for abi in [Abi::Amd64, Abi::I386] {
        assert_eq!(Tree::new().mismatches(abi, structs), (3, Vec::new()));
    }
}

#[test]
fn planted_mismatches_are_found() {
    let structs = "widget {\nkind int8\nsize int32\n}
        widget_list {\ncount int32\nitems array[int32]\n}
        widget_value [\nsmall int32\n]";
    let expected = [
        "`widget.size` is at offset 4, but at 8 in the headers",
        "`widget` has 8 bytes, but 32 in the headers",
        "`widget_list.items` is at offset 4, but at 8 in the headers",
        "`widget_value` has 4 bytes, but 8 in the headers",
    ];
    assert_eq!(Tree::new().mismatches(Abi::Amd64, structs).1, expected);
}

#[test]
fn a_struct_that_is_wrong_for_i386_is_reported_and_its_calls_get_no_twin() {
    let tree = Tree::new();
    let text = "widget {\nkind int8\nsize int64\na int32:3\nb int32:30\ntail int16\n}
        ioctl$wrong(arg ptr[in, widget])\nioctl$right(arg ptr[in, int64])";
    assert_eq!(tree.mismatches(Abi::Amd64, text), (1, Vec::new()));
    let found = tree.mismatches(Abi::I386, text).1;
    assert_eq!(found[1], "`widget` has 24 bytes, but 20 in the headers");

    let files = [tree.0.path().join("own/widget.txt")];
    extract_consts(&files, &tree.headers()).unwrap();
    let target = load(&files).unwrap();
    let names = ["ioctl$wrong", "ioctl$wrong@32", "ioctl$right@32"];
    let found = names.map(|name| target.call_named(name).is_some());
    assert_eq!(found, [true, false, true]);
}

#[test]
fn headers_that_compile_only_for_amd64_still_give_its_constants() {
    let tree = Tree::new();
    let header = "_Static_assert(sizeof(long) == 8, \"wide\");\n#define WIDE 3\n";
    tree.write("own/wide.h", header);
    let text = "include \"wide.h\"\nioctl$wide(cmd const[WIDE], arg ptr[in, it])\nit {\na int8\n}";
    let files = [tree.write("own/wide.txt", text)];
    let report = extract_consts(&files, &tree.headers()).unwrap().remove(0);
    assert!(report.without_i386.is_some() && report.missing.is_empty());
    check_layouts(&files, &tree.headers(), Abi::I386).unwrap();
    let target = load(&files).unwrap();
    assert_eq!(target[target.call_named("ioctl$wide").unwrap()].twin, None);
}
