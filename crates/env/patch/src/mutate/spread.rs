//! Changing many messages at once, where a run is too long to spend on one change.

use mutation::{Buffer, bytes, length, numbers};
use rand::RngExt;

use super::draft::Draft;
use super::kinds::Mutation;
use crate::{Direction, Message};

/// It applies where a mutant reaches more inputs than this, and makes at most as many changes.
const MANY: usize = 64;

impl<'a> Draft<'a> {
    /// The inputs from this message on, as far as the mutant reaches.
    fn inputs_from(
        &self,
        first: &Message,
    ) -> impl ExactSizeIterator<Item = &'a Message> + Clone + use<'a> {
        (self.messages).chosen(Direction::In, first.number..self.reach.end)
    }

    pub fn can_spread(&self, first: &Message) -> bool {
        first.can_differ() && self.inputs_from(first).len() > MANY
    }

    /// Changes this message and others after it, near ones more often than far ones. All keep
    /// their length, so that no change moves the bytes of another.
    pub fn spread(&mut self, first: &Message, rng: &mut impl RngExt) -> bool {
        let inputs = self.inputs_from(first);
        let span = length(inputs.len(), rng);
        let mut changed = self.overwrite(first, rng);
        for _ in 1..span.min(MANY) {
            let other = inputs.clone().nth(rng.random_range(1..span));
            changed |= other.is_some_and(|other| self.overwrite(other, rng));
        }
        self.spot = None;
        changed
    }

    fn overwrite(&mut self, message: &Message, rng: &mut impl RngExt) -> bool {
        let constant = self.tokens.number(rng).filter(|_| rng.random());
        self.fits(message)(Mutation::Byte)
            && self.bytes(message, rng, |buffer, rng| {
                let mut copy = buffer.to_vec();
                let fixed = &mut Buffer::new(&mut copy, None);
                let changed = match constant {
                    Some(constant) => numbers::put_constant(fixed, constant, rng),
                    None => bytes::set_byte(fixed, rng),
                };
                changed && buffer.overwrite(0, &copy)
            })
    }
}
