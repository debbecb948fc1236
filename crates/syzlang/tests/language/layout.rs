use super::*;

/// The size, the alignment, and each field's `offset` or `offset.shift`.
fn layout(fields: &str, attributes: &str) -> String {
    let fields = fields.split('|').enumerate();
    let fields: String = fields.map(|(at, ty)| format!("f{at} {ty}\n")).collect();
    let target = target(&format!(
        "s {{\n{fields}}} {attributes}\ntype nibble int8:4\ncall(a ptr[in, s])"
    ));
    let ty = pointee(&target);
    let Kind::Struct(layout) = &ty.kind else {
        panic!("not a struct")
    };
    let size = ty.size.map_or("?".into(), |size| size.to_string());
    let mut text = format!("{size}/{}:", ty.align);
    for field in &layout.fields {
        text += &match field.place {
            Some(place) if place.shift > 0 => format!(" {}.{}", place.offset, place.shift),
            Some(place) => format!(" {}", place.offset),
            None => " ?".into(),
        };
    }
    text
}

#[test]
fn structs_are_padded_as_in_c() {
    assert_eq!(layout("int8|int64|int16", ""), "24/8: 0 8 16");
    assert_eq!(layout("int8|array[int16, 3]|void", ""), "8/2: 0 2 8");
    assert_eq!(layout("int8|int64|int16", "[packed]"), "11/1: 0 1 9");
    assert_eq!(layout("int8|int32", "[packed, align[4]]"), "8/4: 0 1");
    assert_eq!(layout("int8", "[align[EIGHT]]"), "8/8: 0");
    assert_eq!(layout("int32", "[size[64]]"), "64/4: 0");
}

#[test]
fn offsets_are_known_up_to_the_first_field_of_variable_size() {
    assert_eq!(layout("int8|array[int32]|int8", ""), "?/4: 0 4 ?");
}

#[test]
fn bitfields_share_units_as_in_c() {
    assert_eq!(layout("int32:3|int32:29|int32:1", ""), "8/4: 0 0.3 4");
    assert_eq!(layout("int8|int32:4|int8", ""), "4/4: 0 0.8 2");
    assert_eq!(layout("int16:10|int16:10", ""), "4/2: 0 2");
    assert_eq!(
        layout("nibble|const[1, nibble]|bool8:1", ""),
        "2/1: 0 0.4 1"
    );
    assert_eq!(layout("int8|int16:12|int16:4", "[packed]"), "3/1: 0 1 1.12");
}

#[test]
fn a_union_is_as_large_as_its_largest_option_unless_varlen() {
    for (attributes, size) in [("", Some(8)), ("[size[12]]", Some(12)), ("[varlen]", None)] {
        let text = format!("u [|a int32|b array[int8, 5]|] {attributes}|call(a ptr[in, u])");
        let target = target(&lines(&text));
        assert_eq!((pointee(&target).size, pointee(&target).align), (size, 4));
    }
}
