//! Lists what the kernel offers, if the host has asked for that, before any request.

mod files;
mod network;

use std::fs;

use kernel_protocol::mailbox::PAGE_WORDS;
use kernel_protocol::step::{DATA_START, PAGE_SIZE};
use kernel_protocol::survey::{END, FILE_SYSTEMS, INDEX_LINE, ORDER_FILE, PAGES};

use crate::log::Log;
use crate::shared::{self, Word};
use crate::{standalone, sys, waiting};

/// Two minutes. An emulated guest with KASAN takes about ten seconds.
const MOST_TICKS: u128 = 1200;
const SIZE: u64 = (1 + PAGES as u64) * PAGE_SIZE;

pub fn run(log: &Log) {
    let Ok(order) = fs::read_to_string(ORDER_FILE) else {
        return;
    };
    waiting::wait_for_host(|_| {});
    // Or each kind of socket that the kernel lacks would have it look for a module.
    sys::tune(c"/proc/sys/kernel/modprobe", "\n");
    // In a child, since a driver may never return from a read.
    match sys::fork(0) {
        Ok(0) => {
            if let Some(mut records) = Records::create(log) {
                survey(&mut records, &Vec::from_iter(order.lines()));
            }
            sys::exit(0);
        }
        Ok(child) if standalone::wait(child, MOST_TICKS).is_none() => {
            let _ = sys::kill(child, libc::SIGKILL);
        }
        _ => {}
    }
}

/// What runs a driver's code comes last, since that may crash the kernel.
fn survey(records: &mut Records, left_out: &[&str]) {
    network::families(records);
    let file_systems = fs::read("/proc/filesystems").unwrap_or_default();
    records.add(FILE_SYSTEMS, &[&file_systems]);
    let devices = fs::read("/proc/devices").unwrap_or_default();
    records.add(kernel_protocol::survey::DEVICES, &[&devices]);
    let mut settings = files::list(records, left_out);
    network::sockets(records);
    settings.extend(files::list_configfs(records));
    files::read(records, &settings);
    records.add(END, &[]);
}

struct Records {
    length: &'static Word,
    bytes: &'static mut [u8],
}

impl Records {
    fn create(log: &Log) -> Option<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_POPULATE | libc::MAP_LOCKED;
        // SAFETY: only workers use the data area.
        unsafe { sys::map_at(DATA_START, SIZE, flags, None) }.ok()?;
        // The host reads the pages after this process has ended, so an idle child keeps them.
        if sys::fork(0) == Ok(0) {
            loop {
                std::thread::park();
            }
        }
        let first_record = DATA_START + PAGE_SIZE;
        // SAFETY: both lie in the new mapping, which stays, and they do not overlap.
        let (index, bytes) = unsafe {
            (
                std::slice::from_raw_parts(DATA_START as *const Word, PAGE_WORDS),
                std::slice::from_raw_parts_mut(
                    first_record as *mut u8,
                    (SIZE - PAGE_SIZE) as usize,
                ),
            )
        };
        let own = [Word::new(0)];
        shared::publish_frames(first_record, &index[1..]).ok()?;
        shared::publish_frames(DATA_START, &own).ok()?;
        log.line(&format!("{INDEX_LINE}{}", own[0].get()));
        let length = &index[0];
        Some(Self { length, bytes })
    }

    /// A record for which there is no room is left out.
    fn add(&mut self, tag: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        let record = [&[tag][..], &(body.len() as u32).to_le_bytes(), &body].concat();
        let start = self.length.get() as usize;
        if let Some(room) = self.bytes.get_mut(start..start + record.len()) {
            room.copy_from_slice(&record);
            self.length.set((start + record.len()) as u64);
        }
    }
}
