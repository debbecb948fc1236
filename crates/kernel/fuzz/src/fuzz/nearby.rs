//! Which programs reached the code in focus on earlier builds, so that they are the first to run
//! on this one. Their claims are addresses of those builds, which may be gone. So a campaign keeps
//! where each build had its functions.

use std::collections::HashMap;
use std::io::Read;

use engine::EntryId;
use kbuild::Kernel;
use store::{Batch, Campaign, Claim, Scope};
use symbols::Function;
use vm::LOCATION_BASE;

use crate::{Focus, Result};

/// The lines of a `System.map` that are of code, compressed.
const FUNCTIONS: &str = "kernel-functions-1";
const MOST_BYTES: u64 = 256 << 20;

/// For the build in use.
pub fn keep_functions(campaign: &mut Campaign, kernel: &Kernel) -> Result<()> {
    if campaign.state(Scope::Build, FUNCTIONS)?.is_some() {
        return Ok(());
    }
    let map = kernel
        .symbol_map()
        .and_then(|it| symbols::read_map(&it).ok());
    let is_code = |line: &&str| [" t ", " T ", " W "].iter().any(|it| line.contains(it));
    let lines = map.iter().flat_map(|it| it.split_inclusive('\n'));
    let text = String::from_iter(lines.filter(|it| is_code(it) && !it.contains(" __pfx_")));
    let mut batch = Batch::default();
    let bytes = zstd::encode_all(text.as_bytes(), 1).unwrap_or_default();
    batch.states.push((Scope::Build, FUNCTIONS.into(), bytes));
    campaign.save(&batch)
}

/// How close each program came, where that is known and above 0.
pub fn closeness(campaign: &mut Campaign, focus: &Focus) -> Result<HashMap<EntryId, f32>> {
    let mut all = HashMap::new();
    for (bytes, programs) in campaign.earlier_claims(FUNCTIONS)? {
        let mut map = String::new();
        let decoder = zstd::Decoder::new(&bytes[..]);
        // What cannot be read costs only the order.
        let _ = decoder.and_then(|it| it.take(MOST_BYTES).read_to_string(&mut map));
        let functions = symbols::functions_of_map(&map);
        for (id, claims) in programs {
            let closest = of_claims(&claims, &functions, |it| focus.closeness_of(it));
            all.extend((closest > 0.0).then_some((id, closest)));
        }
    }
    Ok(all)
}

/// `closeness_of` gets `None` for code in a module.
fn of_claims(
    claims: &[Claim],
    functions: &[Function<'_>],
    closeness_of: impl Fn(Option<&str>) -> f32,
) -> f32 {
    let addresses = claims
        .iter()
        .map(|it| LOCATION_BASE | u64::from(it.location()));
    let each = addresses.map(|address| match Function::at(functions, address) {
        _ if address >= vm::FIRST_MODULE_BASE => closeness_of(None),
        Some(function) => closeness_of(Some(function.name())),
        None => 0.0,
    });
    each.fold(0.0, f32::max)
}
