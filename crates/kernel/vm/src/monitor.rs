//! QEMU's machine protocol, on a socket that only trapline and that QEMU hold.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Monitor {
    stream: BufReader<UnixStream>,
    /// Numbers the commands, so that a late answer is not taken for that of the next.
    sent: u64,
}

impl Monitor {
    /// With the end that QEMU is to inherit.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (mut ours, theirs) = socket_pair()?;
        ours.write_all(br#"{"execute": "qmp_capabilities"}"#)?;
        let stream = BufReader::new(ours);
        Ok((Self { stream, sent: 0 }, theirs))
    }

    /// Fails with [`io::ErrorKind::WouldBlock`] if QEMU does not answer.
    pub fn execute(&mut self, command: &str, arguments: Value) -> io::Result<Value> {
        let message = self.message(command, arguments);
        self.stream.get_mut().write_all(message.as_bytes())?;
        self.answer()
    }

    /// Gives QEMU one end of a new socket under this name, and returns the other.
    pub fn connect(&mut self, name: &str) -> io::Result<UnixStream> {
        let (ours, theirs) = socket_pair()?;
        let message = self.message("getfd", json!({"fdname": name}));
        send_with_descriptor(self.stream.get_ref(), &message, theirs.as_raw_fd())?;
        self.answer().map(|_| ours)
    }

    fn message(&mut self, command: &str, arguments: Value) -> String {
        self.sent += 1;
        json!({"execute": command, "arguments": arguments, "id": self.sent}).to_string()
    }

    fn answer(&mut self) -> io::Result<Value> {
        for line in (&mut self.stream).lines() {
            let mut reply: Value = serde_json::from_str(&line?)?;
            if reply["id"] == self.sent {
                return match reply["error"]["desc"].as_str() {
                    Some(refusal) => Err(io::Error::other(refusal)),
                    None => Ok(reply["return"].take()),
                };
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

/// The first end does not wait for ever.
fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(TIMEOUT))?;
    ours.set_write_timeout(Some(TIMEOUT))?;
    Ok((ours, theirs))
}

fn send_with_descriptor(socket: &UnixStream, text: &str, descriptor: RawFd) -> io::Result<()> {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        descriptor: RawFd,
    }
    // SAFETY: both hold only integers and raw pointers, for which zero is valid.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _;
    rights.header.cmsg_level = libc::SOL_SOCKET;
    rights.header.cmsg_type = libc::SCM_RIGHTS;
    rights.descriptor = descriptor;
    let mut data = libc::iovec {
        iov_base: text.as_ptr().cast_mut().cast(),
        iov_len: text.len(),
    };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    message.msg_control = (&raw mut rights).cast();
    message.msg_controllen = size_of::<Rights>() as _;
    // SAFETY: the message points at `text`, `data` and `rights`, which outlive the call and are
    // only read.
    match unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) } {
        -1 => Err(io::Error::last_os_error()),
        sent => (&*socket).write_all(&text.as_bytes()[sent as usize..]),
    }
}
