//! A recording's messages as a pcapng capture.
//!
//! TCP and UDP messages are framed as IP packets on one interface. Every other source is an
//! interface of its own, whose packets are plain data.

mod framing;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use base::text::head;
use framing::{MAX_PAYLOAD, Network};
use pcap_file::DataLink;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::{PcapNgWriteError, PcapNgWriter};

use crate::recording::Recording;
use crate::sources::{Direction, Message, Transfer, walk};
use crate::{Error, Result, error};

/// Wireshark's tags for an exported PDU: the name of its dissector, `data`, and the end of tags.
const PLAIN_DATA: &[u8] = b"\0\x0c\0\x04data\0\0\0\0";
/// An option's length has 16 bits.
const MAX_LABEL: usize = 8192;

/// Writes the chosen messages to a new file that only its owner can read, and counts the packets.
pub fn write(recording: &Recording, path: &Path, chosen: impl Fn(&Message) -> bool) -> Result<u64> {
    let file = crate::recording::create_new_private(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::bad_input(format!("{} already exists", path.display()))
            .help("name a new file for the capture, or delete this one first"),
        _ => error::file(path)(error),
    })?;
    let written = write_to(file, path, recording, chosen);
    written.inspect_err(|_| drop(std::fs::remove_file(path)))
}

fn write_to(
    file: File,
    path: &Path,
    recording: &Recording,
    chosen: impl Fn(&Message) -> bool,
) -> Result<u64> {
    let mut capture = Capture::new(file).map_err(error::file(path))?;
    let failure = walk(recording, |transfer| {
        let added = match transfer {
            Transfer::Message(message) if message.peeked || !chosen(&message) => Ok(()),
            Transfer::Message(message) => capture.message(&message),
            Transfer::Ended {
                link,
                direction,
                time,
            } => {
                (capture.network.end(link, direction)).and_then(|it| capture.frames(time, it, &[]))
            }
        };
        added.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    let flushed = failure.map_or_else(|| capture.out.get_mut().flush(), Err);
    flushed.map(|()| capture.packets).map_err(error::file(path))
}

struct Capture {
    out: PcapNgWriter<BufWriter<File>>,
    network: Network,
    interfaces: HashMap<Rc<str>, u32>,
    packets: u64,
}

impl Capture {
    fn new(file: File) -> io::Result<Self> {
        let out = PcapNgWriter::new(BufWriter::new(file)).map_err(io_error)?;
        let mut capture = Self {
            out,
            network: Network::default(),
            interfaces: HashMap::new(),
            packets: 0,
        };
        capture.describe(DataLink::RAW, "network")?;
        Ok(capture)
    }

    fn describe(&mut self, link: DataLink, name: &str) -> io::Result<()> {
        let mut interface = InterfaceDescriptionBlock::new(link, 0);
        interface.options.push(InterfaceDescriptionOption::IfName(
            head(name, MAX_LABEL).into(),
        ));
        self.out
            .write_pcapng_block(interface)
            .map(drop)
            .map_err(io_error)
    }

    fn packet(
        &mut self,
        interface: u32,
        time: u64,
        data: &[u8],
        options: &[EnhancedPacketOption],
    ) -> io::Result<()> {
        self.packets += 1;
        let block = EnhancedPacketBlock {
            interface_id: interface,
            timestamp: Duration::from_nanos(time),
            original_len: data.len() as u32,
            data: data.into(),
            options: options.to_vec(),
        };
        self.out
            .write_pcapng_block(block)
            .map(drop)
            .map_err(io_error)
    }

    /// Writes IP packets, which all go on the first interface.
    fn frames(
        &mut self,
        time: u64,
        packets: Vec<Vec<u8>>,
        options: &[EnhancedPacketOption],
    ) -> io::Result<()> {
        packets
            .iter()
            .try_for_each(|it| self.packet(0, time, it, options))
    }

    fn message(&mut self, message: &Message) -> io::Result<()> {
        let (time, name) = (message.event.head.time, &message.source.name);
        let (flags, way) = match message.direction {
            Direction::In => (1, "from"),
            Direction::Out => (2, "to"),
        };
        let comment = format!(
            "process {}, message {}, {way} {}",
            message.process,
            message.number,
            head(name, MAX_LABEL)
        );
        let options = &[
            EnhancedPacketOption::Flags(flags),
            EnhancedPacketOption::Common(CommonOption::Comment(Cow::Borrowed(&comment))),
        ];
        let bytes = message.parts().collect::<Vec<_>>().concat();
        if let Some(link) = message.link {
            let handshake = self.network.start(link, message.direction)?;
            self.frames(time, handshake, &[])?;
            let packets = self.network.carry(link, message.direction, &bytes)?;
            return self.frames(time, packets, options);
        }
        for part in bytes.chunks(MAX_PAYLOAD) {
            let next = self.interfaces.len() as u32 + 1;
            let interface = *self.interfaces.entry(name.clone()).or_insert(next);
            if interface == next {
                self.describe(DataLink::WIRESHARK_UPPER_PDU, name)?;
            }
            self.packet(interface, time, &[PLAIN_DATA, part].concat(), options)?;
        }
        Ok(())
    }
}

fn io_error(error: PcapNgWriteError) -> io::Error {
    match error {
        PcapNgWriteError::Io(error) => error,
        other => io::Error::other(other),
    }
}
