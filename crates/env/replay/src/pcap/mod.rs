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

use framing::{MAX_PAYLOAD, Network};
use pcap_file::DataLink;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::{PcapNgWriteError, PcapNgWriter};

use crate::recording::Recording;
use crate::sources::{Direction, Message, Step, walk};
use crate::{Error, Result, error};

/// Wireshark's tags for an exported PDU: the name of its dissector, `data`, and the end of tags.
const PLAIN_DATA: &[u8] = b"\0\x0c\0\x04data\0\0\0\0";
/// An option's length has 16 bits.
const MAX_LABEL: usize = 8192;

/// Writes the chosen messages to a new file that only its owner can read, and counts the packets.
pub fn write(recording: &Recording, path: &Path, chosen: impl Fn(&Message) -> bool) -> Result<u64> {
    let file = crate::recording::create_private(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::bad_input(format!("{} already exists", path.display()))
            .help("name a new file for the capture, or delete this one first"),
        _ => error::file(path)(error),
    })?;
    let written = Capture::new(file)
        .map_err(error::file(path))
        .and_then(|mut capture| {
            let failure = walk(recording, |step| {
                let added = match step {
                    Step::Message(message) if message.peeked || !chosen(&message) => Ok(()),
                    Step::Message(message) => capture.message(&message),
                    Step::Ended {
                        link,
                        direction,
                        time,
                    } => {
                        let packets = capture.network.end(link, direction);
                        packets.and_then(|packets| {
                            packets
                                .iter()
                                .try_for_each(|packet| capture.packet(0, time, packet, Vec::new()))
                        })
                    }
                };
                added.map_or_else(ControlFlow::Break, ControlFlow::Continue)
            })?;
            failure
                .map_or_else(|| capture.out.get_mut().flush(), Err)
                .map_err(error::file(path))?;
            Ok(capture.packets)
        });
    written.inspect_err(|_| drop(std::fs::remove_file(path)))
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
        interface
            .options
            .push(InterfaceDescriptionOption::IfName(label(name).into()));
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
        options: Vec<EnhancedPacketOption>,
    ) -> io::Result<()> {
        self.packets += 1;
        let block = EnhancedPacketBlock {
            interface_id: interface,
            timestamp: Duration::from_nanos(time),
            original_len: data.len() as u32,
            data: data.into(),
            options,
        };
        self.out
            .write_pcapng_block(block)
            .map(drop)
            .map_err(io_error)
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
            label(name)
        );
        let options = vec![
            EnhancedPacketOption::Flags(flags),
            EnhancedPacketOption::Common(CommonOption::Comment(Cow::Borrowed(&comment))),
        ];
        let bytes = message.parts().collect::<Vec<_>>().concat();
        if let Some(link) = message.link {
            for packet in self.network.start(link, message.direction)? {
                self.packet(0, time, &packet, Vec::new())?;
            }
            let packets = self.network.carry(link, message.direction, &bytes)?;
            return packets
                .iter()
                .try_for_each(|packet| self.packet(0, time, packet, options.clone()));
        }
        for part in bytes.chunks(MAX_PAYLOAD) {
            let next = self.interfaces.len() as u32 + 1;
            let interface = *self.interfaces.entry(name.clone()).or_insert(next);
            if interface == next {
                self.describe(DataLink::WIRESHARK_UPPER_PDU, name)?;
            }
            self.packet(
                interface,
                time,
                &[PLAIN_DATA, part].concat(),
                options.clone(),
            )?;
        }
        Ok(())
    }
}

fn label(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_LABEL)]
}

fn io_error(error: PcapNgWriteError) -> io::Error {
    match error {
        PcapNgWriteError::Io(error) => error,
        other => io::Error::other(other),
    }
}
