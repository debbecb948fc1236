//! Real programs, each of which must replay twenty times out of twenty.
//!
//! Every server listens on a loopback port that the test chose, and reads no system configuration.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::harness::{INPUT, Outcome, Running, Scene, run, wait_for};
use crate::show::tshark;

const TIMES: usize = 20;

/// A file of a package that `setup` unpacked.
fn unpacked(path: &str) -> String {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let cache = variable("TRAPLINE_CACHE").unwrap_or_else(|| {
        let caches =
            variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
        caches.join("trapline")
    });
    let path = cache.join("programs").join(path);
    assert!(
        path.exists(),
        "{} is missing\n  help: run crates/cli/tests/env/setup",
        path.display()
    );
    path.into_os_string().into_string().unwrap()
}

fn replays(files: &[(&str, &str)], command: &[&str]) -> Outcome {
    let mut scene = Scene::new();
    files
        .iter()
        .for_each(|(name, text)| scene.write(name, text));
    let recorded = scene.record(command).code(0).checked();
    scene.replays(&recorded.bytes, TIMES);
    recorded
}

#[test]
fn jq() {
    replays(
        &[("a.json", r#"{"list": [1, 2, 39]}"#)],
        &["jq", "(.list | add), now", "a.json"],
    )
    .prints("42\n");
}

#[test]
fn sqlite3() {
    let script = "pragma journal_mode = wal; create table t(a, b); insert into t values (20, random()), (22, 0);
        select sum(a), max(b), datetime('now') from t;";
    replays(&[], &["sqlite3", "-init", "/dev/null", "data.db", script]).prints("42|");
}

#[test]
fn xmllint() {
    let command = ["xmllint", "--nonet", "--nocatalogs", "--format", "a.xml"];
    replays(&[("a.xml", "<a><b c='d'>e</b></a>")], &command).prints("  <b c=\"d\">e</b>");
}

#[test]
fn python3() {
    let script = "import random, subprocess, threading, time
thread = threading.Thread(target=lambda: print(open('input').read(), random.random()))
thread.start()
thread.join()
print(time.time(), hash('a'), id(thread), subprocess.check_output(['wc', 'input']))";
    replays(&[("a.py", script)], &["python3", "-B", "a.py"]).prints(INPUT);
}

#[test]
fn node() {
    let script = "require('fs').promises.readFile('input', 'utf8').then(text => setTimeout(() =>
        console.log(text, Math.random(), Date.now(), require('crypto').randomUUID()), 5))";
    replays(&[("a.js", script)], &["node", "a.js"]).prints(INPUT);
}

#[test]
fn xz_with_two_threads() {
    let text: String = (0..40_000u64)
        .map(|number| format!("{}\n", number * number))
        .collect();
    let recorded = replays(
        &[("text", &text)],
        &["xz", "-T2", "-1", "--block-size=64KiB", "-c", "text"],
    );
    let scene = Scene::new();
    scene.write("text.xz", recorded.bytes);
    assert!(
        run(scene.command("xz").args(["-dc", "work/text.xz"]))
            .code(0)
            .stdout
            == text
    );
}

#[test]
fn git_hash_object() {
    let command = [
        "env",
        "GIT_CONFIG_NOSYSTEM=1",
        "git",
        "hash-object",
        "input",
    ];
    replays(&[], &command).prints("4b5fa63702dd96796042e92787f464e28f09f17d");
}

#[test]
fn gcc() {
    let mut scene = Scene::new();
    scene.write(
        "a.c",
        "#include <stdio.h>\nint main(void) { int unused; return puts(__TIME__); }\n",
    );
    let recorded = scene
        .record(&["gcc", "-Wall", "-c", "a.c"])
        .code(0)
        .checked()
        .says("unused variable");
    assert!(
        fs::read(scene.path("work/a.o"))
            .unwrap()
            .starts_with(b"\x7fELF")
    );
    scene.replays(&recorded.bytes, TIMES);
    scene.replay(&["--all"]).says("unused variable");
}

#[test]
fn a_shell_pipeline() {
    replays(&[], &["sh", "-c", "cat input | wc"]).prints("1       2      13");
}

#[test]
fn static_busybox() {
    let busybox = unpacked("busybox-static/bin/busybox");
    replays(
        &[],
        &[
            &busybox,
            "sh",
            "-c",
            "date; echo $RANDOM; sort input | tr a-z A-Z",
        ],
    )
    .prints("HELLO, WORLD");
}

fn free_port() -> u16 {
    wait_for("a free port", || {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        UdpSocket::bind(address).is_ok().then_some(address.port())
    })
}

fn connect(server: &mut Running, port: u16) -> TcpStream {
    let stream = server.wait_for("the server listened", || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

fn exchange(mut stream: TcpStream, request: &str) -> String {
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn redis_server() {
    let mut scene = Scene::new();
    // Debian's server is this program under another name, in a package that starts a service.
    let program = scene.path("redis-server");
    std::os::unix::fs::symlink("/usr/bin/redis-check-rdb", &program).unwrap();
    let port = free_port();
    let command = [
        program.to_str().unwrap(),
        "--bind",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--save",
        "",
    ];
    let mut server = Running::start(&mut scene.recorder(&[], &command));
    let reply = exchange(
        connect(&mut server, port),
        "SET a 41\r\nINCR a\r\nSADD s x y z\r\nSPOP s\r\nQUIT\r\n",
    );
    assert!(reply.starts_with("+OK\r\n:42\r\n"), "{reply}");
    assert!(
        exchange(connect(&mut server, port), "GET a\r\nINFO\r\nQUIT\r\n")
            .starts_with("$2\r\n42\r\n")
    );
    server.signal(Signal::TERM);
    let recorded = server.finish().code(0).checked().prints("ready to exit");
    scene.replays(&recorded.bytes, TIMES);
}

#[test]
fn lighttpd() {
    let mut scene = Scene::new();
    let (port, work) = (free_port(), scene.path("work"));
    let settings = format!(
        "server.bind = \"127.0.0.1\"\nserver.port = {port}\nserver.document-root = {work:?}\n\
         server.upload-dirs = ({work:?})\nserver.modules = (\"mod_accesslog\")\naccesslog.filename = \"/dev/fd/2\"\n"
    );
    scene.write("settings", settings);
    let large = "0123456789".repeat(20_000);
    scene.write("large", &large);
    let (program, modules) = (
        unpacked("lighttpd/usr/sbin/lighttpd"),
        unpacked("lighttpd/usr/lib/lighttpd"),
    );
    let mut server = Running::start(
        &mut scene.recorder(&[], &[&program, "-D", "-f", "settings", "-m", &modules]),
    );
    for (path, end) in [
        ("input", INPUT),
        ("large", &large),
        ("missing", "</html>\n"),
    ] {
        let reply = exchange(
            connect(&mut server, port),
            &format!("GET /{path} HTTP/1.0\r\n\r\n"),
        );
        assert!(reply.ends_with(end), "{reply:.500}");
    }
    // After SIGTERM its status depends on whether a connection is still open.
    server.signal(Signal::INT);
    let recorded = server.finish().code(0).checked();
    scene.replays(&recorded.bytes, TIMES);
    scene.replay(&[]).says("server started");
    let fields = [
        "http.request.uri",
        "http.response.code",
        "http.content_length",
    ];
    let seen = tshark(&scene, &format!("http && tcp.port == {port}"), &fields);
    assert_eq!(
        seen[..5],
        [
            "/input,,",
            ",200,13",
            "/large,,",
            ",200,200000",
            "/missing,,"
        ]
    );
}

#[test]
fn dnsmasq() {
    let mut scene = Scene::new();
    let port = free_port();
    let command = [
        "dnsmasq",
        "--no-daemon",
        "--conf-file=/dev/null",
        "--no-resolv",
        "--no-hosts",
        "--pid-file=",
        "--log-facility=-",
        "--log-queries",
        "--bind-interfaces",
        "--listen-address=127.0.0.1",
        "--address=/a.test/192.0.2.7",
        &format!("--port={port}"),
    ];
    let mut server = Running::start(&mut scene.recorder(&[], &command));
    drop(connect(&mut server, port));
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    client
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    client
        .send_to(
            b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01",
            ("127.0.0.1", port),
        )
        .unwrap();
    let mut reply = [0; 512];
    let length = client.recv(&mut reply).unwrap();
    assert!(reply[..length].ends_with(&[192, 0, 2, 7]));
    server.signal(Signal::TERM);
    let recorded = server.finish().code(0).checked();
    scene.replays(&recorded.bytes, TIMES);
    scene.replay(&[]).says("query[A] a.test");
    let own = client.local_addr().unwrap().port();
    let seen = tshark(&scene, "dns", &["udp.srcport", "dns.qry.name", "dns.a"]);
    assert_eq!(
        seen,
        [format!("{own},a.test,"), format!("{port},a.test,192.0.2.7")]
    );
}

#[test]
fn curl() {
    let mut scene = Scene::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let command = [
        "curl",
        "-q",
        "-sS",
        "--noproxy",
        "*",
        "-w",
        "%{time_total}",
        &format!("http://{address}/page"),
    ];
    let mut client = Running::start(&mut scene.recorder(&[], &command));
    let (mut stream, _) = client.wait_for("curl connected", || listener.accept().ok());
    assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
    stream
        .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
        .unwrap();
    let recorded = client.finish().code(0).checked().prints("hello");
    drop((stream, listener));
    scene.replays(&recorded.bytes, TIMES);
    scene.show(&[]).prints(&format!("  tcp:{address}\n"));
}

/// A pseudo-terminal, and what has appeared on it.
pub struct Terminal {
    pub keyboard: File,
    screen: Vec<u8>,
}

impl Terminal {
    /// Records a program that has the terminal for its own, as under a shell.
    pub fn record(scene: &Scene, program: &[&str]) -> (Self, Running) {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        tcsetwinsize(
            &master,
            Winsize {
                ws_row: 24,
                ws_col: 80,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(
            pty::ptsname(&master, Vec::new()).unwrap(),
            flags,
            Mode::empty(),
        )
        .unwrap();
        let mut command = scene.command("setsid");
        command
            .arg("--ctty")
            .arg(&scene.trapline)
            .args(["env", "record"])
            .arg(&scene.campaign)
            .arg("--")
            .args(program);
        command.current_dir(scene.path("work")).env("TERM", "xterm");
        command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        (
            Self {
                keyboard: master.into(),
                screen: Vec::new(),
            },
            Running::with_own_streams(&mut command),
        )
    }

    pub fn shows(&mut self, text: &str) -> Option<()> {
        // It stops when there is nothing more for now.
        let _ = self.keyboard.read_to_end(&mut self.screen);
        String::from_utf8_lossy(&self.screen)
            .contains(text)
            .then_some(())
    }
}

#[test]
fn nano_on_a_terminal() {
    let mut scene = Scene::new();
    let (mut terminal, mut nano) = Terminal::record(&scene, &["nano", "--ignorercfiles", "input"]);
    for (awaited, keys) in [
        ("hello, world", "typed "),
        ("typed", "\x0f"),
        ("File Name", "\r"),
        ("Wrote", "\x18"),
    ] {
        nano.wait_for(awaited, || terminal.shows(awaited));
        terminal.keyboard.write_all(keys.as_bytes()).unwrap();
    }
    nano.wait_for("the check", || terminal.shows("faithful"));
    nano.finish().code(0);
    assert_eq!(
        fs::read_to_string(scene.path("work/input")).unwrap(),
        format!("typed {INPUT}")
    );
    let replayed = scene.replay(&[]).code(0).prints("Wrote");
    // The terminal added carriage returns of its own.
    let bare = |bytes: &[u8]| {
        bytes
            .iter()
            .copied()
            .filter(|byte| *byte != b'\r')
            .collect::<Vec<_>>()
    };
    assert!(bare(&terminal.screen).starts_with(&bare(&replayed.bytes)));
    scene.replays(&replayed.bytes, TIMES);
}

#[test]
fn x11_clients() {
    let scenes = [Scene::new(), Scene::new()];
    let number = scenes[0].path("display");
    // It picks a free display, and listens on an abstract Unix socket alone.
    let mut xvfb = scenes[0].command("Xvfb");
    xvfb.args([
        "-displayfd",
        "1",
        "-nolisten",
        "tcp",
        "-nolisten",
        "unix",
        "-noreset",
        "-screen",
        "0",
        "320x240x24",
    ]);
    let mut xvfb = Running::with_own_streams(xvfb.stdout(File::create(&number).unwrap()));
    let number = xvfb.wait_for("Xvfb was ready", || {
        fs::read_to_string(&number)
            .ok()
            .filter(|line| line.ends_with('\n'))
    });
    let record = |scene: &Scene, command| {
        run(scene
            .recorder(&[], command)
            .env("DISPLAY", format!("unix:{}", number.trim())))
        .code(0)
        .checked()
    };
    let recorded = [
        record(&scenes[0], &["xdpyinfo"]).prints("320x240 pixels"),
        record(&scenes[1], &["xmessage", "-timeout", "1", "-file", "input"]),
    ];
    drop(xvfb);
    for (mut scene, recorded) in scenes.into_iter().zip(recorded) {
        scene.replays(&recorded.bytes, TIMES);
        scene
            .show(&[])
            .prints(&format!("unix:@/tmp/.X11-unix/X{number}"));
    }
}
