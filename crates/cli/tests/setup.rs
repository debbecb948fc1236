//! `testkernel/setup`, against a stand-in for apt on a system that has only `qemu-utils`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Debian's QEMU would remove `qemu-utils`, until one from backports is installed.
const APT_GET: &str = r#"
case "$*" in
"-s "*qemu-system-x86*) grep -qs -- "-t .*-backports" "$LOG" || echo "Remv qemu-utils [$UTILS]" ;;
indextargets*) echo file:/mirror ;;
*" install "*) echo "$*" >>"$LOG" ;;
esac"#;
const DPKG_QUERY: &str = r#"case "$*" in *Version*qemu-utils) echo "$UTILS" ;; *) exit 1 ;; esac"#;

/// Returns whether it succeeded, its messages, and the commands that would have installed something.
fn set_up(utils_version: &str) -> (bool, String, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("apt-get", APT_GET),
        ("dpkg-query", DPKG_QUERY),
        ("id", "echo 0"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let log = folder.path().join("log");
    let path = format!(
        "{}:{}",
        folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    let output = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../testkernel/setup"
    ))
    .env("PATH", path)
    .env("LOG", &log)
    .env("UTILS", utils_version)
    .output()
    .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    (
        output.status.success(),
        said,
        fs::read_to_string(log).unwrap_or_default(),
    )
}

#[test]
fn set_up_takes_qemu_from_backports_or_stops_and_never_removes_a_package() {
    let (succeeded, said, installs) = set_up("1:10.0.2+ds-2~bpo12+1");
    assert!(succeeded, "{said}");
    let first = installs.lines().next().unwrap();
    assert!(first.ends_with("-backports qemu-system-x86"), "{installs}");
    assert!(
        installs.lines().all(|line| line.contains("--no-remove")),
        "{installs}"
    );

    let (succeeded, said, installs) = set_up("1:9.0-local");
    assert!(
        !succeeded && said.contains("would remove qemu-utils"),
        "{said}"
    );
    assert_eq!(installs, "");
}
