//! What a call reports beyond its record, in words that the host has attached to the request.

use kernel_protocol::CallProperties;
use kernel_protocol::mailbox::{self, call, rejection, watch};

use crate::call::Call;
use crate::shared::{Word, words};
use crate::{c, data};

/// A netlink request whose replies are yet to be read.
pub struct Expectation {
    marks: i32,
}

impl Call {
    /// The words from where the record's word `index` points.
    fn attachment(&self, index: usize) -> &'static [Word] {
        let record = (self.record.as_ptr() as usize - words().as_ptr() as usize) / 8;
        &words()[record + self.record[index].get() as usize..]
    }

    fn keeps_replies(&self) -> i32 {
        self.properties().has(CallProperties::KEEPS_REPLIES).into()
    }

    pub fn expect_replies(&self) -> Option<Expectation> {
        let is_request = self.properties().has(CallProperties::NETLINK);
        is_request.then(|| Expectation {
            marks: c::expect_replies(self.args[0], self.keeps_replies()),
        })
    }

    /// The kernel's error takes the place of the call's result.
    pub fn read_replies(&self, Expectation { marks }: Expectation) {
        let noted = &self.attachment(call::REJECTION)[..rejection::WORDS];
        // SAFETY: the C writes only a `netlink_rejection`, which is this many words.
        let error =
            unsafe { c::read_replies(self.args[0], self.keeps_replies(), marks, noted.as_ptr()) };
        let result = &self.record[call::RESULT];
        if error != 0 && mailbox::errno(result.get()).is_none() {
            result.set(error);
            self.remark(call::REJECTED);
        }
    }

    /// Copies the part of the data area that the host wants to see.
    pub fn copy_watched(&self) {
        let block = self.attachment(call::WATCH);
        let (start, count) = (block[watch::OFFSET].get(), block[watch::COUNT].get());
        for (word, offset) in
            (block[watch::WORDS..][..count as usize].iter()).zip((start as u32..).step_by(8))
        {
            let mut bytes = [0; 8];
            data::read(offset, &mut bytes);
            word.set(u64::from_le_bytes(bytes));
        }
    }
}
