//! Turning a program into the steps that the agent runs.

use std::collections::VecDeque;

use kernel_protocol::pseudo::Pseudo;
use kernel_protocol::step::{DATA_START, Encoding, MAX_PROGRAM_BYTES, Operand, Step};
use syzlang::{BufferKind, Dir, IntFormat, IntValues, Kind, Place, Radix, Register, Target};

use crate::checksums::Checksums;
use crate::defaults::NO_PROC;
use crate::layout::low_bits;
use crate::paths::Node;
use crate::tree::{Arg, Handle, Program};
use crate::walk::Site;

impl Program {
    /// Emits, for each call, its writes, then one [`Step::Call`], then its reads.
    pub fn lower(&self, target: &Target, emit: &mut impl FnMut(Step<'_>)) {
        let mut memory = Memory::default();
        for call in &self.calls {
            let mut args = [Operand::Const(0); 7];
            for (register, (site, arg)) in args.iter_mut().zip(call.registers(target)) {
                memory.follow(site, arg);
                *register = match (operand(site, arg), encoding(site)) {
                    (Operand::Const(value), Encoding::Big { bytes }) => {
                        Operand::Const(swap(value, bytes))
                    }
                    (operand, _) => operand,
                };
            }
            let (def, [mut args @ .., seventh]) = (&target[call.id], args);
            if let Some(registers) = def.registers {
                args = rearranged(args, registers);
            }
            memory.checksums = Checksums::of_call(target, call, bytes_of);
            memory.write_pointees(emit);
            let number = match def.number {
                Some(number) => number.try_into().ok(),
                None => Pseudo::find(def.base_name(), def.args.len()).map(Pseudo::number),
            };
            if def.args.len() > args.len() {
                emit(Step::Seventh(seventh));
            }
            let slot = call.result.map(|var| var.0 as u8);
            emit(Step::Call {
                number: number.unwrap_or(u32::MAX),
                args,
                slot,
            });
            memory.reads.drain(..).for_each(&mut *emit);
        }
    }
}

#[derive(Default)]
struct Memory<'a> {
    pointees: VecDeque<(u32, Site<'a>, &'a Arg)>,
    /// The offset of the pointee being built.
    start: u32,
    /// Its bytes. Empty for pure output.
    bytes: Vec<u8>,
    results: Vec<Step<'static>>,
    reads: Vec<Step<'static>>,
    checksums: Checksums<'a>,
    /// Whether a result is written as its fall-back, rather than left to the guest.
    guesses_results: bool,
}

/// The value as it lies in memory, for a checksum to cover.
pub(crate) fn bytes_of<'a>((site, arg): Node<'a>, checksums: &Checksums<'a>) -> Vec<u8> {
    let mut memory = Memory {
        // Only room for output can be larger.
        bytes: vec![0; site.size_of(arg).min(MAX_PROGRAM_BYTES as u64) as usize],
        checksums: checksums.clone(),
        guesses_results: true,
        ..Memory::default()
    };
    memory.store(site, arg, 0, 0);
    memory.bytes
}

impl<'a> Memory<'a> {
    fn follow(&mut self, site: Site<'a>, arg: &'a Arg) {
        if let Arg::Pointer {
            offset,
            to,
            squashed,
        } = arg
        {
            self.pointees
                .push_back((*offset, site.pointee(*squashed), to));
        }
    }

    fn write_pointees(&mut self, emit: &mut impl FnMut(Step<'_>)) {
        while let Some((offset, site, arg)) = self.pointees.pop_front() {
            let size = site.size_of(arg);
            self.start = offset;
            self.bytes.clear();
            if site.has_input(arg) {
                self.bytes.resize(size as usize, 0);
            }
            self.store(site, arg, 0, 0);
            if !self.bytes.is_empty() {
                emit(Step::Write {
                    offset,
                    bytes: &self.bytes,
                });
            } else if size > 0 {
                emit(Step::Zero {
                    offset,
                    length: size as u32,
                });
            }
            self.results.drain(..).for_each(&mut *emit);
        }
    }

    fn store(&mut self, site: Site<'a>, arg: &'a Arg, at: u64, shift: u8) {
        match arg {
            Arg::Group(members) => {
                site.place_members(members, |index, Place { offset, shift }| {
                    self.store(site.child(index), &members[index], at + offset, shift);
                });
            }
            Arg::Union { option, value } => self.store(site.child(*option), value, at, 0),
            Arg::Data(bytes) => self.merge(at, bytes),
            Arg::Space(_) => {}
            _ => self.store_number(site, arg, at, shift),
        }
    }

    fn store_number(&mut self, site: Site<'a>, arg: &'a Arg, at: u64, shift: u8) {
        let (offset, encoding) = (self.start + at as u32, encoding(site));
        self.follow(site, arg);
        if let Arg::Resource {
            defines: Some(var), ..
        } = arg
        {
            self.reads.push(Step::ReadResult {
                offset,
                encoding,
                slot: var.0 as u8,
            });
        }
        if site.dir == Dir::Out && !site.has_input(arg) {
            return;
        }
        let mut value = match operand(site, arg) {
            Operand::Const(0) => self.checksums.get(arg).unwrap_or(0),
            Operand::Const(value) => value,
            Operand::Result { fallback, .. } if self.guesses_results => fallback,
            value => {
                return self.results.push(Step::WriteResult {
                    offset,
                    encoding,
                    value,
                });
            }
        };
        if let Some(IntFormat {
            bits: Some(bits), ..
        }) = format(site)
        {
            value = (value & low_bits(bits.into())) << shift;
        }
        match encoding {
            Encoding::Little { bytes } => self.merge(at, &value.to_le_bytes()[..bytes.into()]),
            Encoding::Big { bytes } => self.merge(at, &value.to_be_bytes()[8 - bytes as usize..]),
            Encoding::Decimal => self.merge(at, format!("{value:020}").as_bytes()),
            Encoding::Hex => self.merge(at, format!("{value:#018x}").as_bytes()),
            Encoding::Octal => self.merge(at, format!("{value:023o}").as_bytes()),
        }
    }

    /// Bitfields share bytes, and in a packed struct their unit may reach past the end.
    fn merge(&mut self, at: u64, bytes: &[u8]) {
        let place = self.bytes.get_mut(at as usize..).unwrap_or_default();
        place
            .iter_mut()
            .zip(bytes)
            .for_each(|(old, new)| *old |= new);
    }
}

pub(crate) fn operand(site: Site<'_>, arg: &Arg) -> Operand {
    Operand::Const(match (arg, site.kind()) {
        (
            Arg::Int(NO_PROC),
            Kind::Int {
                values: IntValues::Proc { .. },
                ..
            },
        ) => 0,
        (
            Arg::Int(index),
            Kind::Int {
                values: IntValues::Proc { start, .. },
                ..
            },
        ) => start.wrapping_add(*index),
        (Arg::Int(value) | Arg::Pinned(value) | Arg::Address(value), _) => *value,
        (&Arg::Threaded { var, fallback }, _) => {
            return Operand::Result {
                slot: var.0 as u8,
                fallback,
                divide: 0,
                add: 0,
            };
        }
        (Arg::Resource { value, .. }, Kind::Resource { id, .. }) => match *value {
            Handle::Plain(value) => value,
            Handle::Result { var, divide, add } => {
                let fallback = site.target[*id].special[0];
                return Operand::Result {
                    slot: var.0 as u8,
                    fallback,
                    divide,
                    add,
                };
            }
        },
        (Arg::Pointer { offset, .. }, _) => DATA_START + u64::from(*offset),
        (Arg::Area(area), _) => DATA_START + u64::from(area.offset),
        _ => 0,
    })
}

fn rearranged(args: [Operand; 6], registers: &[Register]) -> [Operand; 6] {
    let mut all = [Operand::Const(0); 6];
    for (place, &Register { arg, shift }) in all.iter_mut().zip(registers) {
        *place = args[usize::from(arg)];
        match place {
            _ if shift == 0 => {}
            Operand::Const(value) => *value >>= shift,
            Operand::Result {
                fallback,
                divide,
                add,
                ..
            } => {
                *divide = (*divide).max(1).saturating_mul(1 << shift);
                *fallback >>= shift;
                *add >>= shift;
            }
        }
    }
    all
}

fn format(site: Site<'_>) -> Option<IntFormat> {
    match site.ty.kind {
        Kind::Int { format, .. } | Kind::Resource { format, .. } => Some(format),
        _ => None,
    }
}

pub(crate) fn encoding(site: Site<'_>) -> Encoding {
    match (&site.ty.kind, format(site)) {
        (Kind::Buffer(BufferKind::Formatted { radix, .. }), _) => match radix {
            Radix::Decimal => Encoding::Decimal,
            Radix::Hex => Encoding::Hex,
            Radix::Octal => Encoding::Octal,
        },
        (
            _,
            Some(IntFormat {
                bytes,
                big_endian: true,
                ..
            }),
        ) => Encoding::Big { bytes },
        (_, Some(IntFormat { bytes, .. })) => Encoding::Little { bytes },
        (_, None) => Encoding::Little {
            bytes: site.ty.size.map_or(8, |size| size.min(8) as u8),
        },
    }
}

fn swap(value: u64, bytes: u8) -> u64 {
    value.swap_bytes() >> (64 - 8 * u32::from(bytes))
}
