use super::*;

const SETS: &str = r#"
bits = ONE, TWO, EIGHT
more = bits, 0x10, ONE, GONE
kinds = 1, 2, 3, 4
names = "ab", other_names
other_names = "cde"
resource fd[int32]
type percent int8[0:100]
type ranged[INT, MAX] INT[0:MAX]
"#;

#[test]
fn each_type_gets_its_size_and_values() {
    let cases = [
        ("int16be", Some(2), "big_endian: true"),
        ("intptr", Some(8), "values: Any"),
        (
            "int32[0:4096, 512]",
            Some(4),
            "min: 0, max: 4096, step: 512",
        ),
        ("int8['a':'z']", Some(1), "min: 97, max: 122"),
        ("int8[-1:ONE]", Some(1), "min: 18446744073709551615, max: 1"),
        ("int8[EIGHT]", Some(1), "Const(8)"),
        ("const[0xAb, int16]", Some(2), "Const(171)"),
        ("const['#', int8]", Some(1), "Const(35)"),
        ("int32[bits]", Some(4), "[1, 2, 8], bitmask: true"),
        ("flags[more, int8]", Some(1), "[1, 2, 8, 16], bitmask: true"),
        ("flags[kinds, int8]", Some(1), "bitmask: false"),
        ("proc[20000, 4, int16be]", Some(2), "start: 20000, count: 4"),
        ("bool32", Some(4), "min: 0, max: 1"),
        ("fileoff[int64]", Some(8), "values: Any"),
        ("percent", Some(1), "max: 100"),
        ("ranged[int16, TWO]", Some(2), "min: 0, max: 2"),
        ("vma[2-4]", Some(8), "Some((2, 4))"),
        ("vma64[TWO]", Some(8), "Some((2, 2))"),
        ("buffer[out, opt]", Some(8), "optional: true"),
        ("ptr64[inout, fd]", Some(8), "dir: InOut"),
        ("fd[opt]", Some(4), "optional: true"),
        ("void", Some(0), "Blob"),
        ("array[int8, 1:4]", None, "Blob { length: Some((1, 4)) }"),
        ("array[int8, EIGHT]", Some(8), "Blob"),
        ("array[percent, 3]", Some(3), "Array"),
        ("array[array[int32, 2], 3]", Some(24), "align: 4"),
        ("array[int32]", None, "count: None"),
        ("string", None, "values: [], terminated: true"),
        ("string[\"a#\"]", Some(3), "[[97, 35, 0]]"),
        ("stringnoz[`00fF`]", Some(2), "[[0, 255]]"),
        ("string[names]", None, "[[97, 98, 0], [99, 100, 101, 0]]"),
        ("string[names, 16]", Some(16), "align: 1"),
        ("filename", None, "Filename { terminated: true }"),
        ("stringnoz[filename, 108]", Some(108), "terminated: false"),
        ("fmt[dec, fd]", Some(20), "Decimal"),
        ("fmt[hex, flags[bits]]", Some(18), "Hex"),
        ("fmt[oct, int32]", Some(23), "Octal"),
        ("glob[\"/a/**/*:-/a/b:/c\"]", None, "[\"/a/*/*\", \"/c\"]"),
        ("text[x86_16]", None, "X86(16)"),
        ("compressed_image", None, "Image"),
        ("optional[int32]", None, "Union"),
    ];
    for (written, size, shown) in cases {
        let target = target(&format!("{SETS}call(a ptr[in, {written}])"));
        let ty = pointee(&target);
        assert_eq!(ty.size, size, "{written}");
        assert!(format!("{ty:?}").contains(shown), "{written}: {ty:?}");
    }
}

#[test]
fn a_template_has_one_instance_for_each_list_of_arguments() {
    let target = target(&lines(
        "type pair[T, N] {|a T|b array[T, N]|} [align[N]]
         call(a ptr[in, pair[int8, 2]], b ptr[in, pair[int8, 2]], c ptr[in, pair[int32, 8]])",
    ));
    let pairs = target.types.iter().filter(|ty| ty.name == "pair");
    let sizes: Vec<_> = pairs.map(|ty| ty.size).collect();
    assert_eq!(sizes, [Some(4), Some(40)]);
}

#[test]
fn a_type_may_recur_where_a_value_can_stop() {
    for link in ["ptr[in, node, opt]", "ptr[in, array[node]]"] {
        let target = target(&format!(
            "node {{\nv int8\nnext {link}\n}}\ncall(a ptr[in, node])"
        ));
        assert_eq!(pointee(&target).size, Some(16));
    }
}

#[test]
fn length_paths_reach_siblings_parents_and_arguments() {
    let with = |length: &str| {
        lines(&format!(
            "outer {{|inner ptr[in, inner]|data array[int8]|}}
             inner {{|n {length}|leaf ptr[in, leaf]|}}|leaf {{|x int8|}}
             call(a ptr[in, outer], b buffer[in], n len[a:data])"
        ))
    };
    let good = "leaf leaf:x parent parent:parent:data outer outer:inner:leaf syscall:b";
    for path in good.split(' ') {
        target(&with(&format!("bytesize[{path}, int32]")));
    }
    let bad = "data b leaf:y leaf:x:z parent:parent:parent syscall syscall:c nothing";
    for path in bad.split(' ') {
        assert_refused(&with(&format!("len[{path}, int32]")), "test.txt:6:3");
    }
    target(&with("offsetof[leaf, int32]"));
    assert_refused(&with("offsetof[parent, int32]"), "needs a field");
}

#[test]
fn a_length_must_resolve_in_every_call_that_reaches_it() {
    let text = "s {|n len[outer, int8]|}|outer {|s s|}|call(a ptr[in, outer])|call$b(a ptr[in, s])";
    assert_refused(&lines(text), "`call$b`");
}
