//! Expands shell patterns among a guest's files.
//!
//! A guest answers only with the results of calls, so a folder's listing comes back through a
//! pseudo-call that returns its argument, a word at a time.

use base::text::safe_line;
use glob::{MatchOptions, Pattern};
use kernel_protocol::Effects;
use kernel_protocol::pseudo::Pseudo;
use kernel_protocol::step::{DATA_START, Encoding, MAX_CALLS, Operand, Step};
use vm::{CallResult, Request};

use super::prober::Prober;
use super::questions::{Question, write_name};
use crate::Result;

/// At each level of a pattern. The rest are left out.
const MOST_PATHS: usize = 4096;
/// Where in the data area a listing goes, and how much of it is read: about 2,000 names.
const LISTING: u32 = 4096;
const LISTING_BYTES: u32 = 64 << 10;
/// Two calls open and list the folder, and each of the others returns a word.
const LISTING_CALLS: usize = 2;
const WORDS_AT_ONCE: usize = MAX_CALLS - LISTING_CALLS;

/// The files that match, and no folders. As in the shell, `**` is no more than `*`.
pub fn expand(prober: &mut Prober<'_, '_>, patterns: &[String]) -> Result<Vec<Vec<u8>>> {
    let mut candidates = Vec::new();
    for pattern in patterns.iter().filter(|it| it.starts_with('/')) {
        let mut paths = vec![String::new()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            paths = descend(prober, &paths, part)?;
        }
        candidates.extend(paths);
    }
    candidates.sort();
    candidates.dedup();
    let as_folder = |path: &String| Question::Path(format!("{path}/").into());
    let errnos = prober.ask(&Vec::from_iter(candidates.iter().map(as_folder)))?;
    let files = (candidates.into_iter().zip(errnos)).filter(|it| it.1 == Some(libc::ENOTDIR));
    Ok(files.map(|(path, _)| path.into_bytes()).collect())
}

fn descend(prober: &mut Prober<'_, '_>, folders: &[String], part: &str) -> Result<Vec<String>> {
    let pattern = Pattern::new(&part.replace("**", "*")).ok();
    let Some(pattern) = pattern.filter(|_| part.contains(['*', '?', '['])) else {
        return Ok(folders.iter().map(|it| format!("{it}/{part}")).collect());
    };
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let mut paths = Vec::new();
    for (folder, listing) in folders.iter().zip(listings(prober, folders)?) {
        let matching = names(&listing).filter(|name| pattern.matches_with(name, options));
        paths.extend(matching.map(|name| format!("{folder}/{name}")));
    }
    paths.sort();
    paths.truncate(MOST_PATHS);
    Ok(paths)
}

/// What `getdents64` gives for each folder.
fn listings(prober: &mut Prober<'_, '_>, folders: &[String]) -> Result<Vec<Vec<u8>>> {
    let describe = |at: usize| format!("# a listing of {}/\n", safe_line(&folders[at]));
    let sizes = prober.run(folders.len(), |at| list(&folders[at], 0, 0), describe)?;
    let size = |calls: &[CallResult]| calls.get(1).filter(|it| it.succeeded())?.result;
    let mut pieces = Vec::new();
    for (at, calls) in sizes.iter().enumerate() {
        let words = size(calls).unwrap_or(0).min(LISTING_BYTES.into()) as usize / 8;
        let firsts = (0..words).step_by(WORDS_AT_ONCE);
        pieces.extend(firsts.map(|first| (at, first, WORDS_AT_ONCE.min(words - first))));
    }
    let request = |index: usize| {
        let (at, first, count) = pieces[index];
        list(&folders[at], first, count)
    };
    let results = prober.run(pieces.len(), request, |index| describe(pieces[index].0))?;
    let mut listings = vec![Vec::new(); folders.len()];
    for (&(at, ..), calls) in pieces.iter().zip(&results) {
        let words = calls.iter().skip(LISTING_CALLS);
        listings[at].extend(words.flat_map(|call| call.result.unwrap_or(0).to_le_bytes()));
    }
    Ok(listings)
}

/// Lists the folder, and returns `count` words of that from `first` on.
fn list(folder: &str, first: usize, count: usize) -> Request {
    let result = |slot: u8| Operand::Result {
        slot,
        fallback: u64::MAX,
        divide: 0,
        add: 0,
    };
    let call = |number: u32, [a, b, c]: [Operand; 3], slot: Option<u8>| {
        let none = Operand::Const(0);
        let args = [a, b, c, none, none, none];
        Step::Call { number, args, slot }
    };
    let effects = std::iter::repeat_n(Effects::NONE, LISTING_CALLS + count);
    Request::new(false, effects, |emit| {
        write_name(format!("{folder}/").as_bytes(), emit);
        let opening = [DATA_START, libc::O_DIRECTORY as u64, 0].map(Operand::Const);
        emit(call(libc::SYS_open as u32, opening, Some(0)));
        let (offset, length) = (LISTING, LISTING_BYTES);
        emit(Step::Zero { offset, length });
        let [to, size] = [DATA_START + u64::from(offset), length.into()].map(Operand::Const);
        emit(call(
            libc::SYS_getdents64 as u32,
            [result(0), to, size],
            None,
        ));
        let slots = 1..=count as u8;
        for (slot, word) in slots.clone().zip(first as u32..) {
            emit(Step::ReadResult {
                offset: offset + 8 * word,
                encoding: Encoding::Little { bytes: 8 },
                slot,
            });
        }
        for slot in slots {
            emit(call(
                Pseudo::CreateResource.number(),
                [result(slot); 3],
                None,
            ));
        }
    })
}

/// Ends at the first entry that makes no sense.
fn names(mut listing: &[u8]) -> impl Iterator<Item = &str> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let entries = std::iter::from_fn(move || {
        let length = u16::from_le_bytes(*listing.get(LENGTH_AT..)?.first_chunk()?);
        let entry;
        (entry, listing) = listing.split_at_checked(length.into())?;
        entry.get(NAME_AT..)?.split(|&byte| byte == 0).next()
    });
    let names = entries.filter_map(|name| std::str::from_utf8(name).ok());
    names.filter(|name| !matches!(*name, "" | "." | ".."))
}
