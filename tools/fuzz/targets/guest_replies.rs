//! Takes the input as what a guest writes to its memory, between the host's looks at it.
//!
//! There is no QEMU and no agent, so no request is ever run. The host's side is compiled in from
//! the `vm` crate's private files.

#![no_main]
#![expect(
    dead_code,
    reason = "the vm crate's files hold more than is needed here"
)]

#[path = "../../../crates/kernel/vm/src/attached.rs"]
mod attached;
#[path = "../../../crates/kernel/vm/src/comparisons.rs"]
mod comparisons;
#[path = "../../../crates/kernel/vm/src/forecast.rs"]
mod forecast;
#[path = "../../../crates/kernel/vm/src/mailbox.rs"]
mod mailbox;
#[path = "../../../crates/kernel/vm/src/memory.rs"]
mod memory;
#[path = "../../../crates/kernel/vm/src/request.rs"]
mod request;
#[path = "../../../crates/kernel/vm/src/text.rs"]
mod text;
#[path = "../../../crates/kernel/vm/src/trace.rs"]
mod trace;

/// Stand-ins for what those files use of the rest of their crate.
mod rest {
    pub const ROOM: u64 = 32 << 20;

    pub type Modules = Vec<Module>;

    pub struct Module {
        pub base: u64,
        pub code: Vec<Section>,
    }

    pub struct Section {
        pub offset: u64,
        pub size: u64,
    }
}

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use base::Result;
use kernel_protocol::mailbox::{
    ALL_TRACE_PAGES, FIRST_PAGES, LATER_FRAMES, PAGES, QUEUE_LENGTH, RING_START, WORDS, call,
    header,
};
use kernel_protocol::step::PAGE_SIZE;
use libfuzzer_sys::arbitrary::{self, Unstructured};
use mailbox::Mailbox;
use memory::Pages;
use program::{CallTable, Program, Rng};
use rand::SeedableRng;
use request::{Execution, Request};
use rest::{self as modules};
use syzlang::Target;

const TEXT: u64 = 0xffff_ffff_8100_0000;
const MODULE: u64 = 0xffff_ffff_c000_0000;
const MAX_CALLS: usize = 4;

/// A guest's memory, in which the mailbox comes first and KCOV's buffers follow.
struct Guest {
    file: File,
    pages: Pages,
    /// Each word that this input has changed, and what it was.
    changed: Vec<(usize, u64)>,
    target: Target,
    /// What the comparisons are matched with.
    program: Program,
}

impl Guest {
    fn new() -> Self {
        let frames = Vec::from_iter(0..(PAGES + ALL_TRACE_PAGES) as u64);
        let file = tempfile::tempfile().unwrap();
        file.set_len(frames.len() as u64 * PAGE_SIZE).unwrap();
        let [target, _] = trapline_fuzz::compact_targets();
        let table = CallTable::new(&target, &Vec::from_iter(target.call_ids())).unwrap();
        let mut guest = Self {
            pages: Pages::map(&file, &frames).unwrap(),
            file,
            changed: Vec::new(),
            program: program::generate(&target, &table, &mut Rng::seed_from_u64(0)),
            target,
        };
        guest.write(header::MAGIC, &[header::MAGIC_VALUE]);
        guest.write(header::TEXT_START, &[TEXT, TEXT + 0x100]);
        guest.write(header::HAS_COMPARISONS, &[1]);
        guest.write(header::FRAMES, &frames[..FIRST_PAGES]);
        guest.write(header::SECTIONS, &[MODULE]);
        guest.changed.clear();
        guest
    }

    fn get(&self, index: usize) -> u64 {
        self.pages.words()[index].load(Relaxed)
    }

    fn write(&mut self, start: usize, values: &[u64]) {
        for (index, &value) in (start..self.pages.words().len()).zip(values) {
            let old = self.pages.words()[index].swap(value, Relaxed);
            self.changed.push((index, old));
        }
    }

    fn undo(&mut self) {
        for (index, old) in self.changed.drain(..).rev() {
            self.pages.words()[index].store(old, Relaxed);
        }
    }

    /// `spoil` changes what the agent left for the host to find at boot.
    fn attach(&mut self, spoil: (usize, u64), frame: u64, blind: bool) -> Result<Mailbox> {
        let traces = Vec::from_iter((PAGES as u64..).take(ALL_TRACE_PAGES));
        self.write(RING_START, &traces);
        let later = Vec::from_iter(FIRST_PAGES as u64..PAGES as u64);
        self.write(LATER_FRAMES, &later);
        self.write(spoil.0, &[spoil.1]);
        let module = rest::Module {
            base: 0xffff_ffff_a000_0000,
            code: vec![rest::Section {
                offset: 0,
                size: 0x100,
            }],
        };
        Mailbox::attach(&self.file, frame, blind, 1_000_000, &vec![module])
    }

    fn act(&mut self, host: &mut Mailbox, input: &mut Unstructured) -> arbitrary::Result<()> {
        match input.int_in_range(0..=6)? {
            0 => {
                let request = Request::probing(&vec![0; input.int_in_range(1..=MAX_CALLS)?]);
                host.submit(&match input.arbitrary()? {
                    true => request.for_comparisons(),
                    false => request,
                });
            }
            1 => {
                let counter = *input.choose(&[header::STARTED, header::FINISHED, header::MAGIC])?;
                let count = self.get(header::COLLECTED).wrapping_add(word(input)?);
                self.write(counter, &[count]);
            }
            2 | 3 => {
                let place = self.get(header::COLLECTED) as usize % QUEUE_LENGTH;
                let start = (self.get(header::QUEUE + place) as usize).clamp(RING_START, WORDS);
                let offset = input.int_in_range(0..=(MAX_CALLS + 1) * call::WORDS)?;
                self.write(start + offset, &words(input)?);
            }
            4 => self.write(WORDS + input.int_in_range(0..=255)?, &words(input)?),
            5 => {
                for _ in 0..host.finished().unwrap_or(0) {
                    match host.collect() {
                        Ok(execution) => self.check(&execution),
                        Err(_) => break,
                    }
                }
            }
            _ => host.unfinished().iter().for_each(|it| self.check(it)),
        }
        Ok(())
    }

    fn check(&self, execution: &Execution) {
        assert!(execution.calls.len() <= MAX_CALLS && execution.duration.as_secs() <= 20);
        for (index, call) in execution.calls.iter().enumerate() {
            assert!(call.errno().is_none_or(|it| (1..4096).contains(&it)));
            assert!(call.signal.iter().all(|&edge| edge as u32 != 0));
            assert_eq!(
                HashSet::<_>::from_iter(&call.signal).len(),
                call.signal.len()
            );
            if !call.comparisons.is_empty() {
                let hints = program::hints(&self.target, &self.program, index, &call.comparisons);
                for hint in hints.iter().take(4) {
                    let program = hint.apply(&self.target, &self.program);
                    assert_eq!(program.validate(&self.target), Ok(()));
                }
            }
        }
    }
}

/// Most are small numbers or places in code, as an agent's are.
fn word(input: &mut Unstructured) -> arbitrary::Result<u64> {
    Ok(match input.arbitrary::<u8>()? {
        small @ ..0xc0 => u64::from(small) % 0x30,
        near @ 0xc0..0xe0 => TEXT + u64::from(near),
        near @ 0xe0..0xf0 => MODULE + u64::from(near),
        0xf0..0xf4 => input.arbitrary::<u32>()?.into(),
        _ => input.arbitrary()?,
    })
}

fn words(input: &mut Unstructured) -> arbitrary::Result<Vec<u64>> {
    let count = input.int_in_range(1..=16)?;
    (0..count).map(|_| word(input)).collect()
}

fn run(guest: &mut Guest, sound: &mut Mailbox, input: &mut Unstructured) -> arbitrary::Result<()> {
    // Attaching maps 900 pages one by one, so most inputs share a mailbox that is attached already.
    let mut fresh;
    let host = if input.arbitrary::<u8>()? == u8::MAX {
        let spoil = (input.int_in_range(0..=RING_START + 1)?, word(input)?);
        guest.write(header::COLLECTED, &[0]);
        fresh = guest.attach(spoil, word(input)?, input.arbitrary()?);
        let Ok(host) = &mut fresh else { return Ok(()) };
        host
    } else {
        sound
    };
    while !input.is_empty() {
        guest.act(host, input)?;
    }
    Ok(())
}

thread_local! {
    static STATE: RefCell<(Guest, Mailbox)> = {
        let mut guest = Guest::new();
        let sound = guest.attach((header::PULSE, 0), 0, false).unwrap();
        guest.undo();
        RefCell::new((guest, sound))
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    STATE.with_borrow_mut(|(guest, sound)| {
        let _ = run(guest, sound, &mut Unstructured::new(bytes));
        guest.undo();
        // The next input finds an empty queue. A record of zeros is a call that was never made.
        while sound.under_way() > 0 {
            if sound.collect().is_err() {
                let ring = &guest.pages.words()[RING_START..WORDS];
                ring.iter().for_each(|word| word.store(0, Relaxed));
            }
        }
        for counter in [header::STARTED, header::FINISHED] {
            guest.pages.words()[counter].store(guest.get(header::COLLECTED), Relaxed);
        }
    });
});
