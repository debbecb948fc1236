//! The programs that are fuzzed, and what each is given while it is recorded.

pub mod session;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base::Error;
use clap::ValueEnum;

use crate::text::value_name;

/// Both fuzzers get these limits, which are the defaults of both.
pub const DEPTH: &str = "50";
pub const TIMEOUT_MILLISECONDS: &str = "50";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Subject {
    Jq,
    Sqlite3,
    Xmllint,
    Dnsmasq,
    Lighttpd,
    RedisServer,
}

/// A request, and something that its reply holds.
pub type Exchange = (&'static [u8], &'static [u8]);

pub enum Client {
    None,
    Tcp(&'static [Exchange]),
    Udp(&'static [Exchange]),
}

macro_rules! inputs {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../data/env/", $name)))),*]
    };
}

const DNS: &[Exchange] = &[
    (
        b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x04shop\x04test\0\0\x01\0\x01",
        &[192, 0, 2, 7],
    ),
    (
        b"\0\x02\x01\0\0\x01\0\0\0\0\0\0\x03www\x04test\0\0\x1c\0\x01",
        b"\x20\x01\x0d\xb8",
    ),
    (
        b"\0\x03\x01\x20\0\x01\0\0\0\0\0\x01\x04note\x04test\0\0\x10\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0",
        b"open daily",
    ),
];
const HTTP: &[Exchange] = &[
    (
        b"GET /?page=1 HTTP/1.1\r\nHost: shop.test\r\nAccept: text/html\r\n\r\n",
        b"Open daily",
    ),
    (
        b"GET /index.html HTTP/1.1\r\nHost: shop.test\r\nRange: bytes=16-42\r\n\r\n",
        b"Corner Books",
    ),
    (
        b"POST /private/order HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 7\r\nConnection: close\r\n\r\nitem=12",
        b"</html>",
    ),
];
const REDIS: &[Exchange] = &[
    (b"*3\r\n$3\r\nSET\r\n$5\r\nstock\r\n$2\r\n41\r\n", b"+OK"),
    (b"*3\r\n$6\r\nINCRBY\r\n$5\r\nstock\r\n$1\r\n1\r\n", b":42"),
    (b"RPUSH orders atlas pen ink\r\n", b":3"),
    (b"LRANGE orders 0 -1\r\n", b"ink"),
    (b"ZADD prices 24.5 atlas 6 ink\r\n", b":2"),
    (b"QUIT\r\n", b"+OK"),
];

impl Subject {
    pub fn name(self) -> String {
        value_name(self)
    }

    /// The names and the texts of its files.
    fn inputs(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Jq => inputs!("orders.json"),
            Self::Sqlite3 => inputs!("orders.sql"),
            Self::Xmllint => inputs!("orders.xml"),
            Self::Dnsmasq => inputs!("dnsmasq.conf", "hosts"),
            Self::Lighttpd => inputs!("lighttpd.conf", "index.html"),
            Self::RedisServer => inputs!("redis.conf"),
        }
    }

    pub fn client(self) -> Client {
        match self {
            Self::Jq | Self::Sqlite3 | Self::Xmllint => Client::None,
            Self::Dnsmasq => Client::Udp(DNS),
            Self::Lighttpd => Client::Tcp(HTTP),
            Self::RedisServer => Client::Tcp(REDIS),
        }
    }

    /// For `env fuzz`: its own files and its client.
    pub fn flags(self) -> Vec<String> {
        let client = match self.client() {
            Client::None if self == Self::Sqlite3 => return vec!["--only=stdin".into()],
            Client::None => None,
            Client::Udp(_) => Some("--only=udp:*".into()),
            Client::Tcp(_) => Some("--only=accepted".into()),
        };
        let files = self
            .inputs()
            .iter()
            .map(|(name, _)| format!("--only=*{name}"));
        files.chain(client).collect()
    }

    /// Writes its files in `folder`, and appends its command line to a recorder's. A server
    /// listens on the loopback interface alone, and asks no other.
    pub fn prepare(self, recorder: &mut Command, folder: &Path, port: u16) -> Result<()> {
        for (name, text) in self.inputs() {
            fs::write(folder.join(name), text)?;
        }
        let port = port.to_string();
        recorder.current_dir(folder).env_clear();
        recorder.env("PATH", "/usr/bin:/bin").env("HOME", folder);
        match self {
            Self::Jq => recorder.arg(installed("/usr/bin/jq")?).args([
                "{shop, sums: [.orders[] | {customer, sum: ([.items[] | .price * .count] | add)}]}, .",
                "orders.json",
            ]),
            Self::Sqlite3 => recorder
                .arg(installed("/usr/bin/sqlite3")?)
                .args(["-safe", "-init", "/dev/null", ":memory:"])
                .stdin(File::open(folder.join("orders.sql"))?),
            Self::Xmllint => recorder
                .arg(installed("/usr/bin/xmllint")?)
                .args(["--nonet", "--nocatalogs", "--format", "orders.xml"]),
            Self::Dnsmasq => recorder
                .arg(installed("/usr/sbin/dnsmasq")?)
                .args(["--no-daemon", "--no-resolv", "--no-hosts", "--pid-file="])
                .args(["--conf-file=dnsmasq.conf", "--log-facility=-"])
                // This leaves the time out of its log, where EnvFuzz's replay fails.
                .arg("--keep-in-foreground")
                .args(["--bind-interfaces", "--listen-address=127.0.0.1"])
                .arg(format!("--port={port}")),
            Self::Lighttpd => {
                let unpacked = kbuild::cache_dir()?.join("programs/lighttpd/usr");
                recorder
                    .arg(installed(unpacked.join("sbin/lighttpd"))?)
                    .args(["-D", "-f", "lighttpd.conf", "-m"])
                    .arg(unpacked.join("lib/lighttpd"))
                    .env("PORT", port)
            }
            Self::RedisServer => {
                // Debian's server is this program under another name.
                let program = folder.join("redis-server");
                fs::copy(installed("/usr/bin/redis-check-rdb")?, &program)
                    .with_context(|| format!("cannot write {}", program.display()))?;
                recorder
                    .arg(program)
                    .args(["redis.conf", "--bind", "127.0.0.1", "--port", &port])
            }
        };
        Ok(())
    }
}

fn installed(path: impl Into<PathBuf>) -> Result<PathBuf> {
    let path = path.into();
    ensure!(
        path.is_file(),
        Error::failed(format!("{} is missing", path.display()))
            .help("run crates/cli/tests/env/setup")
    );
    Ok(path)
}
