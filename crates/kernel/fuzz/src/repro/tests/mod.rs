//! The search against a made-up kernel. No call is ever made.

mod files;
mod kernel;

use std::sync::Arc;
use std::time::Duration;

use program::Program;
use store::Reproduced;
use vm::{GuestOptions, Sandbox};

use self::kernel::{Simulation, TARGET};
use super::case::Case;
use super::history::{self, History, Timing};
use super::life::Life;
use super::progress::{Form, ReproProgress, Stage};
use super::search::{CaseSearch, Suspects};

const NOISE: &str = "r0 = open(7)\nidle(1)\nwrite(r0, &AUTO='noise', AUTO)\nidle(2)\n";
const TEN_OF_TEN: Reproduced = Reproduced {
    hits: 10,
    tries: 10,
};

/// One finding, and all that is kept of it between two runs of the search.
struct Work {
    rig: Simulation,
    suspects: Suspects,
}

impl Work {
    fn new(title: &'static str, programs: &[&str]) -> Self {
        Self::in_guest(title, programs, &GuestOptions::default())
    }

    fn in_guest(title: &'static str, programs: &[&str], guest: &GuestOptions) -> Self {
        let mut history = History::default();
        for text in programs {
            history.push(&TARGET, &Arc::new(Program::parse(&TARGET, text).unwrap()));
        }
        let (told, timing) = (history.tell(&TARGET, None), Timing::Deferred);
        let last = history::parse(&TARGET, &told.last_programs);
        assert_eq!(last.len(), programs.len().min(256));
        Self {
            rig: Simulation::new(title),
            suspects: Suspects {
                cases: history::suspects(&[last], guest, timing),
                life: Some((Life(told.life), timing.needs_of_life(guest))),
            },
        }
    }

    /// Starts from what was stored, with no guest. Says whether it came to an end.
    fn run_steps(&mut self, steps: u32) -> bool {
        let (progress, best) = self.rig.restart(steps);
        let mut search = CaseSearch {
            rig: &mut self.rig,
            target: &TARGET,
            progress,
            best,
            tries: 10,
        };
        match search.run(None, &self.suspects) {
            Err(error) if error.is_interrupted() => search.keep().map(|()| false).unwrap(),
            result => result.map(|()| true).unwrap(),
        }
    }

    fn finish(&mut self) -> (ReproProgress, Case) {
        assert!(self.run_steps(100_000));
        self.rig.kept.clone()
    }
}

#[track_caller]
fn assert_is(case: &Case, programs: &[&str]) {
    let bare = |text: String| text.replace(|c: char| c.is_whitespace(), " ");
    let text = |program: &Program| bare(program.to_text(&TARGET));
    let expected = programs
        .iter()
        .map(|it| Program::parse(&TARGET, it).unwrap());
    assert_eq!(
        Vec::from_iter(case.programs.iter().map(text)),
        Vec::from_iter(expected.map(|it| text(&it)))
    );
}

/// `count` innocent programs.
fn noise(count: usize) -> Vec<&'static str> {
    vec![NOISE; count]
}

const DIALS: &str = "idle(1)\nr0 = open(5)\ndial(r0, 1)\ndial(r0, 9)\nr1 = open(6)\ndial(r0, 1) (remote)\n\
    dial(r1, 2)\nr2 = dup(r0)\nr3 = dup(r2)\ndial(r3, 2) (fail_nth: 4)\nidle(3)\ndial(r2, 3)\nidle(4)";
const LOCK: &str = "r0 = open(0)\ndial(r0, 1)\ndial(r0, 2)\ndial(r0, 3)";

#[test]
fn a_steady_bug_loses_every_needless_call_and_detail_in_few_boots() {
    let mut work = Work::new("lock", &[noise(63), vec![DIALS]].concat());
    let (progress, case) = work.finish();
    assert_is(&case, &[LOCK]);
    assert_eq!(case.needs, Default::default());
    assert_eq!((progress.count, progress.c_count), (TEN_OF_TEN, TEN_OF_TEN));
    let searching = work.rig.guests - 20;
    // A step that makes it smaller costs up to two. The many that miss must cost none.
    assert!(searching <= 15, "{searching}");
    assert_eq!(work.rig.boots, 3);
}

#[test]
fn another_title_is_never_accepted() {
    // Without `guard`, `poke` gives the decoy.
    let mut work = Work::new("poked", &["idle(1)\nguard(3)\nidle(2)\npoke(4)"]);
    assert_is(&work.finish().1, &["guard(0)\npoke(0)"]);
    assert!(work.rig.other_titles > 0);
}

#[test]
fn a_finding_that_its_programs_do_not_give_is_said_to_be_so() {
    let mut work = Work::new("lock", &[NOISE, "poke(1)"]);
    let (progress, case) = work.finish();
    assert_eq!((progress.stage, case.calls()), (Stage::NotFound, 0));
    let Reproduced { hits, tries } = progress.reproduced();
    assert_eq!((hits, tries), (0, work.rig.guests));
    work.finish();
    assert_eq!(work.rig.guests, tries);
}

#[test]
fn only_the_properties_and_bytes_that_matter_stay() {
    let program = "r0 = open(1) (async)\nwrite(r0, &AUTO='KEY.and more data', AUTO) (fail_nth: 2, rerun: 3, arch: 32)";
    let case = Work::new("written", &[program]).finish().1;
    let text = case.to_text(&TARGET);
    assert!(text.starts_with("write(0xffffffffffffffff, "), "{text}");
    assert!(text.ends_with("='KEY.', 0x4) (fail_nth: 2)\n"), "{text}");
}

#[test]
fn state_in_the_kernel_from_far_back_is_found_and_joined_into_one_program() {
    let programs = [
        noise(20),
        vec!["idle(1)\nplant(1)"],
        noise(150),
        vec!["plant(2)\nidle(1)"],
        noise(40),
        vec!["idle(2)\nharvest(7)"],
    ];
    let (progress, case) = Work::new("harvest", &programs.concat()).finish();
    // A used guest would give the title for `harvest` alone.
    assert_is(&case, &["plant(1)\nplant(2)\nharvest(0)"]);
    assert_eq!((case.needs.one_worker, progress.count), (false, TEN_OF_TEN));
}

#[test]
fn causes_far_before_the_last_programs_are_found_in_runs_of_any_length() {
    let programs = [
        noise(700),
        vec!["plant(1)"],
        noise(3000),
        vec!["plant(2)"],
        noise(2000),
        vec!["harvest(7)"],
    ];
    for steps in [100_000, 3] {
        let mut work = Work::new("harvest", &programs.concat());
        assert!((0..300).any(|_| work.run_steps(steps)));
        assert_is(&work.rig.kept.1, &["plant(1)\nplant(2)\nharvest(0)"]);
    }
}

#[test]
fn a_life_that_is_cut_short_or_garbled_gives_the_programs_that_it_can() {
    let mut history = History::default();
    for number in 0..20_000 {
        let text = format!("idle({})\nidle({})", number / 200, number % 200);
        history.push(&TARGET, &Arc::new(Program::parse(&TARGET, &text).unwrap()));
    }
    let mut life = Life(history.tell(&TARGET, None).life);
    let chosen = life.programs(&TARGET, &[0..1, 201..202, 19_999..30_000]);
    let firsts = Vec::from_iter(chosen.map(|it| it.calls[0].number_at(0).unwrap()));
    assert_eq!((life.count(), firsts), (20_000, vec![0, 1, 99]));
    life.0.truncate(life.0.len() / 2);
    assert!((1..20_000).contains(&life.count()));
    assert_eq!(Life(b"no zstd".into()).count(), 0);
}

#[test]
fn a_case_that_only_seems_to_hang_in_a_hurry_is_not_kept() {
    let (progress, case) = Work::new("hung", &["idle(1)\nsleep(99)"]).finish();
    assert_is(&case, &["sleep(99)"]);
    assert_eq!((progress.count, progress.c_count), (TEN_OF_TEN, TEN_OF_TEN));
}

#[test]
fn a_report_says_whether_a_trial_must_wait_for_it() {
    let of = Timing::of;
    let call = " f+0x1/0x2\n do_syscall_64+0x43/0xd0\n </TASK>\n";
    let worker = " ? do_syscall_64+0x43/0xd0\n kthread+0x1/0x2\n </TASK>\n";
    assert_eq!(of(call, false), Timing::InCall);
    assert_eq!(of(&format!(" <IRQ>\n{call}"), true), Timing::InCall);
    assert_eq!(of(&format!(" <IRQ>\n{call}"), false), Timing::Deferred);
    assert_eq!(
        of(&format!("{worker}Freed by:\n{call}"), false),
        Timing::Deferred
    );
    assert_eq!(of(worker, true), Timing::DeferredHang);
}

#[test]
fn state_in_a_worker_keeps_its_programs_apart_and_in_one_worker() {
    let programs = [vec!["idle(1)\nleave(1)"], noise(30), vec!["meet(1)"]];
    let (progress, case) = Work::new("met", &programs.concat()).finish();
    assert_is(&case, &["leave(0)", "meet(0)"]);
    assert_eq!((case.needs.one_worker, progress.count), (true, TEN_OF_TEN));
}

#[test]
fn a_late_report_is_traced_past_the_innocent_program_that_was_running() {
    let programs = [noise(9), vec!["idle(1)\ndefer(1)\nidle(2)"], noise(5)];
    let (progress, case) = Work::new("deferred", &programs.concat()).finish();
    assert_is(&case, &["defer(0)"]);
    assert!(case.needs.wait >= Duration::from_millis(50));
    assert_eq!(progress.count, TEN_OF_TEN);
}

#[test]
fn a_late_report_gets_a_wait_and_no_rounds() {
    let (progress, case) = Work::new("deferred", &["defer(1)"]).finish();
    assert_eq!((case.needs.rounds, progress.count), (1, TEN_OF_TEN));
    assert!(case.needs.wait >= Duration::from_millis(50));
}

#[test]
fn a_flaky_bug_gets_rounds_and_is_still_shrunk() {
    for seed in 0..20 {
        let percent = [2, 10, 50][seed % 3];
        let program = format!("{NOISE}r5 = open(1)\nidle(1)\nluck(r5, {percent})\nidle(2)");
        let mut work = Work::new("lucky", &[NOISE, &program]);
        work.rig.seed(seed as u64);
        let (progress, case) = work.finish();
        assert_is(&case, &[&format!("r0 = open(0)\nluck(r0, {percent})")]);
        assert!(case.needs.rounds * percent >= 200, "{seed}: {case:?}");
        assert!(progress.count.hits >= 9, "{seed}: {progress:?}");
    }
}

#[test]
fn a_bug_of_only_some_boots_is_counted_as_such() {
    let (mut hits, mut shortest) = (0, 0);
    for seed in 0..10 {
        let mut work = Work::new("layout", &["idle(1)\nidle(2)\nlayout(1)"]);
        work.rig.seed(seed);
        let (progress, case) = work.finish();
        assert_eq!(progress.count.tries, 10);
        hits += progress.count.hits;
        shortest += usize::from(case.calls() == 1);
    }
    assert!((35..=65).contains(&hits), "{hits}");
    assert!(shortest >= 9, "{shortest}");
}

#[test]
fn an_earlier_reproducer_gets_as_many_guests_as_its_figures_ask_for() {
    for (hits, guests) in [(10, 3), (5, 10), (0, 3)] {
        let mut work = Work::new("lock", &[NOISE]);
        let (progress, best) = work.rig.restart(100);
        let mut search = CaseSearch {
            rig: &mut work.rig,
            target: &TARGET,
            progress,
            best,
            tries: 10,
        };
        let earlier = (
            &work.suspects.cases[0],
            Some(Reproduced { hits, tries: 10 }),
        );
        search.run(Some(earlier), &Suspects::default()).unwrap();
        assert_eq!(work.rig.guests, guests);
    }
}

#[test]
fn a_bug_that_a_guest_shows_only_once_is_shrunk_in_fresh_guests() {
    let mut work = Work::new("first", &["idle(1)\nguard(1)\nidle(2)\nfirst(1)"]);
    let (progress, case) = work.finish();
    assert_is(&case, &["guard(0)\nfirst(0)"]);
    assert!(progress.fresh_only);
    assert_eq!((case.needs.rounds, progress.count), (1, TEN_OF_TEN));
}

#[test]
fn options_go_unless_the_bug_needs_them() {
    let guest = GuestOptions {
        cpus: 8,
        sandbox: Sandbox::User,
        devices: vec!["edu".into(), "e1000".into()],
        append: vec!["quiet".into()],
        memory_megabytes: 512,
        ..GuestOptions::default()
    };
    let case = Work::in_guest("raced", &["race(1)"], &guest).finish().1;
    assert_eq!(
        case.needs.phrases(),
        [
            "--cpus 2",
            "--device edu",
            "--memory 512M",
            "--sandbox user"
        ]
    );
}

#[test]
fn runs_of_one_trial_each_keep_a_sound_best_and_add_up() {
    let mut work = Work::new("lock", &[NOISE, DIALS]);
    let mut calls = usize::MAX;
    for runs in 0.. {
        assert!(runs < 300);
        if work.run_steps(1) {
            break;
        }
        let best = &work.rig.kept.1;
        assert!(Simulation::new("lock").fires(best) && best.calls() <= calls);
        calls = best.calls();
    }
    assert_is(&work.rig.kept.1, &[LOCK]);
    assert_eq!(work.rig.kept.0.c_count, TEN_OF_TEN);
}

#[test]
fn the_c_takes_the_plainest_form_that_fires_and_is_counted_in_that() {
    let forms = [Form::Direct, Form::Watched, Form::Repeated];
    for (broken, form, hits) in [(0, 0, 10), (1, 1, 10), (2, 2, 10), (3, 2, 0)] {
        let mut work = Work::new("lock", &[LOCK]);
        work.rig.broken_forms = forms[..broken].into();
        let progress = work.finish().0;
        assert_eq!((progress.count, progress.c_form), (TEN_OF_TEN, forms[form]));
        assert_eq!(progress.c_count, Reproduced { hits, tries: 10 });
    }
}
