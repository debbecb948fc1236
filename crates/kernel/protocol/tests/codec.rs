use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trapline_kernel_protocol::codec::{Steps, encode};
use trapline_kernel_protocol::step::{Encoding, Operand, Step};

fn operand() -> impl Strategy<Value = Operand> {
    let result =
        any::<(u8, u64, u64, u64)>().prop_map(|(slot, fallback, divide, add)| Operand::Result {
            slot,
            fallback,
            divide,
            add,
        });
    prop_oneof![any::<u64>().prop_map(Operand::Const), result]
}

fn encoding() -> impl Strategy<Value = Encoding> {
    prop_oneof![
        (1..=8u8).prop_map(|bytes| Encoding::Little { bytes }),
        (1..=8u8).prop_map(|bytes| Encoding::Big { bytes }),
        Just(Encoding::Decimal),
        Just(Encoding::Hex),
        Just(Encoding::Octal),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn steps_decode_to_what_was_encoded(
        bytes: Vec<u8>,
        offset: u32,
        slot: Option<u8>,
        args in prop::array::uniform6(operand()),
        encoding in encoding(),
    ) {
        let steps = [
            Step::Write { offset, bytes: &bytes },
            Step::Zero { offset, length: 16 << 20 },
            Step::WriteResult { offset, encoding, value: args[0] },
            Step::Seventh(args[1]),
            Step::Call { number: offset, args, slot },
            Step::ReadResult { offset, encoding, slot: slot.unwrap_or(0) },
        ];
        let mut words = Vec::new();
        steps.iter().for_each(|step| encode(step, &mut words));
        let encoded: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        prop_assert_eq!(Steps(&encoded).collect::<Vec<_>>(), steps);
    }

    #[test]
    fn garbage_ends_the_steps(bytes: Vec<u8>) {
        prop_assert!(Steps(&bytes).count() <= bytes.len() / 8);
    }

    #[test]
    fn numbers_read_back(value: u8, encoding in encoding()) {
        let written = encoding.write(value.into());
        prop_assert_eq!(encoding.read(&written[..encoding.width()]), u64::from(value));
    }
}

#[test]
fn numbers_are_written_in_the_asked_form() {
    let written = |encoding: Encoding| encoding.write(0x1234)[..encoding.width()].to_vec();
    assert_eq!(written(Encoding::Little { bytes: 4 }), [0x34, 0x12, 0, 0]);
    assert_eq!(written(Encoding::Big { bytes: 2 }), [0x12, 0x34]);
    assert_eq!(written(Encoding::Decimal), b"00000000000000004660");
    assert_eq!(written(Encoding::Hex), b"0x0000000000001234");
    assert_eq!(written(Encoding::Octal), b"00000000000000000011064");
}
