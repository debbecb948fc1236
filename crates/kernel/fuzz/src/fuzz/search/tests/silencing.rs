//! The search with a guest for each role.

use super::*;
use crate::fuzz::search::Role;

#[test]
fn each_role_gets_only_its_own_runs_and_the_corpus_gets_true_edges() {
    let options = without(&[]);
    let (mut search, mut kernel) = (search(&options), Kernel::default());
    let (mut role, mut until_reruns, mut runs) = (search.first_role(), 0, 0);
    let mut silent = search.known_locations();
    while runs < 20_000 {
        let Some(plan) = search.plan_for(role, PLACE, &mut until_reruns) else {
            (role, silent) = (role.next(), search.known_locations());
            continue;
        };
        let mut execution = kernel.run(&plan);
        match (role, plan.mode()) {
            (Role::NewCode, Mode::NewCode) => (execution.calls.iter_mut())
                .for_each(|call| call.signal.retain(|&it| !silent.contains(&(it as u32)))),
            (Role::Edges, Mode::Edges | Mode::CleanEdges) => {}
            (Role::Comparisons, Mode::Comparisons) => {}
            _ => panic!("{role:?} got another role's run"),
        }
        search.finished(plan, execution, 0);
        runs += 1;
    }
    assert!(counter(&search, "/runs_with_silent_sites") > 10_000);
    for call in ["fire", "third", "magic", "allocate", "defer"] {
        assert!(silent.contains(&address(call, 1)), "{call}");
    }
    let mut claims = search.state.engine.entries().flat_map(|it| &it.claims);
    assert!(claims.all(|claim| claim.element >> 32 == 0));
}

#[test]
fn without_silent_sites_one_guest_runs_everything() {
    let options = without(&["silent-sites"]);
    assert_eq!(search(&options).first_role().next(), Role::AsBuilt);
}

#[test]
fn jobs_share_the_search_with_made_up_guests() {
    let mut options = without(&[]);
    options.run.jobs = 2;
    let runs = |time| crate::simulate(&CALLS, &options, time).unwrap();
    let times = (0..8).map(|step| Duration::from_millis(100 << step));
    assert!(times.map(runs).any(|runs| runs > 1000));
}
