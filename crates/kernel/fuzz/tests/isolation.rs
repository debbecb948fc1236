//! The guest cannot reach the host, and the agent cannot run on it.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;

use kbuild::Kernel;
use vm::{AGENT, Guest, GuestOptions, Machine};

const REFUSAL: &str = "the agent runs only inside a guest that trapline started";
const NOBODY: u32 = 65534;

fn machine(options: GuestOptions) -> Machine {
    Machine::new(&Kernel::open(None).unwrap(), &options).unwrap()
}

#[test]
fn qemu_has_no_network_backend_and_no_host_folder_or_disk() {
    let machine = machine(GuestOptions::default());
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    let mut ask = |command| guest.ask_qemu(command).unwrap();
    assert_eq!(ask("info network").trim(), "");
    assert_eq!(ask("info block").trim(), "");

    let channels = ask("info chardev");
    let mut channels: Vec<_> = channels
        .lines()
        .filter_map(|line| line.split(':').next())
        .collect();
    channels.sort_unstable();
    assert_eq!(channels, ["monitor", "serial0"]);

    let devices = ask("info qtree");
    assert!(devices.contains("dev: isa-serial"), "{devices}");
    for forbidden in [
        "9p", "virtio", "vhost", "usb", "e1000", "ide-hd", "ide-cd", "floppy,",
    ] {
        assert!(!devices.contains(&format!("dev: {forbidden}")), "{devices}");
        assert!(!devices.contains(&format!("-{forbidden}-")), "{devices}");
    }
}

#[test]
fn an_emulated_network_card_is_plugged_into_nothing() {
    let machine = machine(GuestOptions {
        devices: vec!["e1000".into()],
        ..GuestOptions::default()
    });
    let mut guest = Guest::boot(&machine, &AtomicBool::new(false)).unwrap();
    let network = guest.ask_qemu("info network").unwrap();
    let lines: Vec<_> = network.lines().collect();
    assert!(
        matches!(lines[..], [card] if card.contains("type=nic,model=e1000")),
        "{network}"
    );
}

#[test]
fn the_agent_refuses_to_run_on_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let (bytes, agent) = (folder.path().join("bytes"), folder.path().join("agent"));
    std::fs::write(&bytes, AGENT).unwrap();
    // Written by another process, or a sibling test's fork could hold it open and make it busy.
    assert!(
        Command::new("install")
            .arg(&bytes)
            .arg(&agent)
            .status()
            .unwrap()
            .success()
    );
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new(&agent);
    // Should the guard ever break, the agent must have no power here.
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        said.contains(REFUSAL) && said.contains("not PID 1"),
        "{said}"
    );
}

#[test]
fn the_agent_refuses_to_run_as_pid_1_without_its_token() {
    let append = vec!["trapline.token=another".into()];
    let machine = machine(GuestOptions {
        append,
        ..GuestOptions::default()
    });
    let error = Guest::boot(&machine, &AtomicBool::new(false))
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.contains(REFUSAL) && error.contains("does not hold its token"),
        "{error}"
    );
}
