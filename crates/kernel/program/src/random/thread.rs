//! Passing one call's result to the next.

use syzlang::Target;

use super::Rng;
use super::dice::Dice;
use super::scope::fresh;
use crate::threaded::obstacle;
use crate::tree::{Arg, Call, Handle};

/// Threads the result of call `index - 1` into one argument of call `index`, and says whether any
/// could take it. The program must be finished afterwards.
pub(crate) fn thread_result(
    target: &Target,
    calls: &mut [Call],
    index: usize,
    next_var: &mut u32,
    rng: &mut Rng,
) -> bool {
    let Some([.., previous, call]) = calls.get_mut(..=index) else {
        return false;
    };
    let def = &target[call.id];
    let arguments = def.args.iter().zip(&mut call.args);
    let mut eligible: Vec<_> = arguments
        .filter(|(field, _)| obstacle(target, def, field).is_none())
        .filter_map(|(_, arg)| match *arg {
            Arg::Int(own)
            | Arg::Resource {
                value: Handle::Plain(own),
                ..
            } => Some((arg, own)),
            _ => None,
        })
        .collect();
    if eligible.is_empty() {
        return false;
    }
    let (arg, fallback) = eligible.swap_remove(rng.index(eligible.len()));
    let var = *previous.result.get_or_insert_with(|| fresh(next_var));
    *arg = Arg::Threaded { var, fallback };
    true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use syzlang::{Consts, Source};

    use super::*;
    use crate::Program;

    const DESCRIPTIONS: &str = "resource fd[int32]: -1
        resource pid[int32]
        resource child[pid]
        modes = 1, 2
        syz_open() fd
        syz_count()
        syz_numbers(plain int32, mode flags[modes], size len[data], file fd, data buffer[in])
        syz_pointers(data buffer[in], area vma, new_addr intptr)
        syz_fixed(cmd const[7], port proc[100, 4], wire int16be)
        syz_processes(a pid, b child, pid2 int32, target_tid int32, who int32, PGID intptr)";

    /// Each text that the last call can get from threading.
    fn outcomes(text: &str) -> Vec<String> {
        let source = Source {
            path: "test.txt".into(),
            text: DESCRIPTIONS.into(),
        };
        let target = syzlang::compile(&[source], &Consts::default()).unwrap();
        let mut rng = Rng::seed_from_u64(1);
        let mut found = BTreeSet::new();
        for _ in 0..50 {
            let mut program = Program::parse(&target, text).unwrap();
            let last = program.calls.len() - 1;
            if thread_result(&target, &mut program.calls, last, &mut 9, &mut rng) {
                program.finish(&target);
                program.validate(&target).unwrap();
                found.extend(program.to_text(&target).lines().last().map(String::from));
            }
        }
        Vec::from_iter(found)
    }

    #[test]
    fn integers_flags_lengths_and_idle_resources_take_the_result_and_keep_their_value() {
        let expected = [
            "syz_numbers(0x5, 0x2, 0x3, r0 or 0x4, 0x0)",
            "syz_numbers(0x5, 0x2, r0 or 0x3, 0x4, 0x0)",
            "syz_numbers(0x5, r0 or 0x2, 0x3, 0x4, 0x0)",
            "syz_numbers(r0 or 0x5, 0x2, 0x3, 0x4, 0x0)",
        ];
        let found = outcomes("syz_count()\nsyz_numbers(5, 2, 3, 4, 0)");
        assert_eq!(found, expected);
    }

    #[test]
    fn a_resource_that_holds_a_result_keeps_it() {
        let found = outcomes("r0 = syz_open()\nsyz_count()\nsyz_numbers(5, 2, 3, r0, 0)");
        assert_eq!(found.len(), 3);
        assert!(found.iter().all(|text| text.ends_with(", r0, 0x0)")));
    }

    #[test]
    fn a_result_never_goes_into_a_pointer() {
        assert!(outcomes("syz_count()\nsyz_pointers(0, 0, 0)").is_empty());
    }

    #[test]
    fn a_result_never_replaces_a_constant() {
        assert!(outcomes("syz_count()\nsyz_fixed(7, 0, 0)").is_empty());
    }

    #[test]
    fn a_result_never_names_a_process() {
        assert!(outcomes("syz_count()\nsyz_processes(0, 0, 0, 0, 0, 0)").is_empty());
    }

    #[test]
    fn the_first_call_has_no_result_to_take() {
        assert!(outcomes("syz_numbers(5, 2, 3, 4, 0)").is_empty());
    }
}
