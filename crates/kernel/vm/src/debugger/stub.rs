//! What trapline itself asks of QEMU's debug stub.

use std::io;
use std::time::{Duration, Instant};

use super::link::{INTERRUPT, Link, Message};

/// QEMU answers at once, unless the host starves it.
const PATIENCE: Duration = Duration::from_secs(120);

// As gdb numbers the registers.
pub const RBX: usize = 1;
pub const RDI: usize = 5;
pub const RBP: usize = 6;
pub const RSP: usize = 7;
pub const RIP: usize = 16;

pub struct Stub(pub Link);

impl Stub {
    pub fn next(&mut self) -> io::Result<Vec<u8>> {
        // Naps are counted, so that the time after Ctrl-Z is not.
        let mut waited = Duration::ZERO;
        while waited < PATIENCE {
            let began = Instant::now();
            if let Some(Message::Packet(packet)) = self.0.receive(true)? {
                return Ok(packet);
            }
            waited += began.elapsed().min(Duration::from_secs(1));
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    pub fn ask(&mut self, command: &str) -> io::Result<String> {
        self.0.send(command.as_bytes())?;
        Ok(String::from_utf8_lossy(&self.next()?).into())
    }

    /// Returns the stop reply.
    pub fn interrupt(&mut self) -> io::Result<Vec<u8>> {
        self.0.write(&[INTERRUPT])?;
        self.next()
    }

    pub fn set_breakpoint(&mut self, address: u64, is_set: bool) -> io::Result<()> {
        let letter = if is_set { 'Z' } else { 'z' };
        self.ask(&format!("{letter}0,{address:x},1")).map(drop)
    }

    /// Of the selected processor. 0 if it cannot be read, as with [`Self::word`].
    pub fn register(&mut self, number: usize) -> io::Result<u64> {
        self.ask(&format!("p{number:x}")).map(|it| number_in(&it))
    }

    pub fn set_register(&mut self, number: usize, value: u64) -> io::Result<()> {
        (self.ask(&format!("P{number:x}={:016x}", value.swap_bytes()))).map(drop)
    }

    pub fn word(&mut self, address: u64) -> io::Result<u64> {
        self.ask(&format!("m{address:x},8"))
            .map(|it| number_in(&it))
    }

    pub fn set_word(&mut self, address: u64, value: u64) -> io::Result<()> {
        (self.ask(&format!("M{address:x},8:{:016x}", value.swap_bytes()))).map(drop)
    }

    pub fn select(&mut self, thread: &str) -> io::Result<()> {
        self.ask(&format!("Hg{thread}")).map(drop)
    }
}

/// The stub writes the lowest byte first.
fn number_in(hex: &str) -> u64 {
    let number = u64::from_str_radix(hex, 16).ok();
    number
        .filter(|_| hex.len() == 16)
        .map_or(0, u64::swap_bytes)
}

/// The protocol's name for the processor that a stop reply is about.
pub fn thread_of(reply: &[u8]) -> String {
    let reply = String::from_utf8_lossy(reply);
    let rest = reply.split_once("thread:").map_or("1", |it| it.1);
    rest.split(';').next().unwrap_or_default().into()
}

/// Threads count from 1, and may have a process in front.
pub fn processor_of(thread: &str) -> Option<u32> {
    let number = u32::from_str_radix(thread.rsplit('.').next()?, 16);
    number.ok()?.checked_sub(1)
}
