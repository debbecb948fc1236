//! Finding what a mutant takes over in each file: counters, their callbacks, and the allocator.

use env_protocol::probes::{COUNTER_BYTES, COUNTERS, MAX_EDGES, Site, Use};
use memchr::memmem;
use symbols::{Binary, Definition};

use super::module::Module;

/// The most counters that are read from a program built with AFL++.
const AFL_COUNTERS: u64 = 2 << 20;
/// How the routine starts that AFL's assembler adds to each source file: `lahf; seto al; mov rdx,`
/// and then the place of its pointer to the counters, relative to what follows.
const AFL_LOG: [&[u8]; 2] = [b"\x9f\x0f\x90\xc0\x48\x8b\x15", b"\x48\x85\xd2\x74"];

const ALLOCATOR: [(&str, Use); 11] = [
    ("malloc", Use::Malloc),
    ("calloc", Use::Calloc),
    ("realloc", Use::Realloc),
    ("free", Use::Free),
    ("memalign", Use::Memalign),
    ("aligned_alloc", Use::Memalign),
    ("posix_memalign", Use::PosixMemalign),
    ("valloc", Use::Valloc),
    ("pvalloc", Use::Pvalloc),
    ("malloc_usable_size", Use::UsableSize),
    ("malloc_trim", Use::Trim),
];

/// Its addresses are those that its file gives.
fn site_at(purpose: Use, address: u64) -> Site {
    Site {
        purpose: purpose as u64,
        address,
        ..Site::default()
    }
}

/// Where a site lies when its file is moved by `bias`.
pub(super) fn placed(site: &Site, bias: u64) -> Site {
    let is_ours = site.address == COUNTERS;
    Site {
        address: site.address.wrapping_add(if is_ours { 0 } else { bias }),
        extra: site.extra.wrapping_add(bias),
        ..*site
    }
}

#[derive(Default)]
pub(super) struct Found {
    pub sites: Vec<Site>,
    /// What gives it edges.
    pub edges: Option<&'static str>,
    pub sanitizer: bool,
    /// It has a `malloc` that is not the C library's.
    pub own_allocator: bool,
}

struct Symbols<'a> {
    module: &'a Module,
    binary: Binary<'a>,
    definitions: Vec<Definition<'a>>,
}

impl Symbols<'_> {
    fn address(&self, symbol: &str) -> Option<u64> {
        let found = self.definitions.iter().find(|it| it.symbol == symbol);
        found.map(|definition| definition.range.start)
    }

    /// A function whose start can be replaced. The padding after it counts as room.
    fn callback(&self, symbol: &str, purpose: Use) -> Option<Site> {
        let address = self.address(symbol)?;
        let last = address.checked_add(purpose.replaced() as u64 - 1)?;
        let follows = |it: &Definition| (address + 1..=last).contains(&it.range.start);
        let other = |at| (self.module.unwind.function(at)).is_some_and(|start| start != address);
        let fits = self.binary.section(".text")?.contains(&last)
            && !self.definitions.iter().any(follows)
            && !(address..=last).any(other);
        fits.then(|| site_at(purpose, address))
    }

    fn afl_pointers(&self) -> impl Iterator<Item = Site> {
        let code = self.module.code();
        memmem::find_iter(code, AFL_LOG[0]).filter_map(move |start| {
            let at = start + AFL_LOG[0].len();
            let (distance, rest) = code[at..].split_first_chunk()?;
            let next = self.module.region.address.wrapping_add(at as u64 + 4);
            let pointer = next.wrapping_add_signed(i32::from_le_bytes(*distance).into());
            (rest.starts_with(AFL_LOG[1])).then(|| site_at(Use::CounterPointer, pointer))
        })
    }
}

/// For each module, in order. Edges are numbered in that order too, after those of our own counters.
pub(super) fn find(modules: &[Module], heap_guard: bool) -> Vec<Found> {
    let files = modules.iter().map(|module| {
        let binary = Binary::parse(&module.bytes).ok()?;
        Some(Symbols {
            module,
            definitions: binary.definitions(),
            binary,
        })
    });
    let files: Vec<_> = files.collect();
    let any = |test: &dyn Fn(&Symbols) -> bool| files.iter().flatten().any(test);
    // AFL++ keeps the numbers of its counters in the guards.
    let guards = any(&|file| file.binary.section("__sancov_guards").is_some())
        && !any(&|file| file.address("__afl_area_ptr").is_some());
    let mut edges = COUNTER_BYTES;
    let found = files.iter().map(|file| match file {
        Some(file) => in_module(file, guards, heap_guard, &mut edges),
        None => Found::default(),
    });
    found.collect()
}

fn in_module(file: &Symbols, guards: bool, heap_guard: bool, edges: &mut u64) -> Found {
    let defines = |symbols: &[&str]| symbols.iter().any(|it| file.address(it).is_some());
    let mut found = Found {
        sanitizer: defines(&[
            "__asan_init",
            "__msan_init",
            "__tsan_init",
            "__sanitizer_set_report_path",
        ]),
        own_allocator: defines(&["malloc"]) && !file.module.is_glibc(),
        ..Found::default()
    };
    let mut counters = |site: Site, length: u64| {
        let (first, length) = (*edges, length.min(MAX_EDGES as u64 - *edges));
        *edges += length;
        Site {
            length: length as u32,
            first_edge: first as u32,
            ..site
        }
    };
    let mut add = |name, sites: Vec<Site>| {
        found.edges = found.edges.or((!sites.is_empty()).then_some(name));
        found.sites.extend(sites);
    };
    if let (Some(pointer), Some(extra)) = (
        file.address("__afl_area_ptr"),
        file.address("__afl_final_loc"),
    ) {
        let site = Site {
            extra,
            ..site_at(Use::AflCounters, pointer)
        };
        add("AFL++", vec![counters(site, AFL_COUNTERS)]);
    }
    let sections = ["__sancov_cntrs", "__sancov_bools"].into_iter();
    for section in sections.chain(guards.then_some("__sancov_guards")) {
        if let Some(range) = file.binary.section(section) {
            let site = site_at(Use::Counters, range.start);
            add(
                "SanitizerCoverage",
                vec![counters(site, range.end - range.start)],
            );
        }
    }
    let pointers = file.afl_pointers().collect();
    let callback = file.callback("__sanitizer_cov_trace_pc", Use::PcCallback);
    for (name, mut sites) in [
        ("AFL++", pointers),
        ("SanitizerCoverage", Vec::from_iter(callback)),
    ] {
        if !sites.is_empty() {
            sites.push(Site {
                length: COUNTER_BYTES as u32,
                ..site_at(Use::Counters, COUNTERS)
            });
        }
        add(name, sites);
    }
    if guards {
        let callback = file.callback("__sanitizer_cov_trace_pc_guard", Use::GuardCallback);
        found.sites.extend(callback);
    }
    if heap_guard && file.module.is_glibc() {
        for (symbol, purpose) in ALLOCATOR {
            // Two of the names may be one function.
            let address = file.address(symbol);
            let new = address.filter(|at| found.sites.iter().all(|site| site.address != *at));
            found.sites.extend(new.map(|at| site_at(purpose, at)));
        }
    }
    found
}
