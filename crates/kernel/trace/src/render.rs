//! Writes steps as a program: names their results, files, ports and memory, and makes their files.

use std::fmt::Write;

use syzlang::Target;

use crate::fit::{AREA_BYTES, FIRST_PORT, STAND_IN_PATH};
use crate::follow::paths::{FileKind, Paths, START};
use crate::graph::{Graph, HOLE, Hole, NodeId, ObjectId, PlaceId, StepId};

/// The upper half of the data area, which is for memory areas.
const AREAS_START: u64 = 0x7f00_0080_0000;
const AREAS: u64 = (8 << 20) / AREA_BYTES;
/// The last letter of each file's name. All names have one length, so no length depends on them.
const LETTERS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-";
/// Past this many calls, no more files are made.
const MAX_SETUP_CALLS: usize = 30;

pub struct Renderer<'a> {
    pub target: &'a Target,
    pub graph: &'a Graph,
    pub paths: &'a Paths,
}

/// One program that is being written.
#[derive(Default)]
struct Page {
    text: String,
    /// All that it names, each by its index.
    nodes: Vec<NodeId>,
    places: Vec<PlaceId>,
    mappings: Vec<Option<ObjectId>>,
    /// The nodes that a call has named so far.
    met: Vec<NodeId>,
    setup_calls: usize,
    /// Some call takes data from a file.
    reads: bool,
}

fn index_in<T: PartialEq>(all: &mut Vec<T>, wanted: T) -> usize {
    all.iter().position(|it| *it == wanted).unwrap_or_else(|| {
        all.push(wanted);
        all.len() - 1
    })
}

impl Renderer<'_> {
    pub fn render(&self, steps: &[StepId]) -> String {
        let steps = || steps.iter().map(|it| &self.graph.steps[*it]);
        let mut page = Page::default();
        for step in steps() {
            let name = self.target[step.call].base_name();
            page.reads |= name.contains("read")
                || matches!(name, "mmap" | "sendfile" | "splice" | "copy_file_range");
            for hole in &step.holes {
                if let Hole::Path { node, .. } = hole {
                    index_in(&mut page.nodes, *node);
                }
            }
        }
        for step in steps() {
            for hole in &step.holes {
                if let Hole::Path { node, existed, .. } = *hole {
                    self.meet(&mut page, node, existed);
                }
            }
            if let Some(variable) = step.result {
                let _ = write!(page.text, "r{} = ", 2 * variable);
            }
            let mut holes = step.holes.iter();
            for part in self.graph.texts[step.text].split(HOLE) {
                page.text += part;
                if let Some(hole) = holes.next() {
                    let filling = self.filling(&mut page, *hole);
                    page.text += &filling;
                }
            }
            page.text.push('\n');
        }
        page.text
    }

    /// Variables have the even names, and the files that are made first have the odd ones.
    fn filling(&self, page: &mut Page, hole: Hole) -> String {
        match hole {
            Hole::Use(variable) => format!("r{}", 2 * variable),
            Hole::Define(variable) => format!("<r{}=>0x0", 2 * variable),
            Hole::Path {
                node,
                base,
                is_sized,
                ..
            } => match self.path(page, node, base) {
                path if !is_sized => path,
                path if path.len() == STAND_IN_PATH.len() => format!("&AUTO='{path}\\x00'"),
                path => format!("&AUTO=ANY=[@ANYBLOB='{path}\\x00']"),
            },
            Hole::Port { place, constant } => {
                let port = FIRST_PORT + index_in(&mut page.places, place) as u16;
                let is_pinned = constant.is_some_and(|it| it != port);
                format!("{port}{}", if is_pinned { "!" } else { "" })
            }
            Hole::Area {
                mapping,
                offset,
                size,
            } => {
                let start = index_in(&mut page.mappings, mapping) as u64 % AREAS * AREA_BYTES;
                let address = AREAS_START + start + u64::from(offset);
                format!("&({address:#x}/{size:#x})=nil")
            }
        }
    }

    /// The folders between `base` and `node` that the program names, innermost first.
    fn folders(&self, page: &Page, node: NodeId, base: NodeId) -> Vec<NodeId> {
        if self.paths.kind(node) == FileKind::Socket {
            return Vec::new();
        }
        let between = (self.paths.ancestors(node)).take_while(|it| *it != base);
        between.filter(|it| page.nodes.contains(it)).collect()
    }

    fn path(&self, page: &mut Page, node: NodeId, base: NodeId) -> String {
        let folders = self.folders(page, node, base);
        let mut path = String::from(".");
        for part in folders.into_iter().rev().chain([node]) {
            path += "/file";
            path.push(LETTERS[index_in(&mut page.nodes, part) % LETTERS.len()].into());
        }
        path
    }

    /// Makes what was there before the trace, or before the steps that the program has.
    fn meet(&self, page: &mut Page, node: NodeId, existed: bool) {
        let folders = self.folders(page, node, START).into_iter().rev();
        for (node, existed) in folders.map(|it| (it, true)).chain([(node, existed)]) {
            if !page.met.contains(&node) {
                page.met.push(node);
                if existed && page.setup_calls < MAX_SETUP_CALLS {
                    self.make(page, node);
                }
            }
        }
    }

    fn make(&self, page: &mut Page, node: NodeId) {
        const CWD: &str = "0xffffffffffffff9c";
        let path = format!("&AUTO='{}\\x00'", self.path(page, node, START));
        let file = format!("r{}", 2 * page.met.len() + 1);
        let kind = self.paths.kind(node);
        let calls = match kind {
            FileKind::Folder => vec![("mkdirat", format!("{CWD}, {path}, 0x1ff"))],
            FileKind::Link => vec![("symlinkat", format!("&AUTO=AUTO, {CWD}, {path}"))],
            FileKind::Plain if page.reads => vec![
                ("openat", format!("{CWD}, {path}, 0x42, 0x1ff")),
                ("write", format!("{file}, &AUTO=''/8192, AUTO")),
                ("close", file.clone()),
            ],
            FileKind::Plain => vec![("mknodat", format!("{CWD}, {path}, 0x81ff, 0x0"))],
            FileKind::Socket => vec![("mknodat", format!("{CWD}, {path}, 0xc1ff, 0x0"))],
        };
        if (calls.iter()).any(|(name, _)| self.target.call_named(name).is_none()) {
            return;
        }
        page.setup_calls += calls.len();
        for (name, args) in calls {
            if name == "openat" {
                let _ = write!(page.text, "{file} = ");
            }
            let _ = writeln!(page.text, "{name}({args})");
        }
    }
}
