//! Programs from other workers.

use fleet::Delivery;

use super::*;
use crate::fuzz::entries;

#[test]
fn an_import_is_checked_survives_a_lost_guest_and_must_earn_its_place() {
    let mut reasons = vec![None; CALLS.target.calls.len()];
    reasons[id("slow").0 as usize] = Some("it is not enabled".to_owned());
    let magic = format!("magic({MAGIC:#x})\n");
    let programs = [&*magic, &*magic, "slow(0x0)\n", "undescribed()\n", "((("];
    let delivery = Delivery {
        number: 7,
        programs: programs.map(String::from).into(),
    };
    let imports = entries::imports(&CALLS.target, &reasons, &delivery);
    assert_eq!(imports.len(), 2);

    // Without hints, the search cannot find the value for itself.
    let options = without(&["hints"]);
    let mut search = fuzz(&options, 2000, |_| {});
    assert!(!reached(&search, "magic", 1));
    search.state.imports.add(imports);
    let (mut kernel, mut until_reruns) = (Kernel::default(), 0);
    let (mut was_cancelled, mut was_on_trial) = (false, false);
    for _ in 0..4000 {
        let plan = search.plan(PLACE, &mut until_reruns).unwrap();
        if plan.purpose() == "import" && !std::mem::replace(&mut was_cancelled, true) {
            search.cancelled(plan);
            assert_eq!(search.state.imports.unfinished, [7, 7]);
            continue;
        }
        let execution = kernel.run(&plan);
        search.finished(plan, execution, 0);
        was_on_trial |= search
            .state
            .engine
            .on_trial()
            .any(|it| it.delivery == Some(7));
    }
    assert!(was_on_trial && search.state.imports.unfinished.is_empty());
    assert_eq!(search.counters.by_purpose["import"].0, 2);
    let entries = search.state.engine.entries();
    let imported = Vec::from_iter(entries.filter(|it| it.input.delivery.is_some()));
    assert_eq!(imported.len(), 1);
    let is_magic = |claim: &engine::Claim| claim.element == u64::from(address("magic", 1));
    assert!(imported[0].claims.iter().any(is_magic));
}

#[test]
fn a_program_with_a_disabled_call_runs_without_it_and_what_needs_it() {
    let (target, text) = (&CALLS.target, "r0 = open(0x1)\nidle(0x2)\nclose(r0)\n");
    let mut reasons = vec![None; target.calls.len()];
    reasons[id("open").0 as usize] = Some("it is not enabled".to_owned());
    let remnant = entries::remnant(target, &reasons, text).unwrap();
    assert_eq!(remnant.program, parse("idle(0x2)\n"));

    reasons[id("idle").0 as usize] = Some("it is not enabled".to_owned());
    assert!(entries::remnant(target, &reasons, text).is_none());
}
