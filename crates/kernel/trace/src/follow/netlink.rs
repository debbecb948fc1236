//! Netlink requests. However one was sent, it becomes the plain `sendmsg` that descriptions have.

use super::sockets::Socket;
use super::{Importer, Notes, Process};
use crate::memory::MAX_BUFFER;
use crate::{LeftOut, Memory, Traced};

const HEADER_BYTES: usize = 16;
const MAX_VECTOR: u64 = 1024;

/// The bytes of an array of `iovec`.
fn gather(memory: &Memory, vector: u64, count: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    for index in 0..count.min(MAX_VECTOR) {
        let [base, length] = [0, 1].map(|word| memory.word(vector, 2 * index + word));
        let length = length.min(MAX_BUFFER - bytes.len() as u64);
        let end = bytes.len() + length as usize;
        bytes.extend(memory.within(base, length));
        bytes.resize(end, 0);
    }
    bytes
}

/// The message that a call sends or receives, and the address of its peer.
fn message(call: &Traced) -> Option<(Vec<u8>, u64)> {
    let ([_, data, length, _, peer, _], memory) = (call.args, &call.memory);
    let whole = || {
        let mut bytes = memory.within(data, length).to_vec();
        bytes.resize(length.min(MAX_BUFFER) as usize, 0);
        bytes
    };
    Some(match &*call.name {
        "write" | "read" => (whole(), 0),
        "sendto" | "recvfrom" => (whole(), peer),
        "writev" => (gather(memory, data, length), 0),
        "sendmsg" | "recvmsg" => {
            let bytes = gather(memory, memory.word(data, 2), memory.word(data, 3));
            (bytes, memory.word(data, 0))
        }
        _ => return None,
    })
}

fn half_word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Importer<'_> {
    pub(super) fn rewrite_request(&mut self, socket: Socket, call: &mut Traced, notes: &mut Notes) {
        if !(call.name.starts_with("send") || call.name.starts_with("write")) {
            return;
        }
        notes.is_netlink_request = true;
        let Some((mut bytes, peer)) = message(call) else {
            return;
        };
        let is_for_kernel = call.memory.number(peer.wrapping_add(4), 8) == 0;
        if !is_for_kernel || half_word(&bytes, 0).is_none_or(|length| length == 0) {
            return;
        }
        // Routing has four requests for each thing, of which the third only asks.
        let only_asks = socket.protocol == libc::NETLINK_ROUTE as u64
            && half_word(&bytes, 4).is_some_and(|kind| kind % 4 == 2);
        let settings = self.sockets.settings.entry(socket.protocol);
        let settings = *settings.or_insert_with(|| self.graph.new_object());
        match only_asks {
            true => notes.consulted.push(settings),
            false => notes.changed.push(settings),
        }
        // Sequence numbers and ports would make each request seem new.
        let mut start = 0;
        while let Some(header) = bytes.get_mut(start..start + HEADER_BYTES) {
            header[8..].fill(0);
            let length = half_word(header, 0).map_or(0, usize::from);
            start += length.next_multiple_of(4).max(HEADER_BYTES);
        }
        let mut plain = Traced::new("sendmsg", &call.args[..1], call.result);
        let data = plain.memory.add(&bytes);
        let vector = plain.memory.add_words(&[data, bytes.len() as u64]);
        plain.args[1] = plain.memory.add_words(&[0, 0, vector, 1, 0, 0, 0]);
        plain.is_cut = call.is_cut;
        *call = plain;
    }

    /// Learns a family's number from the controller's answer. A guest gives it another.
    pub(super) fn follow_family(&mut self, process: &mut Process, call: &Traced) {
        let is_generic = |(_, socket): (_, Socket)| {
            [socket.family, socket.protocol]
                == [libc::AF_NETLINK, libc::NETLINK_GENERIC].map(|it| it as u64)
        };
        if !call.name.starts_with("re")
            || !self.socket(process, call.args[0]).is_some_and(is_generic)
        {
            return;
        }
        let Some((bytes, _)) = message(call) else {
            return;
        };
        if half_word(&bytes, 4) != Some(libc::GENL_ID_CTRL as u16) {
            return;
        }
        let (mut start, mut name, mut id) = (HEADER_BYTES + 4, None, None);
        while let Some(length) = half_word(&bytes, start).map(usize::from)
            && let Some(data) = bytes.get(start + 4..start + length)
        {
            match half_word(&bytes, start + 2).map(i32::from) {
                Some(libc::CTRL_ATTR_FAMILY_ID) => id = id.or(half_word(data, 0)),
                Some(libc::CTRL_ATTR_FAMILY_NAME) => name = name.or(data.strip_suffix(&[0])),
                _ => {}
            }
            start += length.next_multiple_of(4);
        }
        if let Some((name, id)) = name.zip(id) {
            self.learn_family(process, name, id);
        }
    }

    pub(super) fn learn_family(&mut self, process: &mut Process, name: &[u8], id: u16) {
        let call = Traced::new("syz_genetlink_get_family_id", &[0, u64::MAX], id.into());
        let notes = Notes {
            needs_listing: Some(LeftOut::Undescribed),
            ..Notes::added()
        };
        self.add_call(process, call.pointing(0, &[name, b"\0"].concat()), notes);
    }
}
