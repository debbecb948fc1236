//! The packets of gdb's remote protocol, on a socket to gdb or to QEMU's stub.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How long [`Link::receive`] waits, if it is to wait.
const WAIT: Duration = Duration::from_millis(100);
/// Stands between packets, and asks for the guest to be stopped.
pub const INTERRUPT: u8 = 3;

#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// Still with its escapes.
    Packet(Vec<u8>),
    Interrupt,
}

pub struct Link {
    stream: UnixStream,
    unread: Vec<u8>,
}

impl Link {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(WAIT))?;
        let unread = Vec::new();
        Ok(Self { stream, unread })
    }

    pub fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        let sum = packet.iter().fold(0u8, |sum, it| sum.wrapping_add(*it));
        self.write(&[b"$", packet, format!("#{sum:02x}").as_bytes()].concat())
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.set_nonblocking(false)?;
        self.stream.write_all(bytes)
    }

    /// Fails once the other side has gone.
    pub fn receive(&mut self, waits: bool) -> io::Result<Option<Message>> {
        let (mut buffer, idle) = ([0; 4096], [ErrorKind::WouldBlock, ErrorKind::Interrupted]);
        loop {
            if let Some(message) = take(&mut self.unread) {
                if message != Message::Interrupt {
                    self.write(b"+")?;
                }
                return Ok(Some(message));
            }
            self.stream.set_nonblocking(!waits)?;
            match self.stream.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.unread.extend(&buffer[..length]),
                Err(error) if idle.contains(&error.kind()) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}

/// A socket damages nothing, so acknowledgements and checksums are passed over.
fn take(unread: &mut Vec<u8>) -> Option<Message> {
    let start = unread.iter().position(|it| [b'$', INTERRUPT].contains(it));
    unread.drain(..start.unwrap_or(unread.len()));
    if *unread.first()? == INTERRUPT {
        unread.remove(0);
        return Some(Message::Interrupt);
    }
    let end = unread.iter().position(|it| *it == b'#')?;
    let packet = unread.get(..end + 3)?[1..end].to_vec();
    unread.drain(..end + 3);
    Some(Message::Packet(packet))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn messages(bytes: &[u8], chunk: usize) -> Vec<Message> {
        let (mut unread, mut all) = (Vec::new(), Vec::new());
        for part in bytes.chunks(chunk) {
            unread.extend(part);
            all.extend(std::iter::from_fn(|| take(&mut unread)));
        }
        all
    }

    #[test]
    fn an_interrupt_counts_only_between_packets() {
        let packet = |bytes: &[u8]| Message::Packet(bytes.into());
        let expected = [packet(b"X\x03"), Message::Interrupt, packet(b"")];
        assert_eq!(messages(b"+$X\x03#5b+\x03$#00$c#6", 1), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_read_the_same_however_they_arrive(
            bytes in prop::collection::vec(prop::sample::select(b"$#+\x03a0"), 0..40),
            chunk in 1..9_usize,
        ) {
            prop_assert_eq!(messages(&bytes, chunk), messages(&bytes, 40));
        }
    }
}
