//! A source's messages in one direction, taken as a whole. Unlike the numbers of messages, that means
//! the same in every build of a program.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::splices::{Spliced, trimmed};
use crate::{Content, Direction, MAX_DATA, Message, Messages, Patch, Splice, Step};

#[derive(Clone, Debug)]
pub struct Flow {
    pub source: Arc<str>,
    pub direction: Direction,
    /// Of its messages, in order. There is at least one.
    pub numbers: Vec<u64>,
    /// It has one content, wherever and however often it is read.
    pub is_file: bool,
}

impl Messages {
    /// In order of their first messages.
    pub fn flows(&self) -> Vec<Flow> {
        let (mut flows, mut places) = (Vec::new(), FxHashMap::default());
        for message in self.all() {
            let content = self.place(message.number).map(|(content, _)| content);
            let file = content.filter(|it| it.is_file).map(|it| it.number);
            // A file may be read by several names.
            let name = file.is_none().then_some(&message.source);
            let place = places.entry((name, message.direction as u8, file));
            let place = *place.or_insert_with(|| {
                flows.push(Flow {
                    source: message.source.clone(),
                    direction: message.direction,
                    numbers: Vec::new(),
                    is_file: file.is_some(),
                });
                flows.len() - 1
            });
            flows[place].numbers.push(message.number);
        }
        flows
    }
}

/// As many steps as it takes to hold some bytes.
pub(crate) fn data(bytes: &[u8]) -> Vec<Step> {
    let parts = bytes
        .chunks(MAX_DATA)
        .chain(bytes.is_empty().then_some(bytes));
    parts.map(|part| Step::Data(part.to_vec())).collect()
}

impl Patch {
    /// What takes a message's place, with all its bytes spelt out. It must not be a read of a file.
    pub fn delivery(&self, message: &Message, messages: &Messages) -> Vec<Step> {
        let spelt = |step: &Step| match (step, messages.content(message.number)) {
            (Step::Recorded, Some(content)) => {
                let spliced = self.spliced(content);
                data(&spliced.read(0..spliced.size()))
            }
            (Step::Recorded, None) => data(&message.bytes),
            _ => vec![step.clone()],
        };
        let steps = self.steps(message.number).unwrap_or(&[Step::Recorded]);
        steps.iter().flat_map(spelt).collect()
    }

    fn spliced<'a>(&'a self, content: &'a Content) -> Spliced<'a> {
        let splices = self.splices(content.number);
        Spliced { content, splices }
    }

    /// The same patch, in which only the first `count` bytes of a message arrive.
    #[must_use]
    pub fn cut(&self, message: &Message, messages: &Messages, mut count: usize) -> Self {
        let (mut patch, mut kept) = (self.clone(), self.delivery(message, messages));
        kept.retain_mut(|step| {
            let has_room = count > 0;
            if let Step::Data(bytes) = step {
                bytes.truncate(count);
                count -= bytes.len();
            }
            has_room
        });
        patch.edit(message, |steps| *steps = kept);
        patch.set_splices(message.number, Vec::new());
        patch
    }

    pub fn touches(&self, message: u64) -> bool {
        self.steps(message).is_some() || !self.splices(message).is_empty()
    }
}

impl Flow {
    pub fn messages<'a>(&'a self, all: &'a Messages) -> impl Iterator<Item = &'a Message> + Clone {
        self.numbers.iter().filter_map(|number| all.get(*number))
    }

    pub(crate) fn file<'a>(&self, messages: &'a Messages) -> Option<&'a Content> {
        let place = messages.place(self.numbers[0]).filter(|_| self.is_file);
        place.map(|(content, _)| content)
    }

    /// Where in its file a message reads.
    pub fn offset_of(&self, message: u64, messages: &Messages) -> Option<u64> {
        let place = messages.place(message).filter(|_| self.is_file);
        place.map(|(_, offset)| offset)
    }

    pub fn is_touched_by(&self, patch: &Patch) -> bool {
        self.numbers.iter().any(|number| patch.touches(*number))
    }

    /// Whether a patch's splices of it lie within its recorded bytes, whatever else that changes.
    pub fn fits(&self, patch: &Patch, messages: &Messages) -> bool {
        let mut contents = self.numbers.iter().filter_map(|it| messages.content(*it));
        contents.all(|it| {
            patch
                .splices(it.number)
                .iter()
                .all(|splice| splice.end() <= it.size)
        })
    }

    /// How many bytes it has under a patch.
    pub fn size(&self, patch: &Patch, messages: &Messages) -> u64 {
        match self.file(messages) {
            Some(content) => patch.spliced(content).size(),
            None => self.bytes(patch, messages).len() as u64,
        }
    }

    /// Some of a file's bytes under a patch, which must lie within its size. A stream has none.
    pub fn part(&self, patch: &Patch, messages: &Messages, positions: Range<u64>) -> Vec<u8> {
        let file = self.file(messages);
        file.map_or(Vec::new(), |it| patch.spliced(it).read(positions))
    }

    /// All its bytes under a patch. Errors and the ends of messages leave no trace.
    pub fn bytes(&self, patch: &Patch, messages: &Messages) -> Vec<u8> {
        if self.is_file {
            return self.part(patch, messages, 0..self.size(patch, messages));
        }
        let steps = (self.messages(messages)).flat_map(|it| patch.delivery(it, messages));
        let parts = steps.map(|step| match step {
            Step::Data(bytes) => bytes,
            _ => Vec::new(),
        });
        parts.flatten().collect()
    }

    /// Has a patch give it these bytes in the place of its own. The patch may then be too large.
    pub fn set_bytes(&self, patch: &mut Patch, messages: &Messages, bytes: &[u8]) {
        let Some(content) = self.file(messages) else {
            for (index, message) in self.messages(messages).enumerate() {
                let new = if index == 0 { data(bytes) } else { Vec::new() };
                patch.edit(message, |steps| *steps = new);
            }
            return;
        };
        let mut splices = Vec::from_iter(trimmed(content, 0..content.size, bytes));
        while let Some(last) = splices.last_mut().filter(|it| it.bytes.len() > MAX_DATA) {
            let rest = Splice {
                at: last.end(),
                removed: 0,
                bytes: last.bytes.split_off(MAX_DATA),
            };
            splices.push(rest);
        }
        patch.set_splices(content.number, splices);
    }

    /// The patch that gives it these bytes, and changes nothing else.
    pub fn holding(&self, bytes: &[u8], messages: &Messages) -> crate::Result<Patch> {
        let mut patch = Patch::new(messages.process(), self.numbers[0]);
        if self.is_file || self.bytes(&patch, messages) != bytes {
            self.set_bytes(&mut patch, messages, bytes);
        }
        patch.check(messages).map(|()| patch)
    }
}
