//! A C reproducer that the user brings: one that trapline wrote, or anyone else's.

use std::path::Path;
use std::time::Duration;

use regex::bytes::Regex;
use store::Reproduced;

use crate::repro::{Header, from_phrases};
use crate::standalone::{self, Binary, CONFIRMATION, GUEST_NOTE};
use crate::{Error, Result};

/// Longer than the kernel's detector of hung tasks takes.
const USUAL_TIME: Duration = Duration::from_secs(60);
/// On top of that, for its scans for leaks.
const SCAN_TIME: Duration = Duration::from_secs(120);
const SIGNATURE: &str = "Written by trapline.";

pub struct CFile {
    pub binary: Binary,
    /// What its opening comment says. That of someone else's is the default.
    pub header: Header,
    /// trapline wrote it, so it ends by itself.
    pub is_ours: bool,
    /// Kernel options without which its calls are not made as they were.
    pub options: Vec<String>,
    /// When it is killed.
    pub limit: Duration,
}

impl CFile {
    /// syzbot's hold whole disk images.
    pub const MAX_MEBIBYTES: u64 = 64;

    /// By its name, or by its `main`, since a download may have any name.
    pub fn is_one(path: &Path, bytes: &[u8]) -> bool {
        let main = pattern(r"(?m)^(?:int|void)\s+main\s*\(");
        path.extension().is_some_and(|it| it == "c") || main.is_match(bytes)
    }

    /// Nothing of it runs on this machine.
    pub fn compile(path: &Path, source: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(source);
        let comment = own_comment(&text);
        let header = header(&comment)
            .map_err(|why| Error::bad_input(format!("{}: {why}", path.display())))?;
        let needs = (comment.iter()).filter_map(|it| it.strip_prefix("The kernel needs "));
        let options = needs.filter_map(|it| it.split([',', '.']).next());
        let linger = pattern(r"\tnap\((\d+)\);\s+return 0;").captures(source);
        let linger = linger.and_then(|it| str::from_utf8(&it[1]).ok()?.parse().ok());
        let scans = SCAN_TIME * u32::from(header.needs.guest.leaks);
        Ok(Self {
            binary: standalone::compile_file(path, source)?,
            header,
            is_ours: !comment.is_empty() || text.contains(&format!("\"{CONFIRMATION}\"")),
            options: options.map(|it| format!("CONFIG_{it}")).collect(),
            limit: USUAL_TIME + scans + Duration::from_micros(linger.unwrap_or(0)),
        })
    }

    pub fn arguments(&self) -> &'static [&'static str] {
        if self.is_ours { &[CONFIRMATION] } else { &[] }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a built-in pattern is well formed")
}

/// The lines of the comment that trapline opened it with. A note or a licence may stand above that.
fn own_comment(text: &str) -> Vec<&str> {
    let Some(at) = text.find(SIGNATURE) else {
        return Vec::new();
    };
    let comment = &text[text[..at].rfind("/*").map_or(at, |start| start + 2)..];
    let lines = comment
        .split("*/")
        .next()
        .unwrap_or_default()
        .trim()
        .lines();
    Vec::from_iter(lines.map(|it| it.trim().trim_start_matches('*').trim()))
}

fn header(comment: &[&str]) -> Result<Header, String> {
    let mut header = Header::default();
    if let [title, "", ..] = comment {
        header.title = Some((*title).into());
    }
    for line in comment {
        if let Some(phrases) = line.strip_prefix(GUEST_NOTE) {
            header.needs.guest = from_phrases(phrases)
                .ok_or_else(|| format!("cannot read the guest's options in `{line}`"))?;
        } else if let ["It", "did", "so", "in", hits, "of", tries, ..] =
            Vec::from_iter(line.split(' '))[..]
            && let (Ok(hits), Ok(tries)) = (hits.parse(), tries.parse())
            && hits <= tries
        {
            header.reproduced = Some(Reproduced { hits, tries });
        }
    }
    Ok(header)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use vm::{GuestOptions, Sandbox};

    use super::*;

    fn comment(note: &str) -> String {
        format!(
            "/* A licence. */\r\n/*\r\n * WARNING in f\r\n *\r\n * {SIGNATURE} More.\r\n \
             * It did so in 9 of 10 fresh guests, on Linux 6.12.\r\n * {note}\r\n */\r\nint a;"
        )
    }

    #[test]
    fn the_opening_comment_gives_back_the_title_the_count_and_the_guest() {
        let guest = GuestOptions {
            cpus: 2,
            memory_megabytes: 512,
            append: vec!["a=1 b".into(), "7".into()],
            devices: vec!["edu".into()],
            modules: vec!["/my modules/a.ko".into(), "b.ko".into()],
            setup: Some("/prepare".into()),
            blind: true,
            sandbox: Sandbox::Namespace,
            hang_seconds: 9,
            leaks: true,
            ..GuestOptions::default()
        };
        let text = comment(&standalone::guest_note(&guest).unwrap());
        let header = header(&own_comment(&text)).unwrap();
        assert_eq!(header.title.unwrap(), "WARNING in f");
        assert_eq!(header.reproduced, Some(Reproduced { hits: 9, tries: 10 }));
        assert_eq!(header.needs.guest, guest);
    }

    #[test]
    fn a_comment_can_name_nothing_but_the_guest() {
        for flags in ["--console-log /a", "--console_log /a", "--cpus many", "2"] {
            let text = comment(&format!("{GUEST_NOTE}{flags}"));
            assert!(header(&own_comment(&text)).is_err(), "{flags}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_comment_gives_an_error_or_a_header(
            damage in prop::collection::vec((0..150_usize, prop::sample::select(b"*/- \n9\xff")), 0..6),
        ) {
            let mut bytes = comment(&format!("{GUEST_NOTE}--cpus 2 --blind")).into_bytes();
            damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            if let Ok(header) = header(&own_comment(&String::from_utf8_lossy(&bytes))) {
                prop_assert!(header.reproduced.is_none_or(|it| it.hits <= it.tries));
            }
        }
    }
}
