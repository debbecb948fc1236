//! Coverage hashes at calls, which show where two runs that should be alike part.

use std::fmt;

use crate::describe::call_name;

/// A call, and the hash of the code that ran between the one before and it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallHash {
    pub number: u32,
    pub hash: u64,
}

impl CallHash {
    pub(super) fn new([number, hash]: [u64; 2]) -> Self {
        Self {
            number: number as u32,
            hash,
        }
    }
}

impl fmt::Display for CallHash {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x} {}", self.hash, call_name(self.number))
    }
}

/// Says where two traced runs first differ, if they do.
pub fn divergence(first: &[CallHash], second: &[CallHash]) -> Option<String> {
    let at = (0..first.len().max(second.len())).find(|at| first.get(*at) != second.get(*at))?;
    let name = |calls: &[CallHash]| calls.get(at).map(|call| call_name(call.number));
    let how = match (name(first), name(second)) {
        (Some(one), Some(other)) if one == other => format!("they reach {one} by different code"),
        (Some(one), Some(other)) => format!("one calls {one}, and the other {other}"),
        (one, other) => format!("only one goes on to call {}", one.or(other)?),
    };
    Some(format!("the runs part before their call {}: {how}", at + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_call_that_differs_is_named() {
        let run = [[0, 7], [1, 8]].map(CallHash::new);
        let against = |other: &[[u64; 2]]| {
            let other: Vec<_> = other.iter().copied().map(CallHash::new).collect();
            divergence(&run, &other)
        };
        assert_eq!(against(&[[0, 7], [1, 8]]), None);
        for (other, how) in [
            (&[[0, 7], [1, 9]][..], "they reach write by different code"),
            (&[[0, 7], [3, 8]], "one calls write, and the other close"),
            (&[[0, 7]], "only one goes on to call write"),
        ] {
            let expected = format!("the runs part before their call 2: {how}");
            assert_eq!(against(other), Some(expected));
        }
    }
}
