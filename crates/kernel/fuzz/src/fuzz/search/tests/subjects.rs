//! Programs as the engine holds them.

use std::sync::Arc;

use engine::Sequence as _;

use super::*;

#[test]
fn a_program_is_a_tree_until_it_is_saved_and_is_then_parsed_once_when_needed() {
    let cache = TreeCache::new(&CALLS.target);
    let tree = Arc::new(parse("r0 = open(0x1)\nidle(0x0)\nclose(r0)\n"));
    let subject = Subject::new(&cache, Arc::clone(&tree), None);
    assert!(Arc::ptr_eq(&subject.program().unwrap(), &tree));
    let smaller = subject.keep(&[0, 2]).unwrap();
    assert_eq!(smaller.save(), "r0 = open(0x1)\nclose(r0)\n");

    assert_eq!(subject.clone().save(), tree.to_text(&CALLS.target));
    for _ in 0..2000 {
        subject.keep(&[1]).unwrap().save();
    }
    assert_eq!(Arc::strong_count(&tree), 1);
    let parsed = subject.program().unwrap();
    assert!(parsed == tree && Arc::ptr_eq(&parsed, &subject.program().unwrap()));
    assert!(cache.take_warnings().is_empty());
}

#[test]
fn a_saved_program_that_cannot_be_read_is_reported_once_and_never_runs() {
    let options = without(&[]);
    let mut search = search(&options);
    let subject = Subject::saved(&search.state.trees, parse("idle(0x0)"), "idle(".into());
    search.state.engine.restore(engine::Entry {
        id: 1_000_000,
        input: subject.clone(),
        minimised: false,
        state: engine::State::Retriage { value: 1 },
        claims: Vec::new(),
        succeeded: Vec::new(),
        earned: Vec::new(),
        confirmed: false,
        cost: Duration::ZERO,
        picks: 0,
        children: 0,
    });
    let mut kernel = Kernel::default();
    for _ in 0..500 {
        if let Some(plan) = search.plan(PLACE, &mut 0) {
            let execution = kernel.run(&plan);
            search.finished(plan, execution, 0);
        }
    }
    assert_eq!(search.state.trees.take_warnings().len(), 1);
    assert!(!search.counters.by_purpose.contains_key("retriage"));
    assert_eq!(search.state.engine.summary().retriage_backlog, 0);
    assert_eq!(subject.save(), "idle(");
}
