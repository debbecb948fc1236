//! Steps as bytes. Each is a whole number of little-endian words, and starts with one that holds
//! a tag (4 bits), a small field (28 bits) and a large one (32 bits).

use crate::step::{Encoding, Operand, Step};

const WRITE: u64 = 1;
const ZERO: u64 = 2;
const WRITE_RESULT: u64 = 3;
const CALL: u64 = 4;
const READ_RESULT: u64 = 5;
const SEVENTH: u64 = 6;

const SMALL_MASK: u32 = (1 << 28) - 1;
/// The small field's low bytes hold a slot or an encoding. From this bit on, it has one bit for
/// each operand, which is set if that is a result.
const RESULT_BITS: u32 = 16;
const HAS_SLOT: u32 = 1 << 8;

pub fn encode(step: &Step<'_>, out: &mut impl Extend<u64>) {
    let head = |tag: u64, small: u32, large: u32| {
        [tag | u64::from(small & SMALL_MASK) << 4 | u64::from(large) << 32]
    };
    match *step {
        Step::Write { offset, bytes } => {
            out.extend(head(WRITE, bytes.len() as u32, offset));
            out.extend(bytes.chunks(8).map(|chunk| {
                let mut word = [0; 8];
                word[..chunk.len()].copy_from_slice(chunk);
                u64::from_le_bytes(word)
            }));
        }
        Step::Zero { offset, length } => out.extend(head(ZERO, length, offset)),
        Step::WriteResult {
            offset,
            encoding,
            value,
        } => {
            let small = encoding_code(encoding) | result_bits(&[value]);
            out.extend(head(WRITE_RESULT, small, offset));
            encode_operand(value, out);
        }
        Step::Seventh(value) => {
            out.extend(head(SEVENTH, result_bits(&[value]), 0));
            encode_operand(value, out);
        }
        Step::Call { number, args, slot } => {
            let slot = slot.map_or(0, |slot| HAS_SLOT | u32::from(slot));
            out.extend(head(CALL, slot | result_bits(&args), number));
            args.into_iter().for_each(|arg| encode_operand(arg, out));
        }
        Step::ReadResult {
            offset,
            encoding,
            slot,
        } => {
            let small = encoding_code(encoding) | u32::from(slot) << 8;
            out.extend(head(READ_RESULT, small, offset));
        }
    }
}

fn result_bits(operands: &[Operand]) -> u32 {
    let results = operands
        .iter()
        .map(|operand| matches!(operand, Operand::Result { .. }));
    results
        .zip(RESULT_BITS..)
        .map(|(result, bit)| u32::from(result) << bit)
        .sum()
}

fn encode_operand(operand: Operand, out: &mut impl Extend<u64>) {
    match operand {
        Operand::Const(value) => out.extend([value]),
        Operand::Result {
            slot,
            fallback,
            divide,
            add,
        } => {
            out.extend([u64::from(slot), fallback, divide, add]);
        }
    }
}

fn encoding_code(encoding: Encoding) -> u32 {
    match encoding {
        Encoding::Little { bytes } => u32::from(bytes),
        Encoding::Big { bytes } => 0x10 | u32::from(bytes),
        Encoding::Decimal => 0x20,
        Encoding::Hex => 0x30,
        Encoding::Octal => 0x40,
    }
}

fn decode_encoding(small: u32) -> Option<Encoding> {
    match (small >> 4 & 0xf, (small & 0xf) as u8) {
        (0, bytes @ 1..=8) => Some(Encoding::Little { bytes }),
        (1, bytes @ 1..=8) => Some(Encoding::Big { bytes }),
        (2, _) => Some(Encoding::Decimal),
        (3, _) => Some(Encoding::Hex),
        (4, _) => Some(Encoding::Octal),
        _ => None,
    }
}

/// Reads steps until the bytes end or make no sense.
pub struct Steps<'a>(pub &'a [u8]);

impl Steps<'_> {
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn operand(&mut self, small: u32, index: u32) -> Option<Operand> {
        let first = self.word()?;
        if small >> (RESULT_BITS + index) & 1 == 0 {
            return Some(Operand::Const(first));
        }
        Some(Operand::Result {
            slot: first as u8,
            fallback: self.word()?,
            divide: self.word()?,
            add: self.word()?,
        })
    }
}

impl<'a> Iterator for Steps<'a> {
    type Item = Step<'a>;

    #[inline]
    fn next(&mut self) -> Option<Step<'a>> {
        let head = self.word()?;
        let (small, large) = (head as u32 >> 4, (head >> 32) as u32);
        Some(match head & 0xf {
            WRITE => {
                let length = small as usize;
                let (padded, rest) = self.0.split_at_checked(length.next_multiple_of(8))?;
                self.0 = rest;
                Step::Write {
                    offset: large,
                    bytes: &padded[..length],
                }
            }
            ZERO => Step::Zero {
                offset: large,
                length: small,
            },
            WRITE_RESULT => Step::WriteResult {
                offset: large,
                encoding: decode_encoding(small)?,
                value: self.operand(small, 0)?,
            },
            SEVENTH => Step::Seventh(self.operand(small, 0)?),
            CALL => {
                let mut args = [Operand::Const(0); 6];
                for (arg, index) in args.iter_mut().zip(0..) {
                    *arg = self.operand(small, index)?;
                }
                let slot = (small & HAS_SLOT != 0).then_some(small as u8);
                Step::Call {
                    number: large,
                    args,
                    slot,
                }
            }
            READ_RESULT => Step::ReadResult {
                offset: large,
                encoding: decode_encoding(small)?,
                slot: (small >> 8) as u8,
            },
            _ => return None,
        })
    }
}

/// The widest form of a number in memory.
pub const MAX_NUMBER_BYTES: usize = 23;

impl Encoding {
    pub fn width(self) -> usize {
        match self {
            Self::Little { bytes } | Self::Big { bytes } => usize::from(bytes),
            Self::Decimal => 20,
            Self::Hex => 18,
            Self::Octal => MAX_NUMBER_BYTES,
        }
    }

    fn radix(self) -> u64 {
        match self {
            Self::Little { .. } | Self::Big { .. } => 256,
            Self::Decimal => 10,
            Self::Hex => 16,
            Self::Octal => 8,
        }
    }

    /// The first [`Self::width`] bytes hold the number.
    pub fn write(self, mut value: u64) -> [u8; MAX_NUMBER_BYTES] {
        let mut out = [0; MAX_NUMBER_BYTES];
        let radix = self.radix();
        for place in out[..self.width()].iter_mut().rev() {
            let digit = (value % radix) as u8;
            *place = if radix == 256 {
                digit
            } else {
                b"0123456789abcdef"[usize::from(digit)]
            };
            value /= radix;
        }
        match self {
            Self::Little { .. } => out[..self.width()].reverse(),
            Self::Hex => out[1] = b'x',
            _ => {}
        }
        out
    }

    /// Bytes of text that are no digits are skipped.
    pub fn read(self, bytes: &[u8]) -> u64 {
        let radix = self.radix();
        let push = |value: u64, digit: u64| value.wrapping_mul(radix).wrapping_add(digit);
        let raw = bytes.iter().map(|&byte| u64::from(byte));
        match self {
            Self::Little { .. } => raw.rev().fold(0, push),
            Self::Big { .. } => raw.fold(0, push),
            _ => bytes
                .iter()
                .filter_map(|&byte| char::from(byte).to_digit(radix as u32))
                .map(u64::from)
                .fold(0, push),
        }
    }
}
