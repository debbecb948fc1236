//! Bisections of made-up histories, with a reproducer that fires by a seeded chance.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::graph::Graph;
use super::search::{Bench, Conclusion, Ends, Evidence, Judgement, Search, Step};
use crate::proof::Tally;
use crate::{Error, Result};

/// Commits are numbers. 0 is the root, and the last one is the newer end.
struct Fake {
    parents: Vec<Vec<usize>>,
    older: usize,
    is_fix: bool,
    brings_bug: usize,
    fixes_bug: Option<usize>,
    broken: BTreeSet<usize>,
    lacks_driver: BTreeSet<usize>,
    chance: f64,
    random: Xoshiro256PlusPlus,
    built: Vec<usize>,
    guests: u32,
    stops_after_builds: usize,
    kept: BTreeMap<String, Evidence>,
}

impl Fake {
    fn new(parents: Vec<Vec<usize>>, brings_bug: usize) -> Self {
        Self {
            parents,
            older: 0,
            is_fix: false,
            brings_bug,
            fixes_bug: None,
            broken: BTreeSet::new(),
            lacks_driver: BTreeSet::new(),
            chance: 1.0,
            random: Xoshiro256PlusPlus::seed_from_u64(1),
            built: Vec::new(),
            guests: 0,
            stops_after_builds: usize::MAX,
            kept: BTreeMap::new(),
        }
    }

    fn line(commits: usize, brings_bug: usize) -> Self {
        let parents = (0..=commits).map(|it| Vec::from_iter(it.checked_sub(1)));
        Self::new(parents.collect(), brings_bug)
    }

    /// Branches fork anywhere, and the last commit merges all that are left.
    fn tangle(commits: usize, random: &mut Xoshiro256PlusPlus) -> Self {
        let (mut parents, mut heads) = (vec![Vec::new()], BTreeSet::from([0]));
        for commit in 1..commits {
            let mut own = BTreeSet::from([random.random_range(commit.saturating_sub(8)..commit)]);
            own.extend(heads.first().filter(|_| random.random_bool(0.3)));
            heads.retain(|it| !own.contains(it));
            heads.insert(commit);
            parents.push(Vec::from_iter(own));
        }
        parents.push(Vec::from_iter(heads));
        Self::new(parents, 0)
    }

    fn contains(&self, commit: usize, ancestor: usize) -> bool {
        let mut found = BTreeSet::from([commit]);
        for at in (ancestor..=commit).rev() {
            if found.contains(&at) {
                found.extend(&self.parents[at]);
            }
        }
        found.contains(&ancestor)
    }

    fn bisect(&mut self) -> Result<Conclusion> {
        let newer = self.parents.len() - 1;
        let range = (0..=newer).filter(|&it| !self.contains(self.older, it));
        let line = |commit: usize| {
            let all = [commit].into_iter().chain(self.parents[commit].clone());
            String::from_iter(all.map(|it| format!("{it} "))) + "\n"
        };
        let graph = Graph::parse(&String::from_iter(range.map(line)));
        let ends = Ends {
            older: self.older.to_string(),
            newer: newer.to_string(),
            is_fix: self.is_fix,
        };
        let search = Search {
            known: self.kept.clone(),
            bench: self,
            graph,
            ends: &ends,
            steps: Vec::new(),
        };
        search.run(0)
    }

    fn answer(&mut self) -> Option<usize> {
        self.bisect().ok()?.commit().map(|it| it.parse().unwrap())
    }
}

impl Bench for Fake {
    fn run(&mut self, commit: &str, goes_on: &dyn Fn(&Tally) -> bool) -> Result<Evidence> {
        let commit: usize = commit.parse().unwrap();
        if self.built.len() == self.stops_after_builds {
            return Err(Error::interrupted());
        }
        self.built.push(commit);
        let lacks_driver = self.lacks_driver.contains(&commit);
        let has_bug = self.contains(commit, self.brings_bug)
            && !self.fixes_bug.is_some_and(|it| self.contains(commit, it))
            && !lacks_driver;
        let mut tally = Tally::default();
        while !self.broken.contains(&commit) && goes_on(&tally) {
            match has_bug && self.random.random_bool(self.chance) {
                true => tally.hits += 1,
                false => tally.quiet += 1,
            }
        }
        self.guests += tally.guests();
        Ok(Evidence {
            hits: tally.hits,
            quiet: tally.quiet,
            shortfall: lacks_driver.then(|| "open failed".into()),
            obstacle: (self.broken.contains(&commit)).then(|| "it does not build".into()),
        })
    }

    fn keep(&mut self, known: &BTreeMap<String, Evidence>) -> Result<()> {
        self.kept.clone_from(known);
        Ok(())
    }

    fn tell(&mut self, _: &Step, _: usize) {}

    fn cite(&self, commit: &str) -> String {
        commit.into()
    }
}

#[test]
fn each_of_sixteen_commits_is_found_in_four_steps_after_the_ends() {
    for guilty in 1..=16 {
        let mut fake = Fake::line(16, guilty);
        assert_eq!((fake.answer(), fake.built.len()), (Some(guilty), 6));
        let mut fake = Fake::line(16, 0);
        (fake.is_fix, fake.fixes_bug) = (true, Some(guilty));
        assert_eq!((fake.answer(), fake.built.len()), (Some(guilty), 6));
    }
}

#[test]
fn a_flaky_reproducer_misleads_fewer_than_one_bisection_in_a_hundred() {
    const BISECTIONS: usize = 2000;
    for (chance, commits) in [(0.9, 16), (1.0 / 3.0, 16), (1.0 / 3.0, 100)] {
        let (mut wrong, mut guests) = (0, 0);
        for seed in 0..BISECTIONS {
            let guilty = 1 + seed % commits;
            let mut fake = Fake::line(commits, guilty);
            (fake.chance, fake.random) = (chance, SeedableRng::seed_from_u64(seed as u64));
            wrong += usize::from(fake.answer() != Some(guilty));
            guests += fake.guests as usize;
        }
        let guests = guests / BISECTIONS;
        println!("chance {chance:.2}, {commits} commits: {wrong} wrong, {guests} guests each");
        assert!(wrong < BISECTIONS / 100, "{wrong} at {chance}");
    }
}

#[test]
fn the_guilty_commit_and_the_fix_are_found_on_any_branch() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut builds = 0;
    for _ in 0..200 {
        let mut fake = Fake::tangle(60, &mut random);
        let (older, last) = (random.random_range(0..30), random.random_range(30..=60));
        (fake.older, fake.brings_bug) = (older, last);
        assert_eq!(fake.answer(), Some(last), "{:?}", fake.parents);
        builds += fake.built.len();

        // Branches that forked before the bug are quiet too, and hold no fix.
        let bug = (0..=older).find(|&it| it >= older / 2 && fake.contains(older, it));
        let mut fake = Fake::new(fake.parents, bug.unwrap());
        (fake.older, fake.is_fix, fake.fixes_bug) = (older, true, Some(last));
        if fake.contains(last, fake.brings_bug) {
            assert_eq!(fake.answer(), Some(last), "{older} {:?}", fake.parents);
        }
    }
    // A line of as many commits takes eight. No bound holds for each history, since a guilty
    // merge needs all its parents tried.
    assert!(builds < 10 * 200, "{builds}");
}

#[test]
fn broken_commits_are_passed_over_and_leave_the_answer_open_only_beside_it() {
    let mut fake = Fake::line(100, 80);
    fake.broken.extend(30..70);
    assert_eq!(fake.answer(), Some(80));
    assert!(fake.built.len() <= 12, "{:?}", fake.built);

    let mut fake = Fake::line(16, 9);
    fake.broken.extend([7, 8, 9]);
    let conclusion = fake.bisect().unwrap();
    assert_eq!(conclusion.commit(), None);
    assert_eq!(conclusion.suspects, ["10", "9", "8", "7"]);
}

#[test]
fn a_commit_before_the_driver_is_good_and_one_that_lost_it_is_skipped() {
    let mut fake = Fake::line(16, 10);
    fake.lacks_driver.extend(0..10);
    let conclusion = fake.bisect().unwrap();
    assert_eq!(conclusion.commit(), Some("10"));
    assert_eq!(conclusion.shortfall.as_deref(), Some("open failed"));

    let mut fake = Fake::line(16, 3);
    fake.lacks_driver.extend(7..10);
    let conclusion = fake.bisect().unwrap();
    assert_eq!(conclusion.commit(), Some("3"));
    assert_eq!(conclusion.steps[2].result, Judgement::Skipped);

    let mut fake = Fake::line(16, 0);
    fake.is_fix = true;
    fake.lacks_driver.extend(5..=16);
    assert_eq!(fake.answer(), Some(5));
}

#[test]
fn ends_that_are_not_as_claimed_are_refused() {
    let refusal = |mut fake: Fake| fake.bisect().unwrap_err().to_string();
    assert!(refusal(Fake::line(16, 0)).starts_with("0 has the bug too"));
    assert!(refusal(Fake::line(16, 17)).starts_with("the bug did not show at 16"));
    let mut fake = Fake::line(16, 5);
    fake.broken.insert(16);
    assert!(refusal(fake).starts_with("16 cannot be tried: it does not build"));

    for (guilty, answer) in [(1, None), (2, Some(2))] {
        let mut fake = Fake::line(16, guilty);
        fake.broken.insert(0);
        assert_eq!(fake.answer(), answer);
    }
}

#[test]
fn an_interrupted_bisection_builds_no_commit_twice() {
    let mut fake = Fake::line(16, 11);
    (fake.chance, fake.stops_after_builds) = (0.5, 4);
    assert!(fake.bisect().unwrap_err().is_interrupted());
    fake.stops_after_builds = usize::MAX;
    assert_eq!(fake.answer(), Some(11));
    assert_eq!(fake.built, [16, 0, 8, 12, 10, 11]);
}
