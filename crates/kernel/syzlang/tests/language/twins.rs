//! The same calls through the 32-bit entry.

use trapline_syzlang::{IntValues, Struct};

use super::*;

const BOTH: &str = "arches = 386, amd64
    __NR_call = 7, 386:70
    __NR_wide = 8, 386:???
    __NR_chown = 92, 386:182
    __NR_chown32 = ???, 386:212
    __NR_ppoll = 271, 386:309
    __NR_ppoll_time64 = ???, 386:414
    __NR_nanosleep = 35, 386:162
    __NR_stat = 4, 386:106
    __NR_stat64 = ???, 386:195
    SIZED = 0x80086601, 386:0x80046601
    LONG_BYTES = 8, 386:4";

/// `older` is a `.const` file that knows only amd64.
fn both(text: &str, older: &str) -> Target {
    let mut consts = Consts::default();
    consts.read(&source("both.const", BOTH)).unwrap();
    let older = lines(&format!("arches = amd64|{older}"));
    consts.read(&source("older.const", &older)).unwrap();
    compile(&[source("test.txt", &lines(text))], &consts).unwrap()
}

fn twins(target: &Target) -> String {
    let twins = target.calls.iter().filter(|call| call.compat);
    let twins = twins.map(|call| format!("{}={}", call.plain_name(), call.number.unwrap()));
    Vec::from_iter(twins).join(" ")
}

#[test]
fn twins_come_last_and_each_finds_the_other() {
    let target = both("call$a()|wide()|call()|call$a1()|syz_pseudo()", "");
    let names = Vec::from_iter(target.calls.iter().map(|call| call.name.as_str()));
    assert_eq!(
        names.join(" "),
        "call call$a call$a1 syz_pseudo wide call@32 call$a@32 call$a1@32"
    );
    for id in target.call_ids() {
        assert_eq!(target.call_named(&target[id].name), Some(id));
        if let Some(twin) = target[id].twin {
            assert_eq!(target[twin].twin, Some(id));
            assert_eq!(target[twin].base_name(), "call");
        }
    }
}

#[test]
fn a_twin_has_32_bit_layouts_and_constants_and_the_same_resources() {
    let target = both(
        "resource handle[intptr]|call(arg ptr[in, it], cmd const[SIZED]) handle
         it {|a int8|b int64|c ptr[in, int8]|d ptr64[in, int8]|e handle|}",
        "",
    );
    let facts = |name| {
        let call = call(&target, name);
        let (Kind::Pointer { to, .. }, Kind::Int { values, .. }) =
            (&target[call.args[0].ty].kind, &target[call.args[1].ty].kind)
        else {
            panic!("{call:?}");
        };
        let (Kind::Struct(Struct { fields, .. }), IntValues::Const(cmd)) =
            (&target[*to].kind, values)
        else {
            panic!("{call:?}");
        };
        let offsets = Vec::from_iter(fields.iter().map(|field| field.place.unwrap().offset));
        assert_eq!(target[call.needs[0]].name, "handle");
        (offsets, target[*to].size.unwrap(), *cmd)
    };
    assert_eq!(facts("call"), (vec![0, 8, 16, 24, 32], 40, 0x8008_6601));
    assert_eq!(facts("call@32"), (vec![0, 4, 12, 16, 24], 28, 0x8004_6601));
    assert_eq!(target.resources.iter().filter(|it| !it.wildcard).count(), 1);
}

#[test]
fn the_layout_decides_which_i386_call_a_twin_is() {
    let target = both(
        "type times[T] ptr[in, array[T, 2]]|chown()
         ppoll$long(a int8, b int8, t times[intptr])|ppoll$wide(a int8, b int8, t times[int64])
         nanosleep$long(t times[intptr])|nanosleep$wide(t times[int64])
         stat$large(a int8, b ptr[out, array[int8, 96]])|stat$small(a int8, b ptr[out, int64])",
        "",
    );
    assert_eq!(
        twins(&target),
        "chown=212 nanosleep$long=162 ppoll$long=309 ppoll$wide=414 stat$large=195 stat$small=106"
    );
}

#[test]
fn constants_that_are_known_only_for_amd64_cost_the_twin() {
    let target = both(
        "define PLAIN 5|set = 1, OWN|call$own(a const[OWN])|call$set(a flags[set])
         call$changed(a const[SIZED])|call$same(a const[LONG_BYTES])|call$plain(a const[PLAIN])",
        "OWN = 2|SIZED = 3|LONG_BYTES = 8|__NR_call = 7",
    );
    assert_eq!(twins(&target), "call$plain=70 call$same=70");
    assert!(target.unavailable.is_empty());
}

#[test]
fn what_does_not_fit_in_32_bits_costs_only_its_own_twin() {
    let target = both(
        "call$value(a const[0x100000000])|call$bits(a ptr[in, bits])|call$size(a ptr[in, outer])
         call$fine(a intptr)|bits {|a intptr:40|b int8:1|}|outer {|a sized|}
         sized {|a int64|} [size[LONG_BYTES]]",
        "",
    );
    assert_eq!(twins(&target), "call$fine=70");
    assert_eq!(target.calls.len(), 5);
}

#[test]
fn a_file_that_leaves_out_386_has_no_twins() {
    assert_eq!(twins(&both("meta arches[\"amd64\"]|call()", "")), "");
    let target = both("meta arches[\"386\", \"amd64\"]|call()", "");
    assert_eq!(twins(&target), "call=70");
}

#[test]
fn both_values_survive_printing() {
    let (mut consts, mut again) = (Consts::default(), Consts::default());
    consts.read(&source("a.const", BOTH)).unwrap();
    again.read(&source("b.const", &consts.to_string())).unwrap();
    assert_eq!(again, consts);
}
