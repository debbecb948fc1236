//! Each call gets the registers and the memory that the agent would give it.
//!
//! In the guest, a stand-in takes the calls. It hashes what it is given, overwrites the memory, and
//! fails every fifth time. The same is worked out here, from the agent's steps.

use csource::Part;
use kernel_protocol::step::{DATA_START, MAX_SLOTS, Operand, Step};
use program::Program;
use trapline_kernel::standalone::Options;
use vm::GuestOptions;

use crate::{CALLS, generated, machine, output, parse};

const MOST_BYTES: usize = 16 << 10;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
const MAKE_CALL: &str = "static long make_call(struct call call)\n{\n";
const STAND_IN: &str = r"
static unsigned long hash, count, words;

static long stand_in(const long *registers)
{
	unsigned long *memory = (void *)DATA_START;

	for (int i = 0; i < 7; i++)
		hash = (hash ^ hash >> 32 ^ registers[i]) * MIXER;
	for (long i = 0; i < words; i++) {
		hash = (hash ^ hash >> 32 ^ memory[i]) * MIXER;
		memory[i] = hash;
	}
	return ++count % 5 ? hash >> 8 : -1;
}

";

/// What only a person writes: shared memory, arithmetic, and results with several fall-backs.
const WRITTEN: [&str; 5] = [
    "r0 = getpid$odd_return()
     r1 = getpid$odd_return()
     pwrite64$odd(0x1, 0x2, 0x3, 0x4, r0) (arch: 32)
     pread64$odd(0x1, 0x2, 0x3, 0x4, &AUTO={r1}) (arch: 32)",
    "r0 = getpid$odd_return()
     getpid$odd_use(r0/3+1, 0x0, &AUTO={r0+2}, &AUTO={r0/2})
     getpid$odd_names(r0 or 0x5, 0x0, 0x100)
     getpid$odd_names(r0 or 0xffffffff00000000, 0x0, 0x7!)",
    "r0 = getpid$odd_make(&AUTO={<r1=>0x0, <r2=>0x0, <r3=>0x0, <r4=>0x0})
     getpid$odd_use(r1, r2, &AUTO={<r5=>r1, r2/2, r3, r4+1}, &AUTO={r1, r0, r4, <r6=>0x0})
     getpid$odd_use(r5, r2, &AUTO={r5, r2, r6, r4}, 0x0)",
    "getpid$odd_bits(&(0x7f0000000000)={0x1, 0x2, 0x3}, &(0x7f0000000004)={0x4, 0x5, 0x6, 0x7}, 0x0)
     getpid$odd_shapes(&(0x7f0000000008)=[@large=0x1], &(0x7f0000000000)=@small=0x2, \
       &(0x7f0000000000)={&(0x7f0000000010)={0x0, [@bytes='abc']}, [@name='./a']})",
    "r0 = getpid()
     pread64$proc(0x3, &AUTO=\"\"/8, 0x8, r0 or 0x123456789) (arch: 32)
     pread64$proc(0x3, &AUTO=\"\"/8, 0x8, 0x123456789) (arch: 32)",
];

fn words(program: &Program) -> usize {
    let mut end = 0;
    program.lower(&CALLS.target, &mut |step| match step {
        Step::Write { offset, bytes } => end = end.max(offset as usize + bytes.len()),
        Step::Zero { offset, length } => end = end.max((offset + length) as usize),
        _ => {}
    });
    // One more shows a write past the end.
    end.div_ceil(8) + 1
}

fn expected_hash(program: &Program, mut count: u64) -> u64 {
    let mut memory = vec![0xa5; 8 * words(program)];
    let (mut slots, mut hash, mut succeeded) = ([None; MAX_SLOTS], 0u64, false);
    let mix = |hash: u64, word: u64| (hash ^ hash >> 32 ^ word).wrapping_mul(MIXER);
    let value = |slots: &[Option<u64>], operand| match operand {
        Operand::Const(value) => value,
        Operand::Result {
            slot,
            fallback,
            divide,
            add,
        } => slots[usize::from(slot)].map_or(fallback, |it| (it / divide.max(1)).wrapping_add(add)),
    };
    program.lower(&CALLS.target, &mut |step| match step {
        Step::Write { offset, bytes } => {
            memory[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Step::Zero { offset, length } => memory[offset as usize..][..length as usize].fill(0),
        Step::WriteResult {
            offset,
            encoding,
            value: operand,
        } => {
            let (bytes, width) = (encoding.write(value(&slots, operand)), encoding.width());
            memory[offset as usize..][..width].copy_from_slice(&bytes[..width]);
        }
        Step::Call { number, args, slot } => {
            let args = args.map(|arg| value(&slots, arg));
            hash = args.into_iter().fold(mix(hash, number.into()), mix);
            for word in memory.as_chunks_mut().0 {
                hash = mix(hash, u64::from_le_bytes(*word));
                *word = hash.to_le_bytes();
            }
            count += 1;
            succeeded = !count.is_multiple_of(5);
            if let Some(slot) = slot.filter(|_| succeeded) {
                slots[usize::from(slot)] = Some(hash >> 8);
            }
        }
        Step::ReadResult {
            offset,
            encoding,
            slot,
        } if succeeded => {
            let bytes = &memory[offset as usize..][..encoding.width()];
            slots[usize::from(slot)] = Some(encoding.read(bytes));
        }
        Step::ReadResult { .. } | Step::Seventh(_) => {}
    });
    hash
}

#[test]
fn calls_get_the_agents_bytes() {
    // Five times each, so that every call fails once.
    let mut programs = Vec::from_iter(WRITTEN.iter().flat_map(|text| vec![parse(text); 5]));
    programs.extend(generated(5, 150, |call| call.group == "odd"));
    programs.extend(generated(6, 300, |_| true));
    programs.retain(|program| 8 * words(program) <= MOST_BYTES);
    assert!(programs.len() > 400, "{}", programs.len());
    let parts = programs.iter().map(|program| Part {
        program,
        effects: Vec::new(),
    });
    let options = Options {
        one_worker: true,
        ..Options::default()
    };
    let source = csource::generate(&CALLS.target, &Vec::from_iter(parts), &options).unwrap();
    assert!(source.contains(MAKE_CALL) && source.contains(&format!("{DATA_START:#x}")));
    let stand_in = STAND_IN.replace("MIXER", &format!("{MIXER:#x}"));
    let diverted = format!("{stand_in}{MAKE_CALL}return stand_in(&call.number);\n");
    let mut source = (source.replace(MAKE_CALL, &diverted)).replace("int main(", "int unused(");
    source += "int main(void)\n{\nmap_data();\n";
    for (index, program) in programs.iter().enumerate() {
        source += &format!(
            "hash = 0, count = {index}, words = {};\n\
             __builtin_memset((void *)DATA_START, 0xa5, 8 * words);\n\
             program_{}();\n\
             dprintf(1, \"%lx\\n\", hash);\n",
            words(program),
            index + 1
        );
    }
    let output = output(&machine(&GuestOptions::default()), &(source + "}\n"));
    assert_eq!(output.lines().count(), programs.len());
    for ((index, program), hash) in (0..).zip(&programs).zip(output.lines()) {
        assert!(
            hash == format!("{:x}", expected_hash(program, index)),
            "{}{}",
            program.to_text(&CALLS.target),
            crate::source(std::slice::from_ref(program), &Options::default())
        );
    }
}
