//! A program or library: its bytes, its names and its unwind table.

use std::ops::Range;

use env_protocol::probes::Alarm;
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use symbols::Binary;
use symbols::unwind::UnwindTable;

use super::alarms;
use super::locations::Region;

/// Without prefixes.
const MAX_CALL_BYTES: usize = 7;

/// The starts of the file names of the loader and of the runtimes of languages and sanitizers.
const RUNTIMES: [&str; 24] = [
    "ld-linux",
    "ld-musl",
    "ld-2.",
    "libc.so",
    "libc-2.",
    "libm.so",
    "libm-2.",
    "libmvec.",
    "libdl.",
    "librt.",
    "libpthread",
    "libresolv",
    "libgcc_s",
    "libatomic.",
    "libstdc++",
    "libc++",
    "libunwind",
    "libasan",
    "libubsan",
    "liblsan",
    "libtsan",
    "libhwasan",
    "libclang_rt",
    "libjemalloc",
];

/// How the symbols of sanitizers and of AFL++'s runtime start, once any C++ prefix is gone.
const TOOLS: [&str; 10] = [
    "__asan",
    "__lsan",
    "__msan",
    "__tsan",
    "__ubsan",
    "__sanitizer",
    "__sancov",
    "__intercept",
    "___intercept",
    "__afl_",
];

/// Whether a symbol, mangled or not, belongs to instrumentation.
pub(crate) fn is_tool(symbol: &str) -> bool {
    let nested = symbol.strip_prefix("_ZN").unwrap_or(symbol);
    let name = nested.trim_start_matches(|it: char| it.is_ascii_digit() || "KL".contains(it));
    TOOLS.iter().any(|tool| name.starts_with(tool))
}

pub(crate) struct Module {
    pub region: Region,
    /// The file's name in ASCII. Stored titles hold it, so its escapes must not change.
    pub name: String,
    pub bytes: Vec<u8>,
    pub unwind: UnwindTable,
    pub entry: u64,
    /// By the start of their functions.
    pub alarms: Vec<(u64, Alarm)>,
    /// In order of address, with one name for each.
    functions: Vec<(Range<u64>, Box<str>)>,
}

impl Module {
    pub fn new(region: Region, bytes: Vec<u8>) -> Self {
        let binary = Binary::parse(&bytes).ok();
        let mut functions = binary.as_ref().map(Binary::definitions).unwrap_or_default();
        functions.retain(|it| it.is_code && !it.range.is_empty());
        // Of its aliases, a function is known by a sanitizer's, or else by the plainest.
        functions.sort_by_key(|it| {
            let plainness = (it.symbol.starts_with('_'), it.symbol.len(), it.symbol);
            (it.range.start, !is_tool(it.symbol), plainness)
        });
        functions.dedup_by_key(|it| it.range.start);
        let name = region.path.file_name().unwrap_or_default();
        let mut module = Self {
            name: name.as_encoded_bytes().escape_ascii().to_string(),
            unwind: binary
                .as_ref()
                .map(Binary::unwind_table)
                .unwrap_or_default(),
            entry: binary.as_ref().map_or(0, Binary::entry),
            functions: (functions.into_iter())
                .map(|it| (it.range, it.symbol.into()))
                .collect(),
            alarms: Vec::new(),
            region,
            bytes: Vec::new(),
        };
        module.alarms = (binary.map(|it| alarms::find(&module, &it))).unwrap_or_default();
        Self { bytes, ..module }
    }

    /// Of the functions whose symbols are wanted.
    pub fn starts_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<u64> {
        let found = self.functions.iter().filter(|(_, symbol)| wanted(symbol));
        found.map(|(range, _)| range.start).collect()
    }

    pub fn is_runtime(&self) -> bool {
        !self.region.is_program && RUNTIMES.iter().any(|start| self.name.starts_with(start))
    }

    pub fn is_glibc(&self) -> bool {
        self.name == "libc.so.6" || self.name.starts_with("libc-2.")
    }

    /// Its code as the file has it.
    pub fn code(&self) -> &[u8] {
        let Range { start, end } = self.region.in_file;
        (self.bytes.get(start as usize..end as usize)).unwrap_or_default()
    }

    /// Whether a call could have its last byte at this address.
    pub fn ends_call(&self, address: u64) -> bool {
        let end = address.wrapping_sub(self.region.address) as usize;
        let code = self.code().get(..=end).unwrap_or_default();
        (2..=MAX_CALL_BYTES.min(code.len())).any(|length| {
            let bytes = &code[code.len() - length..];
            let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
            instruction.mnemonic() == Mnemonic::Call && instruction.len() == length
        })
    }

    pub fn symbol(&self, address: u64) -> Option<&str> {
        let after = (self.functions).partition_point(|(range, _)| range.start <= address);
        let (range, symbol) = self.functions.get(after.checked_sub(1)?)?;
        range.contains(&address).then_some(symbol)
    }

    /// The start of the function that holds an address, or failing that the address.
    pub fn function(&self, address: u64) -> u64 {
        self.unwind.function(address).unwrap_or(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instrumentation_is_known_by_its_symbols() {
        for symbol in [
            "__asan_report_load1",
            "_ZN11__sanitizer3DieEv",
            "_ZNK6__asan5Chunk3EndEv",
        ] {
            assert!(is_tool(symbol), "{symbol}");
        }
        for symbol in ["sanitize", "_ZN6parser6__asanEv", "main"] {
            assert!(!is_tool(symbol), "{symbol}");
        }
    }
}
