//! Takes a program through its one session, under either fuzzer's recorder.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_process};

use super::{Client, Exchange, Subject};
use crate::process::{self, POLL, Process};

const LIMIT: Duration = Duration::from_secs(60);
/// Lets a server see its client leave before it is stopped.
const SETTLING: Duration = Duration::from_millis(200);

/// `recorder` lacks only the program's own command line. The log goes in `folder` too.
pub fn record(subject: Subject, recorder: &mut Command, folder: &Path) -> Result<()> {
    let address = free_address()?;
    subject.prepare(recorder, folder, address.port())?;
    let mut recorder = Process::start(recorder, &folder.join("record.log"))?;
    let talked = match subject.client() {
        Client::None => return recorder.finish(LIMIT),
        Client::Tcp(exchanges) => over_tcp(&mut recorder, address, exchanges),
        Client::Udp(exchanges) => over_udp(&mut recorder, address, exchanges),
    };
    sleep(SETTLING);
    let stopped = stop(subject, &mut recorder);
    talked.with_context(|| recorder.failure("did not answer as it should"))?;
    stopped
}

fn free_address() -> Result<SocketAddr> {
    let free = (0..100).find_map(|_| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
        let address = listener.local_addr().ok()?;
        UdpSocket::bind(address).is_ok().then_some(address)
    });
    free.context("no loopback port is free")
}

/// Tries again for as long as the server does not listen yet.
fn once_listening<T>(server: &mut Process, mut try_it: impl FnMut() -> io::Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match try_it() {
            Err(error)
                if error.kind() == ErrorKind::ConnectionRefused && start.elapsed() < LIMIT =>
            {
                server.expect_running()?;
                sleep(POLL);
            }
            result => return Ok(result?),
        }
    }
}

fn holds(reply: &[u8], part: &[u8]) -> bool {
    reply.windows(part.len()).any(|window| window == part)
}

fn over_tcp(server: &mut Process, address: SocketAddr, exchanges: &[Exchange]) -> Result<()> {
    let mut stream = once_listening(server, || TcpStream::connect(address))?;
    stream.set_read_timeout(Some(LIMIT))?;
    for (request, expected) in exchanges {
        stream.write_all(request)?;
        let (mut reply, mut block) = (Vec::new(), [0; 4096]);
        while !holds(&reply, expected) {
            let length = stream.read(&mut block)?;
            ensure!(length > 0, "it hung up after {}", reply.escape_ascii());
            reply.extend(&block[..length]);
        }
    }
    Ok(())
}

fn over_udp(server: &mut Process, address: SocketAddr, exchanges: &[Exchange]) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(address)?;
    socket.set_read_timeout(Some(LIMIT))?;
    for (request, expected) in exchanges {
        let mut reply = [0; 4096];
        let length = once_listening(server, || {
            socket.send(request)?;
            socket.recv(&mut reply)
        })?;
        let reply = &reply[..length];
        ensure!(holds(reply, expected), "it said {}", reply.escape_ascii());
    }
    Ok(())
}

/// Signals the server itself, which is the recorder's child, since not every recorder passes a
/// signal on. How a server ends after one varies, so that is not checked.
fn stop(subject: Subject, recorder: &mut Process) -> Result<()> {
    if recorder.ended()?.is_none() {
        for child in process::children(recorder.id())? {
            let command = fs::read(format!("/proc/{}/cmdline", child.as_raw_nonzero()));
            if command.is_ok_and(|it| holds(&it, subject.name().as_bytes())) {
                kill_process(child, Signal::TERM)?;
            }
        }
    }
    recorder.wait(LIMIT).map(drop)
}
