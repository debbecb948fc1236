//! Types that cannot be made, and what that costs.
//!
//! A type may lack a constant's value. It may also be *unfit*: wrong in a way that is nobody's
//! mistake, because it was not written for i386, or not for the user's declaration of a name that
//! it uses. Either costs only the calls that reach it.

use super::Compiler;
use crate::errors::{Checked, Mistake};
use crate::reach::Holders;
use crate::{Abi, Kind, TypeId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lack<'a> {
    Constant(&'a str),
    /// With an index into `Compiler::excused`.
    Unfit(usize),
}

impl<'a> Compiler<'a> {
    /// Whether the file is one that the user's are laid over.
    pub(super) fn is_overridden(&self, file: usize) -> bool {
        (1..=self.base_files).contains(&file) && self.files.len() > 1 + self.base_files
    }

    /// What a type lacks because of this, unless it is a real mistake.
    pub(super) fn excuse(&mut self, mistake: Mistake) -> Checked<Lack<'a>> {
        self.excuse_for(self.in_base, mistake)
    }

    /// `in_base` says that only an overridden file asked for what went wrong.
    pub(super) fn excuse_for(&mut self, in_base: bool, mistake: Mistake) -> Checked<Lack<'a>> {
        let is_own = !in_base && !self.is_overridden(mistake.span.file);
        if self.exhausted() || (is_own && self.abi == Abi::Amd64) {
            return Err(mistake);
        }
        self.excused.push(mistake);
        Ok(Lack::Unfit(self.excused.len() - 1))
    }

    /// Makes the type unfit, unless this is a real mistake.
    pub(super) fn blame(&mut self, id: TypeId, mistake: Mistake) -> Checked<()> {
        let lack = self.excuse_for(self.note(id).in_base, mistake)?;
        let note = &mut self.notes[id.0 as usize];
        (note.missing, note.size_guessed) = (Some(lack), true);
        Ok(())
    }

    /// By type: what it lacks, or what a type that it reaches does. A union does without the
    /// options that lack a constant, as those of other architectures do, while it has others.
    pub(super) fn spread_lacks(&mut self, holders: &Holders) -> Vec<Option<Lack<'a>>> {
        let mut lacks: Vec<_> = self.notes.iter().map(|note| note.missing).collect();
        let is_unfit = |lack: Option<Lack<'_>>| matches!(lack, Some(Lack::Unfit(_)));
        let mut pending: Vec<TypeId> = self.type_ids().collect();
        pending.retain(|id| lacks[id.0 as usize].is_some());
        let mut lost_options = vec![0; lacks.len()];
        while let Some(id) = pending.pop() {
            let lack = lacks[id.0 as usize];
            for holder in holders.of(id) {
                let (at, ty) = (holder.0 as usize, &self.target[holder]);
                lost_options[at] += 1;
                let is_spared = self.abi == Abi::Amd64
                    && !is_unfit(lack)
                    && matches!(&ty.kind, Kind::Union(all) if lost_options[at] < all.len())
                    && !ty.is_conditional()
                    && (self.notes[at].shape.has_own_size() || !self.note(id).size_guessed);
                // No missing constant may hide from a union that an option is unfit.
                let is_news = lacks[at].is_none() || (is_unfit(lack) && !is_unfit(lacks[at]));
                if is_news && !is_spared {
                    lacks[at] = lack;
                    pending.push(holder);
                }
            }
        }
        for ty in &mut self.target.types {
            if let Kind::Union(options) = &mut ty.kind {
                for option in options {
                    option.usable = lacks[option.ty.0 as usize].is_none();
                }
            }
        }
        lacks
    }
}
