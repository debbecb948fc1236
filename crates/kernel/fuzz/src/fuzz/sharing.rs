//! What the kernel half shares with a fleet.

use std::path::Path;
use std::sync::Arc;

use fleet::{Files, Half, Space, Unpacked};
use store::{Finding, Mode, Reader};

use crate::bugs::{self, Bugs, PLACES_FILE};
use crate::repro::PROGRAM_FILE;

/// The first occurrence's. They are kept or left out together.
const LOGS: [&str; 2] = ["console-1.log", "programs-1.txt"];
/// Not `repro.prog`, which `repro` would take for its own work.
const PEER_PROGRAM_FILE: &str = "peer-repro.prog";
/// The keys of a reproducer's header that name nothing on the host, and change nothing about QEMU.
const HARMLESS_KEYS: [&str; 8] = [
    "derived",
    "title",
    "place",
    "reproduced",
    "kernel",
    "rounds",
    "wait-ms",
    "worker",
];

#[derive(Default)]
pub struct KernelHalf(pub(super) Arc<Bugs>);

impl KernelHalf {
    /// For the campaign in `dir`, which need not exist yet.
    pub fn new(dir: &Path) -> Self {
        let findings = Reader::open(dir).and_then(|reader| reader.findings());
        Self(Arc::new(Bugs::new(&findings.unwrap_or_default())))
    }
}

impl Half for KernelHalf {
    fn mode(&self) -> Mode {
        Mode::Kernel
    }

    fn space(&self) -> Space {
        Space::kernel()
    }

    fn is_program(&self, text: &str) -> bool {
        let is_call = |line: &str| !line.is_empty() && !line.starts_with('#');
        let is_odd = |c: char| c.is_control() && !c.is_ascii_whitespace();
        text.lines().map(str::trim).any(is_call) && !text.contains(is_odd)
    }

    fn pack(&self, finding: &Finding, is_news: bool) -> Files {
        let names = LOGS
            .into_iter()
            .filter(|_| is_news)
            .chain([PROGRAM_FILE, PLACES_FILE]);
        let read = |name: &str| Some((name.to_owned(), finding.attachment(name).ok()??));
        names.filter_map(read).collect()
    }

    fn own_title(&self, title: &str, report: &str, files: &Files) -> String {
        let places = files.get(PLACES_FILE).map(String::as_str);
        self.0
            .adopt(title, &bugs::sites(title, places, || report.into()))
    }

    fn unpack(&self, mut files: Files) -> Option<Unpacked> {
        let logs = LOGS.map(|name| Some((name, files.remove(name)?)));
        let logs: Option<Vec<_>> = logs.into_iter().collect();
        let places = files.remove(PLACES_FILE).map(|text| (PLACES_FILE, text));
        let reproducer = files.get(PROGRAM_FILE).map(|text| defused(text));
        Some(Unpacked {
            files: logs.into_iter().flatten().chain(places).collect(),
            reproducer: reproducer.map(|text| (PEER_PROGRAM_FILE, text)),
        })
    }
}

/// A header can name the host's files and QEMU's devices, so a peer's becomes a plain comment.
fn defused(text: &str) -> String {
    let line = |line: &str| {
        let comment = line.trim().strip_prefix('#').map(str::trim);
        match comment.and_then(|it| it.split_once(':')) {
            Some((key, value)) if !HARMLESS_KEYS.contains(&key) => {
                format!("# the peer's {key}:{value}\n")
            }
            _ => format!("{line}\n"),
        }
    };
    // It must split into the lines that its reader will see, or a lone `\r` could hide one.
    base::file::plain_text(text).lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repro::{Header, Needs};

    #[test]
    fn a_peers_bug_does_not_join_another_of_its_title() {
        let (half, title) = (KernelHalf::default(), "WARNING in f");
        let report = |line| {
            format!(
                "WARNING: CPU: 0 PID: 1 at a.c:{line} f+0x{line}/0x9\nRIP: 0010:f+0x{line}/0x9\n"
            )
        };
        let own_title = |line| half.own_title(title, &report(line), &Files::new());
        assert_eq!(
            [1, 2, 1].map(own_title),
            [title, "WARNING in f (a.c:2)", title]
        );

        let places = serde_json::json!(bugs::sites(title, None, || report(2)));
        let files = Files::from([(PLACES_FILE.into(), places.to_string())]);
        assert_eq!(half.own_title(title, "", &files), "WARNING in f (a.c:2)");
    }

    #[test]
    fn a_peers_reproducer_names_no_file_or_device_and_takes_no_name_of_ours() {
        let text = "# trapline reproducer 1\n# title: a bug\n  #guest: {\"setup\":\"/a\"}\r\n\
                    #  descriptions: [\"/b\"]\n# rounds: 7\nsync()\n";
        let sent = Header::parse(text).unwrap().unwrap();
        assert!(sent.needs.guest.setup.is_some() && !sent.descriptions.is_empty());

        let names = [
            PROGRAM_FILE,
            "../escape",
            "origin-1.json",
            "repro.c",
            LOGS[1],
        ];
        let files = Files::from(names.map(|name| (name.into(), text.into())));
        let Unpacked { files, reproducer } = KernelHalf::default().unpack(files).unwrap();
        let (name, text) = reproducer.unwrap();
        assert_eq!((files, name), (Vec::new(), PEER_PROGRAM_FILE));
        let expected = Header {
            title: Some("a bug".into()),
            needs: Needs {
                rounds: 7,
                ..Needs::default()
            },
            ..Header::default()
        };
        assert_eq!(Header::parse(&text).unwrap(), Some(expected));
        assert!(text.contains("\"/a\"") && text.ends_with("\nsync()\n"));
        assert_eq!(
            defused("# title: a\r# guest: {}\n"),
            "# title: a\n# the peer's guest: {}\n"
        );
    }
}
