use kernel_protocol::step::{Operand, Step};

use crate::{KINDS, parse};

fn operand(operand: &Operand) -> String {
    match operand {
        Operand::Const(value) => format!("{value:x}"),
        Operand::Result {
            slot,
            fallback,
            divide,
            add,
        } => {
            format!("s{slot}/{divide}+{add}|{}", *fallback as i64)
        }
    }
}

fn steps(text: &str) -> Vec<String> {
    let mut steps = Vec::new();
    parse(text).lower(&KINDS, &mut |step| {
        steps.push(match step {
            Step::Write { offset, bytes } => {
                let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                format!("write {offset:x} {}", hex.concat())
            }
            Step::Zero { offset, length } => format!("zero {offset:x} {length}"),
            Step::WriteResult {
                offset,
                encoding,
                value,
            } => {
                format!("put {offset:x} {encoding:?} {}", operand(&value))
            }
            Step::Seventh(value) => format!("seventh {}", operand(&value)),
            Step::Call { number, args, slot } => {
                let args: Vec<_> = args[..3].iter().map(operand).collect();
                format!("call {number} {} {slot:?}", args.join(" "))
            }
            Step::ReadResult {
                offset,
                encoding,
                slot,
            } => {
                format!("get {offset:x} {encoding:?} s{slot}")
            }
        });
    });
    steps
}

/// Checks the first write, against hex with a space between fields.
#[track_caller]
fn assert_writes(text: &str, fields: &str) {
    assert_eq!(
        steps(text)[0],
        format!("write 0 {}", fields.replace(' ', ""))
    );
}

#[test]
fn structs_get_padding_and_byte_order() {
    assert_writes(
        "ioctl$padded(1, &AUTO={0x1ff, 0x11223344, 0x5566, 0x77, [0x8, 0x9], 0x2})",
        "ff 000000 11223344 6655 000000000000 7700000000000000 0800 0900 66 000000",
    );
}

#[test]
fn bitfields_share_a_unit_without_spilling() {
    assert_writes("ioctl$bits(1, &AUTO={0xfd, 0x100, 0xa, 0x7})", "05a8 07 00");
}

#[test]
fn unions_are_padded_to_their_largest_option() {
    assert_writes(
        "ioctl$choice(1, &AUTO=[@small=0x1, @nothing, @large=0x2], AUTO)",
        "0100000000000000 0000000000000000 0200000000000000",
    );
}

#[test]
fn lengths_follow_their_paths() {
    let text = "ioctl$message(1, &AUTO={AUTO, AUTO, AUTO, {AUTO, AUTO, [1, 2, 3]}, 9}, &AUTO=AUTO)";
    assert_writes(text, "1400 01 04 a000 0300 010002000300 0000 09000000");
    assert_eq!(steps(text)[1], "write 18 14000000");
}

#[test]
fn formatted_numbers_have_fixed_widths() {
    let text = b"000000000000000000120x00000000000000ff00000000000000000000010hi";
    let hex: Vec<_> = text.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_writes("ioctl$text(1, &AUTO={12, 0xff, 8, 'hi'})", &hex.concat());
}

#[test]
fn only_used_results_get_slots() {
    let text = "r7 = socket(3, 7, 0)\npipe(&AUTO={<r1=>0, <r2=>0})\nclose(r2/2+1)";
    let expected = [
        "call 3 3 7 0 None",
        "zero 0 8",
        "call 2 20000000 0 0 None",
        "get 4 Little { bytes: 4 } s0",
        "call 1 s0/2+1|-1 0 0 None",
    ];
    assert_eq!(steps(text), expected);
}

#[test]
fn results_in_memory_are_written_after_their_struct() {
    let text = "bind(1, &AUTO={2, <r0=>0x102, 'a'}, AUTO)\nbind(1, &AUTO={2, r0}, 0)";
    let expected = [
        "write 0 02000102610000000000000000000000",
        "call 4 1 20000000 10 None",
        "get 2 Big { bytes: 2 } s0",
        "write 10 02000000000000000000000000000000",
        "put 12 Big { bytes: 2 } s0/0+0|0",
        "call 4 1 20000010 0 None",
    ];
    assert_eq!(steps(text), expected);
}

#[test]
fn an_input_within_an_output_is_written() {
    assert_writes(
        "ioctl$mixed(1, &AUTO={5, 6, 7})",
        "05000000 00000000 00000000",
    );
}

#[test]
fn nested_pointers_hold_guest_addresses() {
    let expected = [
        "write 100 00020020000000000200000000000000",
        "write 200 abcd",
        "call 7 1 20000100 1 None",
    ];
    let text = r#"writev(1, &(0x7f0000000100)=[{&(0x7f0000000200)="abcd", AUTO}], AUTO)"#;
    assert_eq!(steps(text), expected);
}

#[test]
fn registers_get_byte_order_ranges_and_areas() {
    assert_eq!(
        steps("ioctl$register(0x1234, 3)"),
        ["call 9 3412 67 0 None"]
    );
    assert_eq!(
        steps("mmap(&(0x7f0000001000/0x2000)=nil, AUTO, 0)"),
        ["call 8 20001000 2000 0 None"]
    );
    assert_eq!(steps("syz_pseudo(1)"), ["call 4294967295 1 0 0 None"]);
}
