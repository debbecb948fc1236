//! The claims that programs had on other builds than the one in use.

use std::collections::{BTreeMap, HashMap};

use crate::Claim;
use crate::corpus::decode_standing;
use crate::database::{Database, Result};
use crate::table::{BUILDS, CLAIMS, int};

/// A state blob of one build, and the programs whose latest claims are of that build.
pub type EarlierClaims = (Vec<u8>, Vec<(u64, Vec<Claim>)>);

impl Database {
    pub fn earlier_claims(&self, in_use: u64, state: &str) -> Result<Vec<EarlierClaims>> {
        let mut used = HashMap::new();
        self.scan(&BUILDS, "", &[], |row| {
            used.insert(row.int(0), row.int(5));
            Ok(true)
        })?;
        let mut latest = BTreeMap::<u64, (u64, Vec<Claim>)>::new();
        let clause = "WHERE build != ? AND length(claims) > 0";
        self.scan(&CLAIMS, clause, &[int(in_use)], |row| {
            let (program, build) = (row.int(0), row.int(1));
            if (latest.get(&program)).is_none_or(|it| used.get(&it.0) < used.get(&build)) {
                latest.insert(program, (build, decode_standing(row).claims));
            }
            Ok(true)
        })?;
        let mut by_build = BTreeMap::<_, Vec<_>>::new();
        for (program, (build, claims)) in latest {
            by_build.entry(build).or_default().push((program, claims));
        }
        let mut all = Vec::new();
        for (build, programs) in by_build {
            all.extend(self.state(build, state)?.map(|bytes| (bytes, programs)));
        }
        Ok(all)
    }
}
