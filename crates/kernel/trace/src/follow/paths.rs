//! The tree of the paths that a trace names. Those under /dev, /proc and /sys stay as they are, and
//! each program gives the others names in its working folder.

use rustc_hash::FxHashMap;

use super::{Importer, Notes, Process, noise};
use crate::fit::{Mark, STAND_IN_PATH};
use crate::graph::{Hole, NodeId, ObjectId, StepId, VariableId};
use crate::{LeftOut, Traced};

const ROOT: NodeId = 0;
/// The working folder in which the trace began.
pub const START: NodeId = 1;
/// What lies deeper counts as a sibling of its folder.
const MAX_DEPTH: usize = 64;
const CWD: u64 = libc::AT_FDCWD as u64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FileKind {
    #[default]
    Plain,
    Folder,
    Link,
    Socket,
}

#[derive(Default)]
struct Node {
    parent: NodeId,
    depth: usize,
    kind: FileKind,
    /// The whole path, of one that a guest has too.
    kept: Option<Vec<u8>>,
    object: Option<ObjectId>,
    /// It is a folder that is open or watched, so what happens in it bears on it.
    is_observed: bool,
    /// The step that mounted something on it.
    mount: Option<StepId>,
}

pub struct Paths {
    nodes: Vec<Node>,
    children: FxHashMap<(NodeId, Vec<u8>), NodeId>,
    opened: FxHashMap<VariableId, NodeId>,
}

/// What a call does with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Reads,
    Changes,
    Makes,
    /// The flags are the next argument.
    Opens,
    /// It becomes a link's content, and need not exist.
    Quotes,
}

/// The index of each path, whether the argument before it is its folder, and its use.
fn path_arguments(name: &str) -> &'static [(usize, bool, Use)] {
    use Use::*;
    match name {
        "open" => &[(0, false, Opens)],
        "openat" | "openat2" => &[(1, true, Opens)],
        "stat" | "lstat" | "statfs" | "access" | "readlink" | "chdir" | "getxattr"
        | "lgetxattr" | "listxattr" | "llistxattr" => &[(0, false, Reads)],
        "newfstatat" | "statx" | "faccessat" | "faccessat2" | "readlinkat"
        | "name_to_handle_at" | "open_tree" => &[(1, true, Reads)],
        "inotify_add_watch" => &[(1, false, Reads)],
        "fanotify_mark" => &[(4, true, Reads)],
        "truncate" | "rmdir" | "unlink" | "chmod" | "chown" | "lchown" | "utime" | "utimes"
        | "setxattr" | "lsetxattr" | "removexattr" | "lremovexattr" | "chroot" | "umount2"
        | "acct" | "swapon" | "swapoff" => &[(0, false, Changes)],
        "unlinkat" | "fchmodat" | "fchmodat2" | "fchownat" | "futimesat" | "utimensat"
        | "mount_setattr" | "fspick" => &[(1, true, Changes)],
        "mount" | "quotactl" => &[(1, false, Changes)],
        "creat" | "mkdir" | "mknod" => &[(0, false, Makes)],
        "mkdirat" | "mknodat" => &[(1, true, Makes)],
        "rename" | "link" => &[(0, false, Changes), (1, false, Makes)],
        "renameat" | "renameat2" | "linkat" => &[(1, true, Changes), (3, true, Makes)],
        "symlink" => &[(0, false, Quotes), (1, false, Makes)],
        "symlinkat" => &[(0, false, Quotes), (2, true, Makes)],
        "pivot_root" => &[(0, false, Changes), (1, false, Changes)],
        "move_mount" => &[(1, true, Changes), (3, true, Changes)],
        _ => &[],
    }
}

impl Default for Paths {
    fn default() -> Self {
        let root = Node {
            kept: Some(b"/".into()),
            ..Node::default()
        };
        Self {
            nodes: vec![root, Node::default()],
            children: FxHashMap::default(),
            opened: FxHashMap::default(),
        }
    }
}

impl Paths {
    pub fn kind(&self, node: NodeId) -> FileKind {
        self.nodes[node].kind
    }

    /// From its folder upwards.
    pub fn ancestors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let parent = |node: &NodeId| (*node != ROOT).then(|| self.nodes[*node].parent);
        std::iter::successors(parent(&node), parent)
    }

    pub(super) fn forget_names(&mut self) {
        self.children.clear();
        self.nodes[START] = Node::default();
    }

    pub(super) fn note_open(&mut self, variable: VariableId, node: Option<NodeId>) {
        self.opened.extend(node.map(|node| (variable, node)));
    }

    /// Learns the absolute path of the first working folder, so that both names lead to one file.
    pub(super) fn locate(&mut self, folder: NodeId, path: &[u8]) {
        if let Some(slash) = path.iter().rposition(|it| *it == b'/')
            && folder == START
        {
            let parent = self.resolve(ROOT, &path[..slash]);
            let name = (parent, path[slash + 1..].into());
            self.children.entry(name).or_insert(START);
        }
    }

    fn resolve(&mut self, from: NodeId, path: &[u8]) -> NodeId {
        let start = if path.starts_with(b"/") { ROOT } else { from };
        (path.split(|it| *it == b'/')).fold(start, |node, name| match name {
            b"" | b"." => node,
            b".." if node != START => self.nodes[node].parent,
            _ if self.nodes[node].depth >= MAX_DEPTH => self.child(self.nodes[node].parent, name),
            _ => self.child(node, name),
        })
    }

    fn child(&mut self, parent: NodeId, name: &[u8]) -> NodeId {
        let nodes = &mut self.nodes;
        *(self.children.entry((parent, name.into()))).or_insert_with(|| {
            nodes[parent].kind = FileKind::Folder;
            let kept = match (nodes[parent].kept.as_deref(), name) {
                (Some(b"/"), b"dev" | b"proc" | b"sys") => Some([b"/", name].concat()),
                (None | Some(b"/"), _) | (Some(b"/dev"), b"shm") => None,
                (Some(b"/proc"), _) if name.iter().all(u8::is_ascii_digit) => {
                    Some(b"/proc/self".into())
                }
                (Some(folder), _) => Some([folder, b"/", name].concat()),
            };
            nodes.push(Node {
                parent,
                depth: nodes[parent].depth + 1,
                kept,
                ..Node::default()
            });
            nodes.len() - 1
        })
    }
}

impl Importer<'_> {
    pub(super) fn rewrite_paths(
        &mut self,
        process: &mut Process,
        call: &mut Traced,
        notes: &mut Notes,
    ) -> Result<(), LeftOut> {
        let opened = self.opened_node(process, call.args[0]);
        match (&*call.name, call.errno()) {
            ("getcwd", 0) => (self.paths).locate(process.folder, call.memory.text(call.args[0])),
            ("fchdir" | "getdents" | "getdents64", 0) => {
                if let Some(node) = opened {
                    self.paths.nodes[node].kind = FileKind::Folder;
                }
            }
            // The source of a bind mount is a path, and that of most others a mere word.
            ("mount", _) if call.memory.text(call.args[0]).contains(&b'/') => {
                self.rewrite_path(process, call, notes, (0, false, Use::Reads))?;
            }
            _ => {}
        }
        for argument in path_arguments(&call.name) {
            self.rewrite_path(process, call, notes, *argument)?;
        }
        // Every path is resolved here, so a program stays in its working folder.
        let folder = match &*call.name {
            "chdir" => notes.node,
            "fchdir" => opened,
            _ => return Ok(()),
        };
        if call.result == 0 {
            process.folder = folder.unwrap_or(process.folder);
        }
        Err(LeftOut::Process)
    }

    fn opened_node(&self, process: &Process, number: u64) -> Option<NodeId> {
        let origin = self.graph.variables[process.variable(number)?].origin;
        self.paths.opened.get(&origin).copied()
    }

    fn rewrite_path(
        &mut self,
        process: &Process,
        call: &mut Traced,
        notes: &mut Notes,
        (index, has_folder, how): (usize, bool, Use),
    ) -> Result<(), LeftOut> {
        let path = call.memory.text(call.args[index]).to_vec();
        if path.is_empty() {
            return Ok(());
        }
        let flags = match (how, &*call.name) {
            (Use::Opens, "openat2") => call.memory.word(call.args[2], 0) as i32,
            (Use::Opens, _) => call.args[index + 1] as i32,
            _ => 0,
        };
        let writes = flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0;
        let changes = writes || matches!(how, Use::Changes | Use::Makes);
        if !changes && noise::is_library_file(&path) {
            return Err(LeftOut::Startup);
        }
        let has_descriptor = has_folder && call.args[index - 1] as i32 != libc::AT_FDCWD;
        let folder = has_descriptor.then(|| self.opened_node(process, call.args[index - 1]));
        let node = (self.paths).resolve(folder.flatten().unwrap_or(process.folder), &path);
        notes.node = Some(node);
        let kept = self.paths.nodes[node].kept.clone();
        let base = match folder {
            Some(Some(base)) if node == base && kept.is_none() => base,
            Some(Some(base))
                if kept.is_none() && self.paths.ancestors(node).any(|it| it == base) =>
            {
                base
            }
            // The descriptor is of no known folder, such as a new mount's. It stays.
            Some(None) if !path.starts_with(b"/") => process.folder,
            _ => {
                if has_folder {
                    call.args[index - 1] = CWD;
                }
                START
            }
        };
        if let Some(kept) = kept {
            return keep_path(call, notes, (index, how), kept, writes);
        }

        let creates = how == Use::Makes || flags & libc::O_CREAT != 0;
        let existed = match call.errno() {
            _ if how == Use::Quotes => self.paths.nodes[node].object.is_some(),
            libc::EEXIST => true,
            libc::ENOENT => false,
            _ if call.name == "renameat2"
                && call.args[4] & u64::from(libc::RENAME_EXCHANGE) != 0 =>
            {
                true
            }
            _ => !creates,
        };
        let name = if node == base { b"." } else { STAND_IN_PATH };
        call.args[index] = call.memory.add(&[name, b"\0"].concat());
        if node != base {
            let hole = Hole::Path {
                node,
                base,
                existed,
                is_sized: false,
            };
            notes.marks.push(Mark::Path(call.args[index], hole));
        }
        self.learn_kind(call, node, flags);
        self.relate(notes, node, flags);
        Ok(())
    }

    fn learn_kind(&mut self, call: &Traced, node: NodeId, flags: i32) {
        let node = &mut self.paths.nodes[node];
        let is_watch = matches!(&*call.name, "inotify_add_watch" | "fanotify_mark");
        node.is_observed |= is_watch || flags & libc::O_DIRECTORY != 0;
        node.kind = match (&*call.name, call.errno()) {
            ("mkdir" | "mkdirat", 0)
            | ("rmdir" | "chdir" | "chroot" | "mount", 0)
            | (_, libc::EISDIR | libc::ENOTEMPTY) => FileKind::Folder,
            ("unlinkat", 0) if call.args[2] != 0 => FileKind::Folder,
            (_, 0) if flags & libc::O_DIRECTORY != 0 => FileKind::Folder,
            ("readlink" | "readlinkat", 0) => FileKind::Link,
            _ => node.kind,
        };
    }

    fn object_of(&mut self, node: NodeId) -> ObjectId {
        *(self.paths.nodes[node].object).get_or_insert_with(|| self.graph.new_object())
    }

    fn relate(&mut self, notes: &mut Notes, node: NodeId, flags: i32) {
        let object = self.object_of(node);
        notes.changed.push(object);
        // `O_TMPFILE` names a folder, and opens a new file.
        if flags & libc::O_TMPFILE != libc::O_TMPFILE {
            notes.opened = Some(object);
        }
        let folder = &self.paths.nodes[self.paths.nodes[node].parent];
        notes
            .changed
            .extend(folder.object.filter(|_| folder.is_observed));
        let mount = (self.paths.ancestors(node)).find_map(|it| self.paths.nodes[it].mount);
        notes.needs.extend(mount);
    }

    pub(super) fn follow_mount(&mut self, call: &Traced, notes: &Notes, step: StepId) {
        if let (Some(node), 0) = (notes.node, call.result) {
            let mount = &mut self.paths.nodes[node].mount;
            match &*call.name {
                "mount" | "move_mount" => *mount = mount.or(Some(step)),
                "umount2" => *mount = None,
                _ => {}
            }
        }
    }

    /// The node of a socket's address, with the object that holds its history.
    pub(super) fn socket_node(&mut self, process: &Process, path: &[u8]) -> (NodeId, ObjectId) {
        let mut node = self.paths.resolve(process.folder, path);
        if node <= START {
            node = self.paths.child(START, b"");
        }
        self.paths.nodes[node].kind = FileKind::Socket;
        (node, self.object_of(node))
    }
}

/// A run undoes a change to a setting only if the call's description is for that setting. Any other
/// would last, and could stop the guest in a way that looks like a bug.
fn keep_path(
    call: &mut Traced,
    notes: &mut Notes,
    (index, how): (usize, Use),
    mut path: Vec<u8>,
    writes: bool,
) -> Result<(), LeftOut> {
    let stops_guest = path.ends_with(b"/sysrq-trigger") || path.starts_with(b"/dev/watchdog");
    if stops_guest || matches!(how, Use::Changes | Use::Makes) {
        return Err(LeftOut::Setting);
    }
    if writes && !path.starts_with(b"/dev/") {
        notes.needs_listing = Some(LeftOut::Setting);
    }
    if how == Use::Opens && call.name != "openat2" {
        call.args[index + 1] &= !(libc::O_CREAT | libc::O_TRUNC) as u64;
        call.args[index + 2] = 0;
    }
    path.push(0);
    call.args[index] = call.memory.add(&path);
    Ok(())
}
