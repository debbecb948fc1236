use trapline_syzlang::{ResourceId, compile_over};

use super::*;

fn names(target: &Target, ids: &[ResourceId]) -> String {
    let names: Vec<_> = ids.iter().map(|&id| target[id].name.as_str()).collect();
    names.join(" ")
}

#[test]
fn calls_get_numbers_groups_and_attributes() {
    let target = target("syz_made_up()\ncall$b(a const[1]) (no_minimize, timeout[50])\ncall()");
    let order: Vec<_> = target.calls.iter().map(|call| &call.name).collect();
    assert_eq!(order, ["call", "call$b", "syz_made_up"]);
    let variant = call(&target, "call$b");
    assert_eq!((variant.number, variant.group.as_str()), (Some(7), "test"));
    assert!(variant.attributes.no_minimize && !variant.attributes.disabled);
    assert_eq!(target[variant.args[0].ty].size, Some(8));
    assert_eq!(call(&target, "syz_made_up").number, None);
}

#[test]
fn a_subtype_inherits_format_and_special_values() {
    let target = target("resource sock[fd]: TWO, GONE\nresource fd[int32]: -1\nresource id[int8]");
    let [fd, sock, id, ..] = &target.resources[..] else {
        panic!("expected three resources")
    };
    assert_eq!((sock.parent, sock.format), (Some(ResourceId(0)), fd.format));
    assert_eq!(sock.special, [u64::MAX, 2]);
    assert_eq!(id.special, [0]);
}

#[test]
fn a_call_needs_only_the_resources_that_it_cannot_leave_out() {
    let resources = ('a'..='h').map(|name| format!("resource {name}[int32]\n"));
    let text = "s {|a a|b b (out)|c c[opt]|d ptr[in, d, opt]|e optional[e]|f array[f]|}
                call(s ptr[in, s], g ptr[inout, g]) h";
    let target = target(&(resources.collect::<String>() + &lines(text)));
    let call = call(&target, "call");
    assert_eq!(names(&target, &call.needs), "a g");
    assert_eq!(names(&target, &call.consumes), "a c d e f g");
    assert_eq!(names(&target, &call.produces), "b g h");
}

#[test]
fn a_missing_constant_costs_only_the_calls_that_need_it() {
    let target = target(&lines(
        "some = ONE, GONE|none = GONE|s {|a array[int64, GONE]|} [size[4]]
         call$fine(a flags[some])|call$const(a const[GONE])|call$flags(a flags[none])
         call$deep(a ptr[in, array[s]])|unnumbered()",
    ));
    assert_eq!(target.calls.len(), 1);
    assert_eq!(target.unavailable.len(), 4);
    for lost in &target.unavailable {
        let is_variant = lost.name.starts_with("call$");
        let constant = if is_variant {
            "GONE"
        } else {
            "__NR_unnumbered"
        };
        assert!(lost.reason.contains(constant), "{lost:?}");
        assert!(lost.reason.contains("trapline kernel consts"));
    }
}

#[test]
fn only_a_plain_number_is_defined_without_the_headers() {
    let target = target(&lines(
        "define HEX 0x10 # why|define OCTAL 010|call(a const[HEX])|call$octal(a const[OCTAL])",
    ));
    let argument = &target[call(&target, "call").args[0].ty];
    assert!(format!("{argument:?}").contains("Const(16)"));
    assert_eq!(target.unavailable[0].name, "call$octal");
}

#[test]
fn an_overriding_file_wins_everywhere() {
    let base = source(
        "base.txt",
        &lines("s {|a int8|}|call(a ptr[in, s])|call$b()"),
    );
    let own = source("own.txt", &lines("s {|a int64|}|call$b(a int8)"));
    let both = [base, own];
    let target = compile_over(&both[..1], &both[1..], &consts()).unwrap();
    assert_eq!(pointee(&target).size, Some(8));
    assert_eq!(call(&target, "call$b").group, "own");
    let error = compile(&both, &consts()).unwrap_err().to_string();
    assert!(error.contains("declared twice") && error.contains("base.txt"));
}

#[test]
fn a_file_for_other_architectures_is_left_out() {
    assert_eq!(target("meta arches[\"arm64\"]\ncall()").calls.len(), 0);
    assert_eq!(
        target("meta arches[\"386\", \"amd64\"]\ncall()")
            .calls
            .len(),
        1
    );
}
