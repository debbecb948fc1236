//! Sources, messages and captures.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::{Scene, run};

/// Writes a capture, and gives the fields of the packets that match. None may be malformed, and
/// TCP must need no excuses.
pub fn tshark(scene: &Scene, filter: &str, fields: &[&str]) -> Vec<String> {
    scene.show(&["--pcap", "capture.pcapng"]).code(0);
    let mut tshark = scene.command("tshark");
    tshark.args([
        "-n",
        "-r",
        "capture.pcapng",
        "-T",
        "fields",
        "-E",
        "separator=,",
    ]);
    // Whatever else is known to use the ports that the kernel picked.
    tshark.args([
        "-o",
        "tcp.try_heuristic_first:TRUE",
        "-o",
        "udp.try_heuristic_first:TRUE",
    ]);
    tshark.args([
        "-Y",
        &format!("({filter}) || tcp.analysis.flags || (!ip && _ws.malformed)"),
    ]);
    tshark.args(fields.iter().flat_map(|field| ["-e", field]));
    run(&mut tshark)
        .code(0)
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}

fn json(scene: &Scene, args: &[&str]) -> Value {
    serde_json::from_str(&scene.show(&[&["--json"], args].concat()).code(0).stdout).unwrap()
}

/// The messages that are not a loader's, as `in SOURCE LENGTH`.
fn messages(scene: &Scene, process: &str) -> Vec<String> {
    let shown = json(scene, &["--process", process]);
    let lines = shown["messages"].as_array().unwrap().iter().map(|message| {
        let [direction, source] =
            ["direction", "source"].map(|field| message[field].as_str().unwrap());
        format!("{direction} {source} {}", message["length"])
    });
    lines.filter(|line| !line.contains(".so")).collect()
}

fn without_stdout(mut messages: Vec<String>) -> Vec<String> {
    messages.retain(|line| !line.starts_with("out stdout"));
    messages
}

/// The numbers on the last line of a program's output.
fn ports(output: &str) -> Vec<&str> {
    output.lines().last().unwrap().split(' ').skip(1).collect()
}

#[test]
fn sources_keep_their_names_by_any_route() {
    let (scene, _) = Scene::recorded("names");
    assert_eq!(
        messages(&scene, "1"),
        [
            "out unix:socket 2",
            "in unix:1@socket 2",
            "out pipe:1 3",
            "in pipe:1 3",
            r"out folder/\u{1b}[2J\xff 12",
            "in input 13",
            "in stdin 5",
            "out stdout 5",
        ]
    );
    for args in [&[][..], &["--all"], &["--json"]] {
        let shown = scene.show(args).code(0).prints("title");
        assert!(
            !shown
                .stdout
                .contains(|letter: char| letter.is_control() && letter != '\n'),
            "{shown:?}"
        );
        assert_eq!(
            shown.stdout.contains("libc.so.6"),
            !args.is_empty(),
            "{shown:?}"
        );
    }
    let fields = [
        "frame.interface_name",
        "frame.packet_flags_direction",
        "data.data",
    ];
    let seen = tshark(&scene, "frame.interface_name == \"pipe:1\"", &fields);
    assert_eq!(
        seen,
        ["pipe:1,0x00000002,616263", "pipe:1,0x00000001,616263"]
    );
}

#[test]
fn a_descriptor_keeps_its_name_in_another_process_or_program() {
    let (scene, _) = Scene::recorded("passed_descriptor");
    assert_eq!(
        without_stdout(messages(&scene, "1")),
        ["in socketpair:1 1", "in input 13"]
    );
    assert_eq!(messages(&scene, "2"), ["out socketpair:1 1"]);
    let (scene, _) = Scene::recorded("exec");
    assert_eq!(
        without_stdout(messages(&scene, "1")),
        ["in input 4", "in input 4"]
    );
}

#[test]
fn each_datagram_is_a_message() {
    let (scene, recorded) = Scene::recorded("datagrams");
    let [from, to] = ports(&recorded.stdout)[..] else {
        panic!("{recorded:?}")
    };
    let sent = [3, 0, 5].map(|length| format!("out udp:127.0.0.1:{to} {length}"));
    // The program does not ask for the whole of the last two's address.
    let received = [(from, 3), (from, 0), (to, 5), (to, 2)]
        .map(|(port, length)| format!("in udp:127.0.0.1:{port} {length}"));
    assert_eq!(
        without_stdout(messages(&scene, "1")),
        [&sent[..], &received].concat()
    );
    let seen = tshark(
        &scene,
        "udp && frame.packet_flags_direction == 1",
        &["ip.src", "udp.srcport", "udp.dstport", "udp.payload"],
    );
    assert_eq!(
        seen,
        [
            format!("127.0.0.1,{from},{to},6f6e65"),
            format!("127.0.0.1,{from},{to},"),
            format!("0.0.0.0,0,{to},7468")
        ]
    );
}

#[test]
fn a_connection_that_was_recorded_at_both_ends_is_captured_once() {
    let (scene, recorded) = Scene::recorded("connection");
    let port = ports(&recorded.stdout)[0];
    assert_eq!(
        messages(&scene, "2"),
        [
            format!("out tcp:127.0.0.1:{port} 4"),
            format!("in tcp:127.0.0.1:{port} 5")
        ]
    );
    let shown = json(&scene, &["--process", "1"]);
    let accepted = shown["sources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|source| source["kind"] == "accepted")
        .unwrap();
    assert!(
        accepted["name"]
            .as_str()
            .unwrap()
            .ends_with(&format!("@127.0.0.1:{port}")),
        "{accepted}"
    );
    assert_eq!(
        (&accepted["in"]["bytes"], &accepted["out"]["bytes"]),
        (&4.into(), &5.into())
    );
    let seen = tshark(
        &scene,
        &format!("tcp.port == {port} && tcp.len > 0"),
        &["tcp.stream", "tcp.payload"],
    );
    assert_eq!(seen, ["0,70696e67", "0,706f6e6721"]);
}

#[test]
fn a_capture_is_private_and_overwrites_nothing() {
    let (scene, _) = Scene::recorded("files");
    scene.show(&["--pcap", "new"]).code(0);
    assert_eq!(
        fs::metadata(scene.path("new"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    scene
        .show(&["--pcap", "work/input"])
        .refuses("already exists");
    assert_eq!(
        fs::read_to_string(scene.path("work/input")).unwrap(),
        crate::harness::INPUT
    );
    scene
        .show(&["--pcap", "missing/new"])
        .says("missing/new")
        .says("help: ");
    scene
        .show(&["--source", "other"])
        .refuses("no source named other");
    scene.show(&["--process", "2"]).refuses("no process 2");
}

#[test]
fn a_long_recording_is_listed_briefly() {
    let (scene, _) = Scene::recorded("chatter");
    let shown = scene
        .show(&["--source", "input"])
        .code(0)
        .prints(" 100000      500000 ")
        .prints("and 99950 more");
    assert!(shown.stdout.lines().count() < 70);
    assert!(scene.show(&["--all"]).code(0).stdout.lines().count() > 100_000);
}
