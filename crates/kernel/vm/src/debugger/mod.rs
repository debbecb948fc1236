//! Stands between gdb and QEMU's debug stub, and so knows when the guest is stopped.
//!
//! It has breakpoints of its own, which gdb never sees, in the functions that reports pass through.
//! Only the console tells a report from a harmless stack trace, so the guest decides at each.

mod hooks;
mod launch;
mod link;
mod stub;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;

use base::{Context, Result};
use gdb::{Gdb, Script};
use tempfile::TempDir;

pub use self::hooks::Hook;
use self::hooks::{Registers, saved_registers};
pub use self::launch::Debugging;
use self::link::{INTERRUPT, Link, Message};
use self::stub::{RDI, RIP, RSP, Stub, processor_of, thread_of};
use crate::Module;
use crate::crashlog::{Report, Scanner};

const PAST_ITS_END: &str = "The kernel cannot go on from here. `quit` ends the guest.\n";

pub enum Progress {
    Running,
    /// gdb had the guest, and has just let it go on.
    Resumed,
    /// The guest waits for [`Debugger::pass`] or [`Debugger::hold`].
    Hit(Hook),
    Over,
}

#[derive(PartialEq, Eq)]
enum State {
    /// gdb has the guest.
    Stopped,
    /// By this packet of gdb's, which now waits for the next stop.
    Running(Vec<u8>),
    /// Stopped, of which gdb is yet to be told.
    Withheld,
}

pub struct Debugger {
    setup: Debugging,
    gdb: Link,
    stub: Stub,
    at_stop: Script,
    state: State,
    /// The stub's latest stop reply.
    reply: Vec<u8>,
    /// Our breakpoints that are set now.
    own: BTreeSet<u64>,
    theirs: BTreeSet<u64>,
    /// Of the code at fault, for each processor that has shown some, in that order.
    faults: Vec<(String, Registers)>,
    /// Shown while the console had no report yet. The kernel holds some back until they are whole.
    early_fault: Option<(String, Registers)>,
    is_flushing: bool,
    is_held: bool,
    _files: TempDir,
}

impl Debugger {
    /// `stub` has just been connected, which stops the guest.
    pub fn attach(
        setup: Debugging,
        stub: UnixStream,
        modules: &[(&Module, Vec<(&str, u64)>)],
    ) -> Result<(Self, Gdb)> {
        let connect = || {
            let mut stub = Stub(Link::new(stub)?);
            // Some versions of QEMU first tell of that stop.
            let mut answer = stub.ask("qC")?.into_bytes();
            while !answer.starts_with(b"QC") {
                answer = stub.next()?;
            }
            io::Result::Ok(stub)
        };
        let stub = connect().cannot("reach QEMU's debug stub")?;
        let at_stop = Script::new("")?;
        let (gdb, stream, files) = setup.launch(modules, &at_stop)?;
        let debugger = Self {
            setup,
            gdb: Link::new(stream).cannot("talk to gdb")?,
            stub,
            at_stop,
            state: State::Stopped,
            reply: Vec::new(),
            own: BTreeSet::new(),
            theirs: BTreeSet::new(),
            faults: Vec::new(),
            early_fault: None,
            is_flushing: false,
            is_held: false,
            _files: files,
        };
        Ok((debugger, gdb))
    }

    pub fn end(&self) {
        self.setup.is_over.store(true, Ordering::Relaxed);
    }

    /// Whether the guest is stopped for good.
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// Whether the registers of the code at fault are known.
    pub fn has_fault(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Passes packets on for as long as gdb keeps the guest stopped.
    pub fn attend(&mut self) -> io::Result<Progress> {
        while !self.setup.is_over.load(Ordering::Relaxed) {
            if !matches!(self.state, State::Running(_)) {
                if let Some(Message::Packet(packet)) = self.gdb.receive(true)?
                    && self.serve(packet)?
                {
                    return Ok(Progress::Resumed);
                }
                continue;
            }
            if self.gdb.receive(false)? == Some(Message::Interrupt) {
                self.stub.0.write(&[INTERRUPT])?;
            }
            let Some(Message::Packet(reply)) = self.stub.0.receive(false)? else {
                return Ok(Progress::Running);
            };
            self.reply = reply;
            if self.reply.starts_with(b"T05")
                && let pc = self.stub.register(RIP)?
                && let Some(&hook) = self.setup.hooks.at.get(&pc)
                && self.own.contains(&pc)
            {
                return Ok(Progress::Hit(hook));
            }
            self.hand_to_gdb()?;
        }
        Ok(Progress::Over)
    }

    /// Returns whether the guest runs.
    fn serve(&mut self, packet: Vec<u8>) -> io::Result<bool> {
        match &packet[..] {
            // QEMU would let the guest run on, or exit.
            [b'D' | b'k', ..] | [b'v', b'K', b'i', b'l', b'l', ..] => {
                self.gdb.send(b"OK")?;
                self.end();
            }
            [b'c' | b'C' | b's' | b'S', ..] | [b'v', b'C', b'o', b'n', b't', b';', ..] => {
                if self.is_held {
                    self.state = State::Withheld;
                    return self.announce(PAST_ITS_END).map(|()| false);
                }
                // A step may begin on one of them.
                let is_step = packet
                    .split(|it| *it == b';')
                    .any(|it| matches!(it, [b's' | b'S', ..]));
                self.set_own(!is_step)?;
                self.stub.0.send(&packet)?;
                self.state = State::Running(packet);
                return Ok(true);
            }
            _ => {
                self.note_breakpoint(&packet);
                self.stub.0.send(&packet)?;
                let mut is_answered = false;
                while !is_answered {
                    let reply = self.stub.next()?;
                    // What a `monitor` command prints comes first.
                    is_answered = !reply.starts_with(b"O") || reply == b"OK";
                    self.gdb.send(&reply)?;
                }
            }
        }
        Ok(false)
    }

    fn note_breakpoint(&mut self, packet: &[u8]) {
        let text = str::from_utf8(packet).unwrap_or_default();
        let mut fields = text.split(',');
        let (kind, address) = (fields.next(), fields.next());
        match (
            kind,
            address.and_then(|it| u64::from_str_radix(it, 16).ok()),
        ) {
            (Some("Z0" | "Z1"), Some(address)) => drop(self.theirs.insert(address)),
            (Some("z0" | "z1"), Some(address)) => drop(self.theirs.remove(&address)),
            _ => {}
        }
    }

    fn set_own(&mut self, are_set: bool) -> io::Result<()> {
        let wanted = self.setup.hooks.at.keys().filter(|_| are_set);
        let wanted = BTreeSet::from_iter(wanted.copied());
        for address in wanted.symmetric_difference(&self.own) {
            (self.stub).set_breakpoint(*address, wanted.contains(address))?;
        }
        self.own = wanted;
        Ok(())
    }

    fn hand_to_gdb(&mut self) -> io::Result<()> {
        self.set_own(false)?;
        self.state = State::Stopped;
        self.gdb.send(&self.reply)
    }

    /// Takes what a hook has to tell. Returns whether this is the place to stop.
    pub fn look(&mut self, hook: Hook, console: &Scanner) -> io::Result<bool> {
        let (stub, hooks) = (&mut self.stub, &mut self.setup.hooks);
        let is_hung =
            || (console.report()).is_some_and(|it| it.title.starts_with("INFO: task hung"));
        let is_reporting = console.started() || console.dump().is_some();
        let argument = stub.register(RDI)?;
        let registers = match hook {
            Hook::Nmi | Hook::Registers => saved_registers(stub, argument)?,
            Hook::Task if is_hung() => hooks.task_registers(stub, argument)?,
            _ => None,
        };
        match registers.map(|it| (thread_of(&self.reply), it)) {
            Some(fault) if hook == Hook::Registers && !is_reporting => {
                self.early_fault = Some(fault)
            }
            Some(fault) if !self.faults.iter().any(|it| it.0 == fault.0) => self.faults.push(fault),
            _ => {}
        }
        if hook == Hook::Dump && console.started() {
            let top = stub.register(RSP)?;
            hooks.at.insert(stub.word(top)?, Hook::AfterDump);
        } else if hook == Hook::AfterDump && console.started() && !console.complete() {
            self.is_flushing = !self.is_flushing && hooks.flush_console(stub)?;
        }
        Ok(match hook {
            Hook::Restart => true,
            Hook::Panic => console.started(),
            _ => console.complete(),
        })
    }

    /// Lets the guest go on from a hook, unless the user has a breakpoint there too.
    pub fn pass(&mut self) -> io::Result<()> {
        let pc = self.stub.register(RIP)?;
        if self.theirs.contains(&pc) {
            return self.hand_to_gdb();
        }
        self.own.remove(&pc);
        self.stub.set_breakpoint(pc, false)?;
        (self.stub).ask(&format!("vCont;s:{}", thread_of(&self.reply)))?;
        self.set_own(true)?;
        match &self.state {
            State::Running(packet) => self.stub.0.send(packet),
            _ => Ok(()),
        }
    }

    /// Stops a guest that gdb has let run. `is_at_hook` if it stands already.
    pub fn halt(&mut self, is_at_hook: bool) -> io::Result<()> {
        if matches!(self.state, State::Running(_)) {
            if !is_at_hook {
                self.reply = self.stub.interrupt()?;
            }
            self.state = State::Withheld;
        }
        self.set_own(false)
    }

    /// Stops the guest for good.
    pub fn hold(&mut self, is_at_hook: bool) -> io::Result<()> {
        self.is_held = true;
        self.halt(is_at_hook)
    }

    /// Turns a held guest back to the code at fault, and has gdb select its frame.
    pub fn show_fault(&mut self, report: Option<&Report>) -> io::Result<()> {
        let is_in_report = |fault: &mut (String, Registers)| {
            let stack = fault.1.iter().find(|it| it.0 == RSP).map_or(0, |it| it.1);
            report.is_some_and(|it| it.text.contains(&format!(":{stack:016x} EFLAGS")))
        };
        if let Some(fault) = self.early_fault.take_if(is_in_report) {
            self.faults.retain(|it| it.0 != fault.0);
            self.faults.insert(0, fault);
        }
        for (thread, registers) in &self.faults {
            self.stub.select(thread)?;
            (registers.iter()).try_for_each(|&(it, value)| self.stub.set_register(it, value))?;
        }
        let named = report.and_then(|it| {
            let rest = it.text.split_once("CPU: ")?.1;
            rest.split(' ').next()?.parse().ok()
        });
        let mut threads = self.faults.iter().map(|it| &it.0);
        let guilty = threads.clone().find(|it| processor_of(it) == named);
        if let Some(thread) = guilty.or(threads.next()) {
            self.reply = format!("thread:{thread};").into();
        }
        match report.and_then(Report::function) {
            Some(name) => (self.at_stop).append(&format!("select-frame function {name}\n")),
            None => Ok(()),
        }
    }

    /// Tells gdb of a stop that was withheld, after some lines for the user.
    pub fn announce(&mut self, text: &str) -> io::Result<()> {
        if self.state != State::Withheld {
            return Ok(());
        }
        let thread = thread_of(&self.reply);
        self.stub.select(&thread)?;
        self.state = State::Stopped;
        let hex = String::from_iter(text.bytes().map(|it| format!("{it:02x}")));
        self.gdb.send(format!("O{hex}").as_bytes())?;
        self.gdb.send(format!("T00thread:{thread};").as_bytes())
    }
}
