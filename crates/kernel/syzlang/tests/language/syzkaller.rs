//! What syzkaller's own files rely on.

use trapline_syzlang::{Abi, IntValues, compile_over, outline};

use super::*;

fn reasons(target: &Target) -> Vec<String> {
    let all = target.unavailable.iter();
    all.map(|it| format!("{}: {}", it.name, it.reason))
        .collect()
}

fn over(base: &str, own: &str) -> Result<Target, Errors> {
    let (base, own) = (
        source("base.txt", &lines(base)),
        source("own.txt", &lines(own)),
    );
    compile_over(&[base], &[own], &consts())
}

#[test]
fn and_binds_more_tightly_than_a_comparison_and_that_than_or() {
    let holds = |condition: &str, x: u64| {
        let target = target(&format!(
            "s {{\nx int8\ny int8 (in, if[{condition}])\n}}\ncall(a ptr[in, s])"
        ));
        let Kind::Struct(layout) = &pointee(&target).kind else {
            panic!("not a struct")
        };
        let Kind::Union(options) = &target[layout.fields[1].ty].kind else {
            panic!("not a union")
        };
        let [there, absent] = [0, 1].map(|at| {
            let condition = options[at].condition.as_ref().unwrap();
            condition.holds(&|_: &[String]| Some(x)).unwrap()
        });
        assert!(call(&target, "call").has_conditions && there != absent);
        there
    };
    let cases = [
        ("value[x]", [false, true, true, true]),
        ("value[x] & 3 == TWO", [false, false, true, false]),
        ("value[x] & (3 == 3)", [false, true, false, true]),
        (
            "value[x] == ONE || value[x] & 2 != 0",
            [false, true, true, true],
        ),
    ];
    for (condition, expected) in cases {
        assert_eq!(
            [0, 1, 2, 3].map(|x| holds(condition, x)),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn vast_conditions_are_refused() {
    let with = |condition: String| format!("s {{\na int8\nb int8 (if[{condition}])\n}}");
    assert_refused(&with("(".repeat(100_000)), "nest more than");
    assert_refused(&with("1 || ".repeat(100_000) + "1"), "256 terms");
}

#[test]
fn an_overlay_is_as_large_as_its_larger_side() {
    let text = "s {|a int8|b int32|c int16 (out_overlay)|d array[int8, 9]|}|call(a ptr[inout, s])";
    let target = target(&lines(text));
    let Kind::Struct(layout) = &pointee(&target).kind else {
        panic!("not a struct")
    };
    let fields = layout.fields.iter();
    let fields = fields.map(|it| format!("{:?} {}", it.dir.unwrap(), it.place.unwrap().offset));
    assert_eq!(Vec::from_iter(fields), ["In 0", "In 4", "Out 0", "Out 2"]);
    assert_eq!(pointee(&target).size, Some(12));
}

#[test]
fn a_type_may_hold_an_array_of_itself_and_is_aligned_all_round() {
    let text =
        "a {|x int64|b array[b]|}|b {|x int8|c array[c]|}|c {|x int8|a a|}|call(p ptr[in, c])";
    let target = target(&lines(text));
    assert_eq!((pointee(&target).size, pointee(&target).align), (None, 8));
}

#[test]
fn its_conveniences_are_accepted() {
    let target = target(&lines(
        "meta automatic|_ = ONE|_ = TWO|define S sizeof(struct { int a[2]; })
         type small[BASE] BASE[0:4]
         call(a fileoff, b small, c const[PTR_SIZE], d int32[0:-1, 8],) (timeout[50], fsck[\"x\"])",
    ));
    let call = call(&target, "call");
    assert_eq!(
        (call.attributes.timeout_ms, call.attributes.automatic),
        (50, true)
    );
    let args = Vec::from_iter(call.args.iter().map(|arg| &target[arg.ty]));
    assert_eq!((args[0].size, args[1].size), (Some(8), Some(8)));
    let [
        _,
        _,
        Kind::Int { values: size, .. },
        Kind::Int { values: any, .. },
    ] = [0, 1, 2, 3].map(|at| &args[at].kind)
    else {
        panic!("{args:?}")
    };
    assert!(matches!(size, IntValues::Const(8)));
    assert!(matches!(
        any,
        IntValues::Range {
            max: 0xffff_ffff,
            ..
        }
    ));
}

#[test]
fn a_union_does_without_the_options_that_lack_a_constant() {
    let target = target(&lines(
        "resource r[int32]|foreign {|a const[GONE, int8]|b r|}
         some [|a foreign|b int8|]|none [|a foreign|b const[GONE, int8]|]
         unsized [|a array[int8, GONE]|b int8|]
         call(a ptr[in, some])|call$none(a ptr[in, none])|call$unsized(a ptr[in, unsized])",
    ));
    let Kind::Union(options) = &pointee(&target).kind else {
        panic!("not a union")
    };
    assert_eq!([options[0].usable, options[1].usable], [false, true]);
    assert!(call(&target, "call").consumes.is_empty());
    assert_eq!((target.calls.len(), target.unavailable.len()), (1, 2));
}

#[test]
fn calls_for_other_architectures_are_listed_with_the_reason() {
    let sources = [
        source(
            "a.txt",
            "meta arches[\"arm\", \"arm64\"]\ncall()\ncall$arm(a unknown)",
        ),
        source("b.txt", "call()"),
    ];
    let target = compile(&sources, &consts()).unwrap();
    assert_eq!(
        reasons(&target),
        ["call$arm: it is described only for arm, arm64"]
    );
}

#[test]
fn a_replaced_name_costs_only_the_base_calls_that_it_does_not_suit() {
    let base = "type wide[T] {|a T|}|pair {|a int8|b int8|}|set = 1, 2|resource id[int8]
        outer {|p pair|n len[p:b, int8]|}|small {|p pair|} [size[2]]|holder {|i inner|}|inner {|a int8|}
        call$template(a ptr[in, wide[int16]])|call$fine(a ptr[in, pair])|call$path(a ptr[in, outer])
        call$size(a ptr[in, small])|call$set(a flags[set])|call$result() id|call$held(a ptr[in, holder])";
    let own = "wide {|a int64|}|pair {|a int64|}|set = \"a\"|id {|a int8|}
        inner {|n len[own, int8]|}|own {|i inner|}|call(a ptr[in, own])";
    let target = over(base, own).unwrap();
    let names = Vec::from_iter(target.calls.iter().map(|it| it.name.as_str()));
    assert_eq!(names, ["call", "call$fine", "call$template"]);
    let reasons = reasons(&target);
    assert_eq!(reasons.len(), 5);
    assert!(
        reasons.iter().all(|it| it.contains("yours replaces")),
        "{reasons:?}"
    );
}

#[test]
fn the_users_own_mistakes_are_not_excused() {
    let base = "type byte[N] {|a const[N, int8]|}|s {|a int8|}|call$base(a ptr[in, s])";
    for (own, cause) in [
        ("s {|a nothing|}", "own.txt:2:3"),
        ("s {|a int64|} [size[4]]", "do not fit"),
        ("call(a ptr[in, byte[256]])", "8 bits"),
    ] {
        let error = over(base, own).map(drop).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_const_file_of_one_architecture_needs_no_header() {
    let mut consts = Consts::default();
    consts.read_for(Abi::Amd64, &source("a", "A = 1")).unwrap();
    consts.read_for(Abi::I386, &source("b", "A = 2")).unwrap();
    assert!(consts.to_string().ends_with("A = 1, 386:2\n"));
}

#[test]
fn an_outline_finds_the_constants_of_conditions_and_checksums() {
    let text = "s {\nflags int8\nsum csum[parent, pseudo, PROTOCOL, int16be]\ncode text[x86_64]
        more int8 (if[value[flags] & MASK == BIT || value[s:flags]])\n} [align[PTR_SIZE]]
        syz_call(a ptr[in, s]) (timeout[LONG])";
    let found = outline(&source("own", text), &[]).unwrap();
    assert_eq!(
        Vec::from_iter(found.constants),
        ["BIT", "LONG", "MASK", "PROTOCOL"]
    );
    assert!(found.doubtful.is_empty());
}
