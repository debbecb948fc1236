//! SeaweedFS, on loopback alone and with its telemetry off.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::wait_until;

/// As in `setup`.
const PROGRAM: &str = "programs/seaweedfs-4.18/bin/weed";
const PARTS: [&str; 4] = ["s3", "filer", "volume", "master"];
pub const BUCKET: &str = "fleet";
pub const KEY_ID: &str = "test-key-id";
pub const SECRET: &str = "test-secret-key";

pub struct Server {
    /// Two for each of the parts: HTTP, then gRPC.
    ports: Vec<u16>,
    process: Option<Child>,
    dir: TempDir,
}

/// Ports that the kernel hands to nobody by itself, so they stay free while the server is down.
fn free_ports(count: usize) -> Vec<u16> {
    let first = 20_000 + (std::process::id() % 1000) as u16 * 10;
    let is_free = |&port: &u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (first..).filter(is_free).take(count).collect()
}

impl Server {
    /// It is running, and has the bucket.
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let identity = json!({
            "name": "worker",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Read", "Write", "List"],
        });
        let config = json!({ "identities": [identity] }).to_string();
        fs::write(dir.path().join("s3.json"), config).unwrap();
        let mut server = Self {
            ports: free_ports(2 * PARTS.len()),
            process: None,
            dir,
        };
        server.start();
        let request = format!("POST /buckets/{BUCKET}/ HTTP/1.0\r\ncontent-length: 0\r\n\r\n");
        let mut filer = TcpStream::connect(("127.0.0.1", server.ports[2])).unwrap();
        let mut answer = String::new();
        filer.write_all(request.as_bytes()).unwrap();
        filer.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 201 "), "{answer}");
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    pub fn start(&mut self) {
        let dir = self.dir.path();
        let log = File::create(dir.join("log")).unwrap();
        let mut command = Command::new(kbuild::cache_dir().unwrap().join(PROGRAM));
        command.env_clear().env("HOME", dir).env("TMPDIR", dir);
        command.current_dir(dir).stdin(Stdio::null());
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command.args(["server", "-dir=.", "-s3", "-s3.config=s3.json"]);
        command.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args(["-master.telemetry=false", "-master.peers=none"]);
        command.args(["-master.volumeSizeLimitMB=16", "-volume.max=32"]);
        command.args(["-volume.minFreeSpace=1MiB", "-s3.port.iceberg=0"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        for (part, ports) in PARTS.iter().zip(self.ports.chunks(2)) {
            command.arg(format!("-{part}.port={}", ports[0]));
            command.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let process = command.spawn().expect("`make test` installs SeaweedFS");
        let process = self.process.insert(process);
        wait_until("the server to listen", || {
            let log = || fs::read_to_string(dir.join("log")).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "{}", log());
            let listens = |&port: &u16| TcpStream::connect(("127.0.0.1", port)).is_ok();
            self.ports.iter().all(listens)
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        // No option moves these.
        for (part, ports) in PARTS.iter().zip(self.ports.chunks(2)) {
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", ports[1]));
        }
    }
}
