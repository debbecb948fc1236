//! Reads files: follows their directives, and hands each declaration to the parser.

use std::path::{Path, PathBuf};

use super::expand::{Macro, Mode};
use super::lexer::{Lexer, is_name};
use super::parser::{BODY, Parser};
use super::program::{File, FileId, Unit};
use super::{Program, Scope};

const PRELUDE: FileId = 0;
/// The largest headers of Linux, which list registers, have some 20 MiB.
const MAX_FILE_MEBIBYTES: u64 = 64;

/// The state of one `#if`.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Waiting,
    Done,
}

/// The tokens of a declaration that has not ended yet.
#[derive(Default)]
struct Pending<'a> {
    tokens: Vec<&'a str>,
    depth: usize,
    /// Where the last outermost parenthesis opened.
    parenthesis: usize,
    is_initialised: bool,
    /// Where a function's body starts.
    body: Option<usize>,
}

impl<'a> Pending<'a> {
    /// Returns whether the declaration is complete.
    fn push(&mut self, token: &'a str) -> bool {
        let at = self.tokens.len();
        self.tokens.push(token);
        match (token.as_bytes(), self.depth) {
            (b"(", 0) => (self.parenthesis, self.depth) = (at, 1),
            (b"{", 0) => {
                let before = |at: usize| at.checked_sub(1).map(|at| self.tokens[at]);
                let is_attribute = matches!(
                    before(self.parenthesis),
                    Some("__attribute__" | "__aligned")
                );
                if before(at) == Some(")") && !self.is_initialised && !is_attribute {
                    self.body = Some(at);
                }
                self.depth = 1;
            }
            (b"(" | b"{", _) => self.depth += 1,
            (b")" | b"}", _) => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0 && self.body.is_some();
            }
            (b"=", 0) => self.is_initialised = true,
            (b";", 0) => return true,
            _ => {}
        }
        false
    }
}

impl<'a> Program<'a> {
    pub(super) fn read_prelude(&mut self) {
        let scope = self.add_unit(Path::new(""), Vec::new());
        self.files[PRELUDE].is_library = true;
        self.read(include_str!("prelude.h"), PRELUDE, scope);
    }

    /// Reads a source file. `defines` is C that goes before it.
    pub fn read_unit(
        &mut self,
        path: &Path,
        include_folders: Vec<PathBuf>,
        defines: &str,
    ) -> base::Result<Scope> {
        let text = self.text_of(path)?;
        let scope = self.read_text(path, include_folders, defines);
        self.read(text, self.unit(scope).file, scope);
        Ok(scope)
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn read_text(&mut self, path: &Path, include_folders: Vec<PathBuf>, text: &str) -> Scope {
        let scope = self.add_unit(path, include_folders);
        self.reveal(PRELUDE, scope);
        self.packing_limits.clear();
        self.read_more(text, scope);
        scope
    }

    /// Reads `text` as if it stood at the end of a source file.
    pub fn read_more(&mut self, text: &str, scope: Scope) {
        self.read(self.arena.alloc_str(text), self.unit(scope).file, scope);
    }

    fn text_of(&self, path: &Path) -> base::Result<&'a str> {
        let bytes = base::file::read_bytes(path, MAX_FILE_MEBIBYTES)?;
        Ok(match str::from_utf8(&bytes) {
            Ok(text) => self.arena.alloc_str(text),
            Err(_) => self.arena.alloc_str(&String::from_utf8_lossy(&bytes)),
        })
    }

    fn add_file(&mut self, path: &Path) -> FileId {
        self.files.push(File {
            path: path.into(),
            includes: Vec::new(),
            is_library: self.include_folders.iter().any(|it| path.starts_with(it)),
        });
        self.files.len() - 1
    }

    fn add_unit(&mut self, path: &Path, include_folders: Vec<PathBuf>) -> Scope {
        let (file, scope) = (self.add_file(path), Scope(self.units.len()));
        self.units.push(Unit {
            file,
            sees: Vec::new(),
            part: path.parent().unwrap_or(path).into(),
            include_folders,
        });
        self.reveal(file, scope);
        scope
    }

    /// Lets a unit see a file, and all that the file includes.
    fn reveal(&mut self, file: FileId, scope: Scope) {
        let sees = &mut self.units[scope.0].sees;
        sees.resize(self.files.len(), false);
        let mut waiting = vec![file];
        while let Some(file) = waiting.pop() {
            if !std::mem::replace(&mut sees[file], true) {
                waiting.extend(&self.files[file].includes);
            }
        }
    }

    fn read(&mut self, text: &'a str, file: FileId, scope: Scope) {
        let (mut lexer, mut pending) = (Lexer::new(text), Pending::default());
        let (mut branches, mut is_live) = (Vec::new(), true);
        while let Some(token) = lexer.next() {
            if token == "#" {
                self.directive(&lexer.rest_of_line(), &mut branches, file, scope);
                is_live = branches.iter().all(|&it| it == Branch::Taken);
            } else if is_live && pending.push(token) {
                self.declare(std::mem::take(&mut pending), file, scope);
            }
        }
        self.declare(pending, file, scope);
    }

    fn declare(&mut self, pending: Pending<'a>, file: FileId, scope: Scope) {
        let all = pending.tokens;
        let (head, body) = all.split_at(pending.body.unwrap_or(all.len()));
        let mut tokens = self.expand(head, scope, Mode::Declaration);
        tokens.extend(pending.body.map(|_| BODY));
        Parser::new(self, &tokens, scope, file).definitions(body);
    }

    fn directive(&mut self, line: &[&'a str], open: &mut Vec<Branch>, file: FileId, scope: Scope) {
        let [word, rest @ ..] = line else { return };
        let is_live = open.iter().all(|&it| it == Branch::Taken);
        match (*word, open.last_mut()) {
            ("if" | "ifdef" | "ifndef", _) if !is_live => open.push(Branch::Done),
            ("if" | "ifdef" | "ifndef", _) => open.push(self.branch(word, rest, scope)),
            ("elif" | "else", Some(last @ Branch::Waiting)) => {
                *last = self.branch(word, rest, scope);
            }
            ("elif" | "else", Some(last)) => *last = Branch::Done,
            ("endif", _) => drop(open.pop()),
            ("pragma", _) if is_live && rest.first() == Some(&"pack") => {
                let limit = rest
                    .iter()
                    .find_map(|it| it.parse().ok().filter(|&it| it > 0));
                if !rest.contains(&"push") {
                    self.packing_limits.pop();
                }
                self.packing_limits
                    .extend((!rest.contains(&"pop")).then_some(limit));
            }
            ("include", _) if is_live => self.include(&rest.concat(), file, scope),
            ("define" | "undef", _) if is_live => {
                let Some(&name) = rest.first() else { return };
                if self.find_macro(name, scope).is_some_and(|it| it.is_pinned) {
                    return;
                }
                let is_library = self.files[file].is_library;
                let definition = (*word == "define")
                    .then(|| Macro::new(self.arena, rest, is_library, file == PRELUDE));
                self.macros.add(name, file, false, definition);
                if definition.is_some_and(|it| self.note_if_ioctl(it, scope)) {
                    self.ioctl_names.push((file, name));
                }
            }
            _ => {}
        }
    }

    fn branch(&mut self, word: &str, condition: &[&'a str], scope: Scope) -> Branch {
        let is_defined = |name| self.find_macro(name, scope).is_some();
        let holds = match (word, condition) {
            ("else", _) => true,
            ("ifdef", [name, ..]) => is_defined(name),
            ("ifndef", [name, ..]) => !is_defined(name),
            _ => {
                let (mut rest, mut tokens) = (condition, Vec::new());
                while let [first, after @ ..] = rest {
                    let (token, after) = match rest {
                        ["defined", "(", name, ")", after @ ..] | ["defined", name, after @ ..] => {
                            (if is_defined(name) { "1" } else { "0" }, after)
                        }
                        _ => (*first, after),
                    };
                    tokens.push(token);
                    rest = after;
                }
                let mut tokens = self.expand(&tokens, scope, Mode::Everything);
                for token in tokens.iter_mut().filter(|it| is_name(it)) {
                    *token = "0";
                }
                let condition = Parser::new(self, &tokens, scope, PRELUDE).expression();
                condition
                    .and_then(|it| self.constant(&it, scope))
                    .unwrap_or(0)
                    != 0
            }
        };
        if holds {
            Branch::Taken
        } else {
            Branch::Waiting
        }
    }

    fn include(&mut self, spelling: &str, from: FileId, scope: Scope) {
        let name = spelling.trim_matches(['"', '<', '>']);
        // Trace points are most of the macro text of a kernel, and no part of any interface.
        if name.starts_with("trace/") {
            return;
        }
        let beside = (self.files[from].path.parent())
            .filter(|_| spelling.starts_with('"'))
            .and_then(|folder| find([folder], name));
        let path = beside.or_else(|| {
            let known = self.library.entry(name.into());
            let known = known.or_insert_with(|| find(&self.include_folders, name));
            (known.clone()).or_else(|| find(&self.units[scope.0].include_folders, name))
        });
        let Some(path) = path else { return };
        let (file, text) = match self.by_path.get(&path) {
            Some(&file) => (file, None),
            None => {
                let text = self.text_of(&path).ok();
                let file = text.map(|_| self.add_file(&path));
                self.by_path.insert(path, file);
                (file, text)
            }
        };
        let Some(file) = file else { return };
        self.files[from].includes.push(file);
        self.reveal(file, scope);
        if let Some(text) = text {
            self.read(text, file, scope);
        }
    }
}

fn find(folders: impl IntoIterator<Item = impl AsRef<Path>>, name: &str) -> Option<PathBuf> {
    let mut paths = folders.into_iter().map(|it| it.as_ref().join(name));
    let path = paths.find(|path| path.is_file())?;
    Some(symbols::normal_path(&path.to_string_lossy()).into())
}
