//! Has kmemleak scan a guest, and keeps only what is certain to be a leak of its programs.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::{Error, Result};
use kernel_protocol::leaks::{FAILED, MOST_BYTES};
use kernel_protocol::mailbox::{RING_START, header};
use kernel_protocol::step::PAGE_SIZE;

use super::crashlog::{self, Leak, Orphan, Report};
use super::{Cause, Event, Guest, POLL, Stop, loss};

/// For one scan, which takes an emulator seconds on a small kernel.
const PATIENCE: Duration = Duration::from_secs(300);
/// Of each lost object, in which pointers to others are looked for.
const MOST_OBJECT_BYTES: u64 = 32 << 10;

/// What a scan has found, unless the guest stopped first.
pub type Scanned<T> = std::result::Result<T, Box<Stop>>;

impl Guest<'_> {
    /// For a guest with [`GuestOptions::leaks`](crate::GuestOptions::leaks), which has finished a
    /// request and has none under way. It takes over five seconds, and the guest can then go on.
    ///
    /// A scan misses a pointer that moves meanwhile. So an object counts only if two scans in a
    /// row list it, in a guest in which no program runs.
    pub fn scan_for_leaks(&mut self, stop: &AtomicBool) -> Result<Scanned<Vec<Leak>>> {
        let first = match self.scan(stop)? {
            Ok(first) if !first.is_empty() => first,
            other => return Ok(other.map(|_| Vec::new())),
        };
        Ok(self.scan(stop)?.map(|mut second| {
            second.retain(|it| first.iter().any(|earlier| earlier.is(it)));
            self.leaks_among(&second)
        }))
    }

    /// As if the kernel had printed the report of this leak, and stopped.
    pub fn stop_for(&self, leak: Report) -> Stop {
        Stop {
            console: self.console() + &leak.text,
            cause: Cause::Report(leak),
            unfinished: None,
        }
    }

    /// Those that a C reproducer has printed.
    pub fn leaks_in(&mut self, output: &str) -> Vec<Leak> {
        let orphans = self.since_boot(output);
        self.leaks_among(&orphans)
    }

    fn scan(&mut self, stop: &AtomicBool) -> Result<Scanned<Vec<Orphan>>> {
        // `poll` tells of a QEMU that has ended.
        let _ = self.resume();
        let order = self.mailbox.get(header::SCANS_DONE).wrapping_add(1);
        self.mailbox.set(header::SCANS_ORDERED, order);
        let (mut pulse, mut since) = (self.mailbox.pulse(), Instant::now());
        loop {
            let is_done = self.mailbox.get(header::SCANS_DONE) == order;
            if let Some(Event::Stopped(stop)) = self.poll() {
                return Ok(Err(stop));
            } else if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            } else if is_done && !self.is_reporting() {
                return Ok(self.listed());
            } else if std::mem::replace(&mut pulse, self.mailbox.pulse()) != pulse {
                since = Instant::now();
            } else if since.elapsed() > PATIENCE {
                return Ok(Err(self.give_up(loss::NO_SCAN)));
            }
            std::thread::sleep(10 * POLL);
        }
    }

    fn listed(&self) -> Scanned<Vec<Orphan>> {
        let length = match self.mailbox.get(header::LISTING_LENGTH) {
            FAILED => return Err(self.give_up(loss::NO_SCAN)),
            length => (length as usize).min(MOST_BYTES),
        };
        let bytes = (RING_START..).flat_map(|index| self.mailbox.get(index).to_le_bytes());
        let bytes = Vec::from_iter(bytes.take(length));
        let mut orphans = self.since_boot(&String::from_utf8_lossy(&bytes));
        // The last one's stack may be cut short.
        orphans.pop_if(|_| length == MOST_BYTES);
        Ok(orphans)
    }

    fn since_boot(&self, listing: &str) -> Vec<Orphan> {
        let mut orphans = Orphan::all_in(listing);
        orphans.retain(|it| it.jiffies > self.mailbox.get(header::READY_JIFFIES));
        orphans
    }

    fn leaks_among(&mut self, orphans: &[Orphan]) -> Vec<Leak> {
        let mut pages = HashMap::new();
        crashlog::leaks(orphans, |orphan| {
            let own = orphan.addresses.clone().step_by(8);
            let words = own
                .take(MOST_OBJECT_BYTES as usize / 8)
                .filter_map(|address| {
                    let start = address - address % PAGE_SIZE;
                    let page = pages.entry(start).or_insert_with(|| self.page(start));
                    let word = page.as_ref()?[(address - start) as usize..].first_chunk()?;
                    Some(u64::from_le_bytes(*word))
                });
            words.collect()
        })
    }

    fn page(&mut self, address: u64) -> Option<Vec<u8>> {
        let (offset, mut bytes) = (self.offset_of(address).ok()??, vec![0; PAGE_SIZE as usize]);
        self.qemu.memory.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }
}
