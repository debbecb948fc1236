//! Keeps the names of constants, for those who show values to people.

use rustc_hash::FxHashSet;

use super::Compiler;
use crate::ast::{Body, Expr};
use crate::{Constants, IntValues, Kind, ResourceId};

impl<'a> Compiler<'a> {
    /// `first` is the type's first argument.
    pub(super) fn constants_of(&mut self, kind: &Kind, first: Option<&Expr<'a>>) -> Constants {
        let is_set = match kind {
            Kind::Resource { id, .. } => return self.target[*id].constants.clone(),
            Kind::Int { values, .. } => match values {
                IntValues::Const(_) => false,
                IntValues::Flags { .. } => true,
                _ => return Constants::default(),
            },
            _ => return Constants::default(),
        };
        let Some((expr, name)) = first.and_then(|expr| Some((expr, expr.word()?))) else {
            return Constants::default();
        };
        if let Some(known) = self.constants.get(&(is_set, name)) {
            return known.clone();
        }
        let constants: Constants = match is_set {
            true => self.members(expr).into(),
            false => self.named(expr).into_iter().collect(),
        };
        self.constants.insert((is_set, name), constants.clone());
        constants
    }

    pub(super) fn special_constants(
        &self,
        parent: Option<ResourceId>,
        own: &[Expr<'a>],
    ) -> Constants {
        let inherited = parent.iter().flat_map(|&id| &*self.target[id].constants);
        let own = own.iter().filter_map(|value| self.named(value));
        inherited.cloned().chain(own).collect()
    }

    fn named(&self, expr: &Expr<'a>) -> Option<(String, u64)> {
        let name = expr.word()?;
        Some((name.into(), self.constant(name)?))
    }

    /// Of a set, and of the sets inside it.
    fn members(&self, set: &Expr<'a>) -> Vec<(String, u64)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![set]);
        while let Some(expr) = pending.pop() {
            match self.set_named(expr).map(|decl| &decl.body) {
                _ if !seen.insert(expr.word()) => {}
                Some(Body::Flags(values)) => pending.extend(values.iter().rev()),
                _ => found.extend(self.named(expr)),
            }
        }
        found
    }
}
