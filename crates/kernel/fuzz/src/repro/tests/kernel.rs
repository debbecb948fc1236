//! A made-up kernel with a bug of each awkward kind, and guests of it.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use kernel_protocol::step::{Operand, Step};
use program::{Call, Program};
use rand::{RngExt, SeedableRng};
use syzlang::{Consts, Source, Target};
use vm::GuestOptions;

use crate::Result;
use crate::repro::boots::Start;
use crate::repro::case::Case;
use crate::repro::progress::{Form, ReproProgress};
use crate::repro::search::{Hit, Rig, Verdict};

/// What each call does is in [`Guest::call`].
const DESCRIPTIONS: &str = "resource fd[int32]: -1\n\
    open(a int8) fd\ndup(file fd) fd\nidle(a int8)\ndial(file fd, digit int8)\n\
    write(file fd, data buffer[in], size len[data])\nguard(a int8)\npoke(a int8)\n\
    plant(seed int8)\nharvest(a int8)\nleave(a int8)\nmeet(a int8)\ndefer(a int8)\n\
    luck(file fd, percent int8)\nlayout(a int8)\nfirst(a int8)\nrace(a int8)\n\
    sleep(seconds int8)\n";
const PROGRAM_TIME: Duration = Duration::from_millis(10);
const DEFERRED_BY: Duration = Duration::from_millis(45);

pub static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let mut consts = Consts::default();
    for (name, _) in DESCRIPTIONS.lines().filter_map(|it| it.split_once('(')) {
        consts.insert_both(&format!("__NR_{name}"), Some(1), Some(2));
    }
    let source = Source {
        path: "bugs.txt".into(),
        text: DESCRIPTIONS.into(),
    };
    syzlang::compile(&[source], &consts).unwrap()
});

#[derive(Default)]
struct Guest {
    options: GuestOptions,
    has_bad_layout: bool,
    is_hurried: bool,
    planted: u8,
    is_initialised: bool,
    clock: Duration,
    deferred_until: Option<Duration>,
    /// Of the worker: `leave` was called in this program, or in an earlier one.
    left: (bool, bool),
    /// Of the program: the right digits of each open file.
    files: Vec<u64>,
    is_guarded: bool,
}

impl Guest {
    /// The title, and how many calls were entered.
    fn run(&mut self, program: &Program, rng: &mut program::Rng) -> Option<(&'static str, usize)> {
        (self.files, self.is_guarded) = (Vec::new(), false);
        self.left = (false, self.left.0 || self.left.1);
        let (mut calls, mut data, mut slots) = (Vec::new(), Vec::new(), [u64::MAX; 256]);
        program.lower(&TARGET, &mut |step| match step {
            Step::Call { args, slot, .. } => calls.push((args, slot, std::mem::take(&mut data))),
            Step::Write { bytes, .. } => data = bytes.to_vec(),
            _ => {}
        });
        for (index, (args, slot, data)) in calls.into_iter().enumerate() {
            let args = args.map(|arg| match arg {
                Operand::Const(value) => value,
                Operand::Result { slot, .. } => slots[slot as usize],
            });
            match self.call(&program.calls[index], args, &data, rng) {
                Ok(result) => slot.into_iter().for_each(|it| slots[it as usize] = result),
                Err(title) => return Some((title, index + 1)),
            }
        }
        None
    }

    fn call(
        &mut self,
        call: &Call,
        [first, second, ..]: [u64; 6],
        data: &[u8],
        rng: &mut program::Rng,
    ) -> std::result::Result<u64, &'static str> {
        let is_open = first < self.files.len() as u64;
        let has_device = self.options.devices.iter().any(|it| it == "edu");
        match TARGET[call.id].plain_name() {
            "open" => {
                self.files.push(0);
                return Ok(self.files.len() as u64 - 1);
            }
            "dup" => return Ok(first),
            "dial" if is_open => {
                let digits = &mut self.files[first as usize];
                *digits = if second == *digits + 1 { second } else { 0 };
                if *digits == 3 {
                    return Err("lock");
                }
            }
            "write" if data.starts_with(b"KEY") && call.properties.fail_nth == 2 => {
                return Err("written");
            }
            "guard" => self.is_guarded = true,
            "poke" => return Err(if self.is_guarded { "poked" } else { "decoy" }),
            "plant" => self.planted |= first as u8,
            "harvest" if self.planted == 3 => return Err("harvest"),
            "leave" => self.left.0 = true,
            "meet" if self.left.1 => return Err("met"),
            "defer" => drop(self.deferred_until.get_or_insert(self.clock + DEFERRED_BY)),
            "luck" if is_open && rng.random_range(0..100) < second => return Err("lucky"),
            "layout" if self.has_bad_layout => return Err("layout"),
            "first" if !std::mem::replace(&mut self.is_initialised, true) && self.is_guarded => {
                return Err("first");
            }
            "race" if self.options.cpus > 1 && has_device => return Err("raced"),
            "sleep" if first > 13 || self.is_hurried => return Err("hung"),
            _ => {}
        }
        Ok(0)
    }

    /// Whether deferred work has crashed by the time that `time` has passed.
    fn pass(&mut self, time: Duration) -> bool {
        let end = self.clock + time;
        self.clock = self.deferred_until.map_or(end, |due| due.min(end));
        self.deferred_until == Some(self.clock)
    }

    fn trial(&mut self, case: &Case, rng: &mut program::Rng) -> Option<(&'static str, Hit)> {
        let (mut hit, mut began) = (Hit::default(), self.clock);
        self.left = (false, false);
        for round in 0..case.needs.rounds {
            began = self.clock;
            for (index, program) in case.programs.iter().enumerate() {
                if !case.needs.one_worker {
                    self.left = (false, false);
                }
                let ended = self.run(program, rng);
                // A late report comes in the middle of whatever is running.
                let ended = ended.or_else(|| self.pass(PROGRAM_TIME).then_some(("deferred", 1)));
                hit = Hit {
                    round,
                    programs: index + 1,
                    calls: ended.map_or(program.calls.len(), |it| it.1),
                    in_call: ended.is_some(),
                    elapsed: self.clock - began,
                    hurried: self.is_hurried && ended.is_some_and(|it| it.0 == "hung"),
                };
                if let Some((title, _)) = ended {
                    return Some((title, hit));
                }
            }
        }
        let is_late = self.pass(case.needs.wait);
        hit.elapsed = self.clock - began;
        is_late.then_some(("deferred", hit))
    }
}

pub struct Simulation {
    title: &'static str,
    rng: program::Rng,
    guest: Option<Guest>,
    steps_left: u32,
    pub broken_forms: Vec<Form>,
    /// Of each boot that is kept, by its number.
    layouts: BTreeMap<u64, bool>,
    pub boots: u64,
    /// Fresh ones, booted or restored.
    pub guests: u64,
    pub other_titles: u64,
    pub kept: (ReproProgress, Case),
}

impl Simulation {
    pub fn new(title: &'static str) -> Self {
        Self {
            title,
            rng: program::Rng::seed_from_u64(0),
            guest: None,
            steps_left: 0,
            broken_forms: Vec::new(),
            layouts: BTreeMap::new(),
            boots: 0,
            guests: 0,
            other_titles: 0,
            kept: Default::default(),
        }
    }

    pub fn seed(&mut self, seed: u64) {
        self.rng = program::Rng::seed_from_u64(seed);
    }

    /// What was kept, as a new process would read it.
    pub fn restart(&mut self, steps: u32) -> (ReproProgress, Case) {
        (self.guest, self.steps_left) = (None, steps);
        self.layouts.clear();
        let json = serde_json::json!(self.kept.0).to_string();
        (serde_json::from_str(&json).unwrap(), self.kept.1.clone())
    }

    pub fn fires(&mut self, case: &Case) -> bool {
        self.run(case, Start::Booted, false).unwrap().hit.is_some()
    }
}

impl Rig for Simulation {
    fn run(&mut self, case: &Case, start: Start, hurry: bool) -> Result<Verdict> {
        let fresh = start != Start::Used || !self.has_used_guest(case);
        let mut guest = self.guest.take().filter(|_| !fresh).unwrap_or_else(|| {
            self.guests += 1;
            if start == Start::Booted {
                self.layouts.remove(&0);
            }
            let number = if let Start::Restored(number) = start {
                number
            } else {
                0
            };
            let layout = self.layouts.entry(number).or_insert_with(|| {
                self.boots += 1;
                self.rng.random()
            });
            Guest {
                options: case.needs.guest.clone(),
                has_bad_layout: *layout,
                ..Guest::default()
            }
        });
        guest.is_hurried = hurry;
        let ended = guest.trial(case, &mut self.rng);
        self.guest = ended.is_none().then_some(guest);
        self.other_titles += u64::from(ended.is_some_and(|it| it.0 != self.title));
        let hit = ended.filter(|it| it.0 == self.title).map(|it| it.1);
        Ok(Verdict { fresh, hit })
    }

    fn has_used_guest(&self, case: &Case) -> bool {
        (self.guest.as_ref()).is_some_and(|guest| guest.options == case.needs.guest)
    }

    fn run_c(
        &mut self,
        case: &Case,
        form: Form,
        start: Start,
        hurry: bool,
    ) -> Result<Option<bool>> {
        let fires = self.run(case, start, hurry)?.hit.is_some();
        Ok(Some(fires && !self.broken_forms.contains(&form)))
    }

    fn goes_on(&mut self, _: &ReproProgress, _: &Case) -> bool {
        let left = self.steps_left.checked_sub(1);
        self.steps_left = left.unwrap_or(0);
        left.is_some()
    }

    fn keep(&mut self, progress: &ReproProgress, best: &Case) -> Result<()> {
        self.kept = (progress.clone(), best.clone());
        Ok(())
    }
}
