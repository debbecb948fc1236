//! A program for each location that the corpus claims.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use store::Reader;

/// A program that reaches some code. The lesser of two is the easier to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Witness {
    length: usize,
    pub id: u64,
}

pub struct Reach {
    /// A text lives only while it is the shortest for some location.
    claims: FxHashMap<u32, (Witness, Rc<str>)>,
}

impl Reach {
    pub fn read(reader: &Reader) -> base::Result<Self> {
        let mut claims = FxHashMap::<u32, (Witness, Rc<str>)>::default();
        reader.programs(|entry| -> base::Result<()> {
            let (id, length) = (entry.program.id, entry.program.text.len());
            let (witness, text) = (Witness { length, id }, Rc::<str>::from(entry.program.text));
            let active = entry.standing.filter(|it| it.dormant.is_none());
            for claim in active.iter().flat_map(|standing| &standing.claims) {
                if (claims.get(&claim.location())).is_none_or(|(held, _)| witness < *held) {
                    claims.insert(claim.location(), (witness, text.clone()));
                }
            }
            Ok(())
        })?;
        Ok(Self { claims })
    }

    pub fn locations(&self) -> impl Iterator<Item = (u32, Witness)> {
        (self.claims.iter()).map(|(location, (witness, _))| (*location, *witness))
    }

    /// By id. A program may come several times.
    pub fn texts(&self) -> impl Iterator<Item = (u64, &str)> {
        (self.claims.values()).map(|(witness, text)| (witness.id, &**text))
    }
}
