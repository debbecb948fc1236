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
        let snapshot = Self {
            machine,
            frame,
            devices: qemu.save_devices()?,
            memory: SavedMemory::read(&qemu.memory).cannot("save the guest's memory")?,
        };
        // QEMU refuses to save some devices, such as nvme, but leaves out others, such as edu,
        // without a word. Those come back with none of their addresses set.
        let buses = |qemu: &mut Qemu| qemu.ask("info pci").cannot("ask QEMU's monitor");
        if !machine.options.devices.is_empty() && buses(qemu)? != buses(&mut snapshot.start()?)? {
            return Err(Error::failed("QEMU does not save the state of a --device"));
        }
        Ok(snapshot)
    }

    pub(crate) fn start(&self) -> Result<Qemu> {
        let mut qemu = Qemu::start_empty(self.machine)?;
        self.load(&mut qemu).map(|()| qemu)
    }

    pub(crate) fn restore(&self, qemu: &mut Qemu) -> Result<()> {
        qemu.replace(self.machine)?;
        self.load(qemu)
    }

    /// Moves a paused guest to a new process as it is, which sets its time-stamp counter back to
    /// where the pause began.
    pub(crate) fn renew(&self, qemu: &mut Qemu) -> Result<()> {
        let own = qemu.has_run().then(|| qemu.save_devices()).transpose()?;
        qemu.replace(self.machine)?;
        qemu.load_devices(own.as_ref().unwrap_or(&self.devices))
    }

    /// The new process starts up while the memory is written.
    fn load(&self, qemu: &mut Qemu) -> Result<()> {
        (self.memory.write(&qemu.memory)).cannot("restore the guest's memory")?;
        qemu.load_devices(&self.devices)
    }
}
