use trapline_syzlang::outline;

use super::*;

#[test]
fn const_files_give_the_value_for_amd64() {
    let text = "\u{feff}# note\r\narches = 386, amd64, arm\r\n\r\nA = 1 \r\nB = 1, 386:2\r\n\
                C = 1, arm:amd64:0x3\r\nD = ???\r\nE = 4, amd64:???\r\nF = 386:5";
    let mut consts = Consts::default();
    consts
        .read(&source("a.const", &through_a_file(text)))
        .unwrap();
    let values = ["A", "B", "C", "D", "E", "F"].map(|name| consts.get(name));
    assert_eq!(values, [Some(1), Some(1), Some(3), None, None, None]);

    let mut again = Consts::default();
    again.read(&source("b.const", &consts.to_string())).unwrap();
    assert_eq!(again, consts);
}

#[test]
fn a_value_survives_files_that_lack_it() {
    let mut consts = consts();
    consts.read(&source("a", "ONE = ???")).unwrap();
    consts.read(&source("b", "arches = arm\nONE = 9")).unwrap();
    assert_eq!(consts.get("ONE"), Some(1));
}

#[test]
fn a_damaged_const_file_is_refused_with_its_line() {
    let error = Consts::default().read(&source("a.const", "A = 1\nB = x"));
    assert!(error.unwrap_err().to_string().contains("a.const:2:1"));
}

#[test]
fn an_outline_tells_constants_from_other_names() {
    let other =
        lines("broken(|THEIRS = X|type attr[KIND, T] {|k const[KIND, int8]|v T|w int8[Y]|}");
    let own = lines(
        "define A 1 + 1|set = B, THEIRS, perhaps|resource r[int32]: C
         type t[N] {|a array[int8, N]|b int8:D|n len[FIELD, int8]|} [size[E]]
         call$x(a ptr[in, attr[F, t[G]]], b int32[H:I], c unknown[MAYBE, int8], d flags[SET])",
    );
    let found = outline(&source("own", &own), &[source("other", &other)]).unwrap();
    let constants = Vec::from_iter(found.constants).join(" ");
    assert_eq!(constants, "A B C D E F G H I __NR_call");
    assert_eq!(Vec::from_iter(found.doubtful), ["MAYBE", "perhaps"]);
    assert_eq!(found.defines, [("A".into(), "1 + 1".into())]);
}
