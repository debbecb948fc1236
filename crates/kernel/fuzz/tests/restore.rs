//! A restored guest is as it was when it became ready, whatever it did since.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use kbuild::Kernel;
use program::Program;
use trapline_kernel::Calls;
use vm::{Event, Guest, GuestOptions, Machine, POLL, loss};

/// Returns 0 only the first time in a guest's life.
const MAKE_FOLDER: &str = "mkdir$t(&AUTO='/dev/left\\x00', 0x1ff)\n";
const EXISTS: i64 = -libc::EEXIST as i64;
const WARN: &str = "r0 = openat$canary(0xffffffffffffff9c, &AUTO='/dev/canary\\x00', 0x2, 0x0)\n\
                    ioctl$CANARY_WARN(r0, AUTO)\n";

static CALLS: LazyLock<Calls> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("calls.txt");
    let text = "mkdir$t(path ptr[in, string], mode int32)\ntimes$t(to const[0])\n\
        getrandom$t(to ptr[out, random_word], size const[4], flags const[0])\n\
        umask$t(mask word)\nresource word[int32]\nrandom_word {\nvalue word\n}\n";
    std::fs::write(&own, text).unwrap();
    Calls::new(syzlang::descriptions::load(&[own]).unwrap())
});

fn machine(devices: &[&str]) -> Machine {
    let options = GuestOptions {
        devices: devices.iter().map(|&it| it.into()).collect(),
        ..GuestOptions::default()
    };
    Machine::new(&Kernel::open(None).unwrap(), &options).unwrap()
}

/// The result of the last call, or why the guest stopped.
fn run(guest: &mut Guest<'_>, text: &str) -> Result<i64, String> {
    let program = Program::parse(&CALLS.target, text).unwrap();
    assert!(guest.submit(&CALLS.request(&program, false)));
    loop {
        match guest.poll() {
            Some(Event::Finished(run)) => {
                return Ok(run.calls.last().unwrap().result.unwrap() as i64);
            }
            Some(Event::Stopped(stop)) => return Err(stop.cause.to_string()),
            None => std::thread::sleep(POLL),
        }
    }
}

#[test]
fn a_restore_undoes_everything_however_the_guest_stopped() {
    let machine = machine(&["e1000"]);
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(0));
    guest.pause().unwrap();
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(EXISTS));

    for _ in 0..2 {
        let report = run(&mut guest, WARN).unwrap_err();
        assert_eq!(report, "reported WARNING in canary_warn");
        guest.restore().unwrap();
        assert!(!guest.console().contains("canary_warn"));
        assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(0));
    }

    // QEMU may end before it answers.
    let _ = guest.ask_qemu("system_reset");
    assert_eq!(run(&mut guest, MAKE_FOLDER), Err(loss::RESET.into()));
    guest.restore().unwrap();
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(0));

    // A copy shares nothing with its original, and outlives the thread that started it.
    let snapshot = guest.snapshot().unwrap();
    let start = || Guest::start_from(&snapshot).unwrap();
    let mut copy = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    assert_eq!(run(&mut copy, MAKE_FOLDER), Ok(0));
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(EXISTS));
}

#[test]
fn each_restore_draws_random_numbers_of_its_own() {
    let machine = machine(&[]);
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    let draw = "getrandom$t(&AUTO={<r0=>0x0}, 0x4, 0x0)\numask$t(r0)\numask$t(0x0)\n";
    let draws = [(); 5].map(|()| {
        guest.restore().unwrap();
        run(&mut guest, draw).unwrap()
    });
    assert!(draws.iter().any(|&it| it != draws[0]), "{draws:?}");
}

/// A leap would set off the kernel's watchdogs.
#[test]
fn the_clock_goes_on_from_the_snapshot_and_stands_still_in_a_pause() {
    const WAIT: Duration = Duration::from_secs(1);
    let machine = machine(&[]);
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    let milliseconds = |guest: &mut Guest<'_>| 10 * run(guest, "times$t(0x0)\n").unwrap();
    let first = milliseconds(&mut guest);
    while milliseconds(&mut guest) < first + WAIT.as_millis() as i64 {
        std::thread::sleep(WAIT / 10);
    }
    guest.restore().unwrap();
    std::thread::sleep(WAIT);
    let resumed = Instant::now();
    let passed = milliseconds(&mut guest) - first;
    let most = (resumed.elapsed() + WAIT / 2).as_millis() as i64;
    assert!(passed < most, "{passed} ms passed, of at most {most}");
}

#[test]
fn a_guest_with_a_device_that_qemu_does_not_save_has_no_snapshot_and_runs_on() {
    let machine = machine(&["edu"]);
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(0));
    let refusal = guest.restore().unwrap_err().to_string();
    assert!(refusal.contains("--device"), "{refusal}");
    assert_eq!(run(&mut guest, MAKE_FOLDER), Ok(EXISTS));
}
