//! A program as the engine holds it.
//!
//! It is a tree while it runs, and through triage. Once it is saved only its text is kept, which
//! takes a fifth of the memory, and that is parsed when the program is needed again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use program::Program;
use syzlang::{CallId, Target};

/// Picks for mutation displace about 35 between two steps of minimising, so an entry that is
/// being minimised is parsed once in many steps.
const CACHED_TREES: usize = 1024;

/// Keeps the trees of the saved programs that were needed last.
pub struct TreeCache<'t> {
    target: &'t Target,
    trees: Mutex<VecDeque<Arc<Program>>>,
    warnings: Mutex<Vec<String>>,
}

impl<'t> TreeCache<'t> {
    pub fn new(target: &'t Target) -> Arc<Self> {
        Arc::new(Self {
            target,
            trees: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    /// One for each program whose text could not be read back.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.warnings))
    }

    fn keep(&self, tree: &Arc<Program>) -> Weak<Program> {
        let mut trees = lock(&self.trees);
        trees.truncate(CACHED_TREES - 1);
        trees.push_front(Arc::clone(tree));
        Arc::downgrade(tree)
    }
}

enum Body {
    Tree(Arc<Program>),
    /// With its tree, for as long as the cache keeps that.
    Text(Box<str>, Weak<Program>),
    Unreadable(Box<str>),
}

#[derive(Clone)]
pub struct Subject<'t> {
    cache: Arc<TreeCache<'t>>,
    body: Arc<Mutex<Body>>,
    ids: Arc<[CallId]>,
    /// It came from another worker, or is a smaller form of a program that did.
    pub delivery: Option<u64>,
}

impl<'t> Subject<'t> {
    pub fn new(cache: &Arc<TreeCache<'t>>, program: Arc<Program>, delivery: Option<u64>) -> Self {
        Self {
            cache: Arc::clone(cache),
            ids: program.calls.iter().map(|call| call.id).collect(),
            body: Arc::new(Mutex::new(Body::Tree(program))),
            delivery,
        }
    }

    /// `text` must read as `program`.
    pub fn saved(cache: &Arc<TreeCache<'t>>, program: Program, text: String) -> Self {
        let subject = Self::new(cache, Arc::new(program), None);
        *lock(&subject.body) = Body::Text(text.into(), Weak::new());
        subject
    }

    /// Returns the text to store, and from then on holds the program as that text.
    pub fn save(&self) -> String {
        let mut body = lock(&self.body);
        match &*body {
            Body::Text(text, _) | Body::Unreadable(text) => text.to_string(),
            Body::Tree(tree) => {
                let text = tree.to_text(self.cache.target);
                *body = Body::Text(text.as_str().into(), self.cache.keep(tree));
                text
            }
        }
    }

    /// `None` if its text does not parse, which the cache then warns of.
    pub fn program(&self) -> Option<Arc<Program>> {
        let mut body = lock(&self.body);
        let (text, cached) = match &mut *body {
            Body::Tree(tree) => return Some(Arc::clone(tree)),
            Body::Text(text, cached) => (text, cached),
            Body::Unreadable(_) => return None,
        };
        if let Some(tree) = cached.upgrade() {
            return Some(tree);
        }
        match Program::parse_again(self.cache.target, text).map(Arc::new) {
            Ok(tree) => {
                *cached = self.cache.keep(&tree);
                Some(tree)
            }
            Err(error) => {
                let warning = format!("a saved program cannot be read, and is not run: {error}");
                lock(&self.cache.warnings).push(warning);
                *body = Body::Unreadable(std::mem::take(text));
                None
            }
        }
    }

    fn smaller(&self, program: Program) -> Self {
        Self::new(&self.cache, Arc::new(program), self.delivery)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl engine::Sequence<Self> for Subject<'_> {
    fn keep(&self, calls: &[usize]) -> Option<Self> {
        let (target, program) = (self.cache.target, self.program()?);
        Some(self.smaller(program.with_calls(target, |call| calls.contains(&call))))
    }

    fn dependencies(&self, call: usize) -> Vec<usize> {
        self.program()
            .map_or(Vec::new(), |it| it.dependencies(call))
    }
}

impl engine::Input for Subject<'_> {
    fn kinds(&self) -> impl ExactSizeIterator<Item = u32> {
        self.ids.iter().map(|id| id.0)
    }

    fn as_sequence(&self) -> Option<&dyn engine::Sequence<Self>> {
        Some(self)
    }

    fn simplify(&self, n: usize) -> Option<Self> {
        let (target, program) = (self.cache.target, self.program()?);
        let is_all_32_bit = |it: &Program| it.calls.iter().all(|call| target[call.id].compat);
        // Under `--arch 32`, a program that took the 64-bit entry would hold a disabled call.
        let simpler = (0..)
            .map_while(|step| program.simplified(target, step))
            .filter(|simpler| is_all_32_bit(simpler) || !is_all_32_bit(&program))
            .nth(n)?;
        Some(self.smaller(simpler))
    }
}
