//! A guest as it was when it became ready.
//!
//! A restore migrates the saved state into a new QEMU on the same memory. `loadvm` in the old one
//! would not do: an emulator never lets its time-stamp counter go back, so the guest would see its
//! clock leap by all the time since the snapshot, and its watchdogs would report that. A new
//! process also has no translated code, and does not care how the old one ended.

use base::{Context, Error, Result};

use super::machine::Machine;
use super::qemu::Qemu;
use super::saved_memory::SavedMemory;

/// Any number of guests can share one.
pub struct Snapshot<'m> {
    pub(crate) machine: &'m Machine,
    /// The page frame of the mailbox's header.
    pub(crate) frame: u64,
    devices: Vec<u8>,
    memory: SavedMemory,
}

impl<'m> Snapshot<'m> {
    /// Each of these leaves the guest paused.
    pub(crate) fn take(machine: &'m Machine, qemu: &mut Qemu, frame: u64) -> Result<Self> {
        qemu.pause().cannot("pause the guest")?;
        if !machine.options.devices.is_empty() {
            return Err(Error::failed("QEMU may not save all of a --device"));
        }
        Ok(Self {
            machine,
            frame,
            devices: qemu.save_devices()?,
            memory: SavedMemory::read(&qemu.memory).cannot("save the guest's memory")?,
        })
    }

    pub(crate) fn start(&self) -> Result<Qemu> {
        let mut qemu = Qemu::start_empty(self.machine)?;
        self.load(&mut qemu).map(|()| qemu)
    }

    pub(crate) fn restore(&self, qemu: &mut Qemu) -> Result<()> {
        qemu.replace(self.machine)?;
        self.load(qemu)
    }

    /// The new process starts up while the memory is written.
    fn load(&self, qemu: &mut Qemu) -> Result<()> {
        (self.memory.write(&qemu.memory)).cannot("restore the guest's memory")?;
        qemu.load_devices(&self.devices)
    }
}
