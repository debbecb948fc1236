//! A recorded program's coverage. Each block is known by its start.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use store::Reader;
use symbols::{Binary, Blocks, DebugInfo, Elf, Function, Unit, demangle};

use super::collector::{Code, Collector};
use super::{Coverage, Reach, Sources, Witness, sources, unreadable};
use crate::Result;

const ADVICE: &str = "lines need a build with -g";
const NAMELESS: &str = "(outside any function)";

impl Coverage {
    /// `place` gives the ELF file and the address of a location that is a block. Sources are also
    /// looked for in `source_folder`.
    pub fn of_program<'p>(
        reader: &Reader,
        title: String,
        place: impl Fn(u32) -> Option<(&'p Path, u64)>,
        source_folder: Option<&Path>,
    ) -> Result<Self> {
        let (reach, mut collector) = (Reach::read(reader)?, Collector::default());
        if let Some(folder) = source_folder {
            collector.sources.search_in(sources::given_folder(folder)?);
        }
        let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (location, witness) in reach.locations() {
            if let Some((path, address)) = place(location) {
                files.entry(path).or_default().insert(address, witness);
            }
        }
        for (path, reached) in files {
            let elf = Elf::read(path).map_err(|cause| unreadable(path, cause))?;
            add(&mut collector, path, &elf, reached).map_err(|cause| unreadable(path, cause))?;
        }
        Ok(collector.finish(title, reach))
    }
}

fn add(
    collector: &mut Collector,
    path: &Path,
    elf: &Elf,
    reached: BTreeMap<u64, Witness>,
) -> symbols::Result<()> {
    let binary = elf.binary()?;
    let code = Code {
        path,
        debug: DebugInfo::load(&binary)?,
        reached,
    };
    collector.begin(&code, ADVICE);
    let starts = binary.block_starts();
    let within = |range: &Range<u64>| {
        let [first, end] = [range.start, range.end].map(|at| starts.partition_point(|it| *it < at));
        first..end.max(first)
    };
    let (mut is_owned, mut last_unit) = (vec![false; starts.len()], None);
    for (name, range) in functions(&binary) {
        let own = &starts[within(&range)];
        if own.is_empty() || is_owned[within(&range)].contains(&true) {
            continue;
        }
        is_owned[within(&range)].fill(true);
        if let Some(unit) = code.debug.as_ref().and_then(|it| it.unit_at(range.start))
            && last_unit.replace(unit.id()) != Some(unit.id())
        {
            allow_sources(&mut collector.sources, &unit);
        }
        let function = Function {
            symbol: &name,
            range: range.clone(),
            file: None,
        };
        let blocks =
            || Blocks::with_starts(binary.code(&function).unwrap_or_default(), range.start, own);
        collector.add(&code, &name, range.clone(), own, blocks)?;
    }
    for (start, _) in starts.iter().zip(is_owned).filter(|(_, owned)| !owned) {
        let witness = code.reached.get(start).copied();
        collector.without_lines(&code, NAMELESS).add(witness);
    }
    Ok(())
}

/// Those with a name come first. A stripped file's others are called by their address.
fn functions(binary: &Binary<'_>) -> Vec<(String, Range<u64>)> {
    let named = binary.definitions().into_iter().filter(|it| it.is_code);
    let named = named.map(|it| (demangle(it.symbol), it.range));
    let unwound = binary.unwind_ranges().into_iter();
    named
        .chain(unwound.map(|range| (format!("{:#x}", range.start), range)))
        .collect()
}

/// Allows the folder that holds both the file that was compiled, and the place where that was done.
fn allow_sources(sources: &mut Sources, unit: &Unit<'_, '_>) {
    let (path, built_in) = (
        unit.path().unwrap_or_default(),
        unit.folder().unwrap_or_default(),
    );
    let folders = || Path::new(&path).ancestors().skip(1);
    let shared = folders().find(|folder| Path::new(&built_in).starts_with(folder));
    let allowed = [folders().next(), Some(Path::new(&built_in)), shared];
    allowed
        .into_iter()
        .flatten()
        .for_each(|folder| sources.allow(folder));
}
