use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use trapline_mutation::{Buffer, Shape, bytes, numbers};

const WORDS: Shape = Shape {
    may_be_text: false,
    head: 0.0,
    unaligned: 0.0,
    little_endian: 1.0,
};

#[test]
fn every_mutator_keeps_to_the_limit_and_says_whether_it_changed_anything() {
    let mutators: [fn(&mut Buffer, &mut Rng) -> bool; _] = [
        bytes::flip_bit,
        bytes::set_byte,
        bytes::insert,
        bytes::erase,
        bytes::stretch,
        bytes::copy,
        numbers::in_text,
        numbers::in_binary,
        |buffer, rng| bytes::put_token(buffer, b"token", rng),
        |buffer, rng| numbers::put_constant(buffer, 4660, rng),
    ];
    let mut rng = Rng::seed_from_u64(1);
    let sample = b"size = 12\r\n$3\r\nGET /a/b 0x1f\n\x04test\0\0\0\x05";
    for mutator in mutators {
        let mut changes = 0;
        for _ in 0..2000 {
            let old = &sample[rng.random_range(0..=sample.len())..];
            let limit = rng.random_bool(0.5).then_some(old.len() + 8);
            let mut new = old.to_vec();
            let mut buffer = Buffer::new(&mut new, limit);
            if rng.random() {
                buffer = buffer.with_shape(WORDS);
            }
            let changed = mutator(&mut buffer, &mut rng);
            assert_eq!(changed, new != old);
            assert!(limit.map_or(new.len() == old.len(), |limit| new.len() <= limit));
            changes += u32::from(changed);
        }
        assert!(changes > 400, "{changes}");
    }
}

#[test]
fn each_word_of_a_struct_is_changed_as_often_as_another() {
    let (mut rng, mut changes) = (Rng::seed_from_u64(1), [0; 12]);
    for _ in 0..3000 {
        let mut words = vec![0; 12];
        let mut buffer = Buffer::new(&mut words, None).with_shape(WORDS);
        numbers::change_binary(&mut buffer, 4, &mut rng, |old, _, _| old + 1);
        changes[words.iter().position(|&it| it == 1).unwrap()] += 1;
    }
    assert!([0, 4, 8].iter().all(|&at| changes[at] > 900), "{changes:?}");
}
