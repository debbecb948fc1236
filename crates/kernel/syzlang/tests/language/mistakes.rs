use super::*;

#[test]
fn each_mistake_is_named_at_its_position() {
    let cases = [
        ("call(a int33)", "1:8", "unknown type `int33`"),
        ("resource r[fdd]", "1:12", "unknown type `fdd`"),
        ("call(a int8", "1:12", "expected `,` or `)`"),
        ("call(a int8, a int8)", "1:14", "used twice"),
        ("call(a flags[nope])", "1:14", "unknown set"),
        ("call(a string)", "1:8", "register"),
        ("call(a ptr[up, int8])", "1:12", "`inout`"),
        ("call(a ptr[in])", "1:8", "ptr[DIRECTION, TYPE]"),
        ("call(a int8[5:1])", "1:13", "ends before"),
        ("call(a int8[0:4, 0])", "1:18", "at least 1"),
        ("call(a int8[256])", "1:8", "8 bits"),
        ("call(a int8:1)", "1:8", "bitfield"),
        ("call(a const[99999999999999999999])", "1:14", "64-bit"),
        ("call(a len[b])", "1:8", "no `b`"),
        ("call() int32", "1:8", "resource"),
        ("call() (fast)", "1:9", "unknown call attribute"),
        (
            "call(a r, b r, c r, d r, e r, f r, g r)",
            "1:36",
            "at most 6",
        ),
        ("s {|a const[0]|}", "2:3", "needs a size"),
        ("s {|a int8:9|}", "2:8", "8 bits"),
        ("s {|a int32:4|} [packed]", "2:3", "unit does not fit"),
        ("s {|a int64|} [size[4]]", "1:1", "do not fit"),
        ("s {|a int8|} [align[3]]", "3:4", "power of two"),
        ("s {|a string[\"abc\", 3]|}", "2:17", "4 bytes"),
        ("s {|a string[\"abc]|}", "2:10", "not closed"),
        ("s {|a int8", "1:1", "never closed"),
        ("s {|}", "1:1", "no fields"),
        ("u [|a string|]", "1:1", "[varlen]"),
        ("f = 1, \"a\"", "1:1", "mixes"),
        ("type int8 int16", "1:6", "built-in"),
        ("include linux/fs.h", "1:9", "expected a path"),
        ("define A 1); int b = (2", "1:10", "one C expression"),
        ("define A ({ 1; }) }", "1:10", "one C expression"),
        ("s {|a csum[parent, inet, int32]|}", "2:3", "16 bits"),
        ("s {|a csum[parent, crc, int16]|}", "2:3", "PROTOCOL"),
        ("s {|a glob[\"-/a\"]|}", "2:8", "bad glob"),
        ("s {|a text[z80]|}", "2:8", "machine code"),
        ("call(a compressed_image)", "1:8", "register"),
        (
            "s {|a int8|b int8 (if[value[a] = 1])|}",
            "3:21",
            "expected `]`",
        ),
        (
            "s {|a void|b int8 (if[value[a]])|}",
            "3:12",
            "not an integer",
        ),
        ("u [|a int8|b int8 (if[1])|]", "3:1", "last option"),
        ("s {|a int8 (out_overlay)|}", "2:1", "not the first"),
        ("s {|a int8 (in, out)|}", "2:13", "one direction"),
    ];
    for (text, position, message) in cases {
        assert_refused(&lines(text), &format!("folder/test.txt:{position}\n"));
        assert_refused(&lines(text), message);
    }
}

#[test]
fn several_mistakes_are_shown_at_once_up_to_a_cap() {
    assert_refused(&lines("call(|s {|a|b int8|}|f ="), "3 mistakes");
    assert_refused(&lines("call(a x, b y)|s {|a z|}"), "3 mistakes");
    let error = attempt(&"?\n".repeat(10_000)).unwrap_err().to_string();
    assert_eq!(error.matches("error: ").count(), 20);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let errors = compile(&[source("\x1b[2J", "call(\x1b[2J\u{9b}\r\x07é")], &consts());
    let text = errors.unwrap_err().to_string();
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
}

#[test]
fn endless_types_are_refused() {
    for field in ["s", "array[s, 2]", "ptr[in, s]", "ptr[in, array[s, 1:2]]"] {
        assert_refused(&format!("s {{\na {field}\n}}"), "contains itself");
    }
    for text in [
        "type a b|type b a",
        "resource a[b]|resource b[a]",
        "a = b|b = a",
    ] {
        assert_refused(&lines(text), "refers to itself");
    }
    assert_refused("type a ptr[in, a, opt]", "nests more than");
}

#[test]
fn runaway_expansion_is_refused() {
    let growing = "type t[A] {|a ptr[in, t[t[A]], opt]|}|call(a ptr[in, t[int8]])";
    assert_refused(&lines(growing), "terms");
    let forking = "type t[A] {|a ptr[in, t[x[A]], opt]|b ptr[in, t[y[A]], opt]|}|type u t[int8]";
    assert_refused(&lines(forking), "expand too far");
    let sets = (1..30).map(|n| format!("f{n} = f{0}, f{0}\n", n - 1));
    assert_refused(&(sets.collect::<String>() + "f0 = 1"), "expand too far");
}

#[test]
fn absurd_sizes_are_refused() {
    assert_refused("type a array[int8, -1]", "a size must be");
    assert_refused("type a array[array[int8, 9000000], 2]", "larger than");
    assert_refused("type a array[array[void, 9000], 9000]", "too large");
    let doubling = (1..30).map(|n| format!("s{n} {{\na s{0}\nb s{0}\n}}\n", n - 1));
    assert_refused(
        &(doubling.collect::<String>() + "type s0 void"),
        "too large",
    );
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    assert_refused(
        &format!("type a {}", "array[".repeat(100_000)),
        "nest more than",
    );
    for link in ["NEXT", "ptr[in, NEXT]", "array[NEXT]"] {
        let link = |n: u32| link.replace("NEXT", &format!("s{}", n + 1));
        let chain = (0..20_000).map(|n| format!("s{n} {{\na {}\n}}\n", link(n)));
        assert_refused(
            &(chain.collect::<String>() + "type s20000 int8"),
            "nest more than",
        );
    }
}
