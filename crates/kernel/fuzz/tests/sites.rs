//! Silencing takes away just the sites that were asked for, until a restore.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use kbuild::Kernel;
use program::Program;
use trapline_kernel::Calls;
use vm::{CallResult, Event, Guest, GuestOptions, Machine, POLL, Request, Site, Sites};

/// The second run, since the first may meet code that runs once.
fn run(guest: &mut Guest<'_>, request: &Request) -> CallResult {
    assert!(guest.submit(request) && guest.submit(request));
    let mut results = Vec::new();
    while results.len() < 2 {
        match guest.poll() {
            Some(Event::Finished(mut run)) => results.push(run.calls.remove(0)),
            Some(Event::Stopped(stop)) => panic!("the guest {}", stop.cause),
            None => std::thread::sleep(POLL),
        }
    }
    results.remove(1)
}

fn locations(result: &CallResult) -> BTreeSet<u32> {
    result
        .signal
        .iter()
        .map(|&edge| engine::location(edge))
        .collect()
}

#[test]
fn silent_sites_report_nothing_and_the_others_report_as_before() {
    let calls = Calls::new(syzlang::descriptions::load(&[]).unwrap());
    let program = Program::parse(&calls.target, "fcntl$F_DUPFD(0x63, 0x0, 0x0)\n").unwrap();
    let (edges, comparisons) = (
        calls.request(&program, false),
        calls.request_comparisons(&program),
    );
    let kernel = Kernel::open(None).unwrap();
    let machine = Machine::new(&kernel, &GuestOptions::default()).unwrap();
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    let (built, compared) = (run(&mut guest, &edges), run(&mut guest, &comparisons));
    let all = Vec::from_iter(locations(&built));
    assert!(all.len() > 4 && !compared.comparisons.is_empty());

    let moved = Vec::from_iter(all.iter().map(|it| it + 1));
    assert!(Sites::find(&kernel, &mut guest, &moved).unwrap().is_none());
    let sites = Sites::find(&kernel, &mut guest, &all).unwrap().unwrap();
    let mut with_silent = |is_silent: &dyn Fn(Site) -> bool| {
        guest.restore().unwrap();
        sites.silence(&guest, is_silent).unwrap();
        (run(&mut guest, &edges), run(&mut guest, &comparisons))
    };

    let (traced, none) = with_silent(&|site| site == Site::Comparison);
    assert_eq!(
        (&traced.signal, traced.result),
        (&built.signal, built.result)
    );
    assert!(none.comparisons.is_empty());

    let (none, traced) = with_silent(&|site| site != Site::Comparison);
    assert_eq!((none.signal.len(), none.result), (0, built.result));
    assert_eq!(traced.comparisons, compared.comparisons);

    let kept = engine::location(built.signal[0]);
    let (one, _) = with_silent(&|site| site != Site::Block(kept));
    assert_eq!(locations(&one), [kept].into());
    assert_eq!(with_silent(&|_| false).0.signal, built.signal);
}
