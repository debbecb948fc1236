//! Has kmemleak scan the kernel's memory when the host asks, and hands over its listing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use kernel_protocol::leaks::{FAILED, MOST_BYTES, TASK_NAME};
use kernel_protocol::mailbox::{RING_START, header};

use crate::contain;
use crate::sandbox::Sandbox;
use crate::shared::words;
use crate::sys::{self, syscall};

const CONTROL: &str = "/sys/kernel/debug/kmemleak";
/// For what is freed late, such as a network namespace.
const SETTLING: Duration = Duration::from_millis(700);
/// kmemleak lists no object that is under five seconds old.
const LEAST_AGE: Duration = Duration::from_millis(5100);
/// Lets any work end that hid a pointer from the last scan.
const BETWEEN_SCANS: Duration = Duration::from_millis(300);
const LONGEST_JIFFY: Duration = Duration::from_millis(11);
/// The kernel keeps this many stacks of ended tasks for each processor.
const CACHED_STACKS: usize = 2;
/// Of the listing. That is about as many objects as fit the mailbox once they are shortened.
const MOST_READ: u64 = 12 << 20;
const SHOWN_OF_A_STACK: u32 = 8;

/// Notes the time, by which the host tells the boot's objects from those of programs.
pub fn prepare() -> Result<(), String> {
    fs::write(CONTROL, "scan=off").map_err(|error| {
        format!("kmemleak does not run, so no leak can show ({CONTROL}: {error})")
    })?;
    let timers = fs::read_to_string("/proc/timer_list").unwrap_or_default();
    let mut lines = timers.lines();
    let jiffies = lines.find_map(|line| line.strip_prefix("jiffies: ")?.parse().ok());
    words()[header::READY_JIFFIES].set(jiffies.ok_or("/proc/timer_list gives no jiffies")?);
    sys::sleep(LONGEST_JIFFY);
    Ok(())
}

/// kmemleak stores the name of the task that allocates an object, which so names the request.
pub fn name_task(request: u64) {
    if words()[header::READY_JIFFIES].get() != 0 {
        let mut name = [0u8; 16];
        let _ = write!(&mut name[..15], "{TASK_NAME}{request}");
        // SAFETY: the name ends in a zero, and is only read.
        let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_NAME, name.as_ptr()) };
    }
}

pub fn is_scan_wanted() -> bool {
    words()[header::SCANS_ORDERED].get() != words()[header::SCANS_DONE].get()
}

#[derive(Default)]
pub struct Scans {
    /// How many requests had run before the last one.
    requests: Option<u64>,
}

impl Scans {
    /// No process of a program may be left.
    pub fn answer(&mut self, sandbox: Sandbox) {
        let length = self.listing(sandbox).map_or(FAILED, |text| {
            for (word, bytes) in words()[RING_START..].iter().zip(text.chunks(8)) {
                let mut padded = [0; 8];
                padded[..bytes.len()].copy_from_slice(bytes);
                word.set(u64::from_le_bytes(padded));
            }
            text.len() as u64
        });
        words()[header::LISTING_LENGTH].set(length);
        words()[header::SCANS_DONE].increment();
    }

    fn listing(&mut self, sandbox: Sandbox) -> io::Result<Vec<u8>> {
        let (began, requests) = (Instant::now(), words()[header::STARTED].get());
        if self.requests.replace(requests) == Some(requests) {
            sys::sleep(BETWEEN_SCANS);
        } else {
            contain::abandon_spare_network(sandbox);
            sys::sleep(SETTLING);
            wipe_cached_stacks();
            // The first scan takes each object's checksum. Only one that keeps it is listed.
            scan()?;
            sys::sleep(LEAST_AGE.saturating_sub(began.elapsed()));
        }
        scan()?;
        let mut listing = Vec::new();
        (File::open(CONTROL)?.take(MOST_READ)).read_to_end(&mut listing)?;
        let mut text = shortened(&String::from_utf8_lossy(&listing)).into_bytes();
        text.truncate(MOST_BYTES);
        Ok(text)
    }
}

/// One frequent leak must not crowd out the others. So once a stack has been shown often enough,
/// its further objects get only their address and time, by which the host still follows pointers.
fn shortened(listing: &str) -> String {
    const HEADING: &str = "unreferenced object ";
    let (mut text, mut shown) = (String::new(), BTreeMap::<&str, u32>::new());
    for object in listing.split(HEADING).skip(1) {
        let (_, trace) = object.split_once("\n  backtrace").unwrap_or_default();
        let (_, stack) = trace.split_once('\n').unwrap_or_default();
        let count = shown.entry(stack).or_default();
        *count += 1;
        let lines = if *count > SHOWN_OF_A_STACK {
            2
        } else {
            usize::MAX
        };
        text.push_str(HEADING);
        text.extend(object.split_inclusive('\n').take(lines));
    }
    text
}

fn scan() -> io::Result<()> {
    words()[header::PULSE].increment();
    fs::write(CONTROL, "scan")
}

/// The last worker's stack may still point to what it leaked. A stack is cleared when it is reused.
fn wipe_cached_stacks() {
    let children = [(); CACHED_STACKS].map(|()| match sys::fork(0) {
        Ok(0) => sys::exit(0),
        child => child,
    });
    for child in children.into_iter().flatten() {
        sys::wait_for(child);
    }
}
