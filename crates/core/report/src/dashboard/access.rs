//! Who may look, and under which names.

use std::fs;
use std::net::{IpAddr, SocketAddr};

#[derive(Clone, Debug)]
pub struct Access {
    /// The users of this machine who may see the pages. With `None`, anyone who can connect may.
    pub users: Option<Vec<u32>>,
    /// What a Host header may name, beside `localhost` and the address that was connected to.
    pub hosts: Vec<String>,
}

/// The two ends of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub ours: SocketAddr,
    pub theirs: SocketAddr,
}

impl Access {
    /// This process's user, and root, who can read the campaign anyway.
    pub fn owner() -> Vec<u32> {
        vec![rustix::process::geteuid().as_raw(), 0]
    }

    /// A page from elsewhere can make its own name resolve to this machine, but cannot hide that
    /// name. The port is not checked, since a tunnel changes it.
    pub(super) fn knows_host(&self, header: &str, ends: Ends) -> bool {
        let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
        let name = match header.rsplit_once(':') {
            Some((name, port)) if is_port(port) => name,
            _ => header,
        };
        let bare = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let bare = bare.unwrap_or(name);
        let is_ours = |ip: IpAddr| ip.is_loopback() || ip == ends.ours.ip().to_canonical();
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        bare.parse().is_ok_and(is_ours) || names.any(|known| known.eq_ignore_ascii_case(bare))
    }

    pub(super) fn admits(&self, ends: Ends) -> bool {
        let Some(users) = &self.users else {
            return true;
        };
        let in_table = |path| user_in(&fs::read_to_string(path).ok()?, ends);
        let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];
        // The kernel lists sockets a page at a time, and can skip one if others go meanwhile.
        let user = tables.iter().cycle().take(6).find_map(in_table);
        user.is_some_and(|user| users.contains(&user))
    }
}

/// The owner of a connection's other end, in one of the kernel's tables of sockets.
fn user_in(table: &str, ends: Ends) -> Option<u32> {
    let is =
        |field, end: SocketAddr| endpoint(field) == Some((end.ip().to_canonical(), end.port()));
    table.lines().find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..] else {
            return None;
        };
        // A socket that its owner has closed has no inode, and may be listed as root's.
        let found = inode != "0" && is(local, ends.theirs) && is(remote, ends.ours);
        found.then(|| user.parse().ok())?
    })
}

/// The address is printed as 32-bit words in the machine's own byte order.
fn endpoint(field: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = field.split_once(':')?;
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(short) => IpAddr::from(short),
        Err(long) => IpAddr::from(<[u8; 16]>::try_from(long).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ends(ours: &str, theirs: &str) -> Ends {
        let [ours, theirs] = [ours, theirs].map(|end| end.parse().unwrap());
        Ends { ours, theirs }
    }

    fn knows(header: &str) -> bool {
        let access = Access {
            users: None,
            hosts: vec!["lab.example".into()],
        };
        access.knows_host(header, ends("192.0.2.1:80", "192.0.2.9:999"))
    }

    #[test]
    fn only_this_machines_names_and_the_given_ones_are_known() {
        let known = "localhost LocalHost:1 127.0.0.1:80 [::1]:80 [::1] 192.0.2.1:5 lab.example:80";
        for header in known.split(' ') {
            assert!(knows(header), "{header}");
        }
        let unknown = " a.example localhost.a.example 127.0.0.1.a.example:80 192.0.2.2 \
            localhost:80@a.example a.example:localhost x.lab.example";
        for header in unknown.split(' ') {
            assert!(!knows(header), "{header}");
        }
    }

    #[test]
    fn a_connection_belongs_to_whoever_holds_its_other_end() {
        let mapped = "0000000000000000FFFF00000100007F";
        let table = format!(
            "sl local_address rem_address st tx:rx tr:when retrnsmt uid timeout inode
             0: 0100007F:0050 0100007F:0400 01 0:0 0:0 0 7 0 11 1
             1: 0100007F:0400 0100007F:0050 01 0:0 0:0 0 1000 0 12 1
             2: 0100007F:0401 0100007F:0050 05 0:0 0:0 0 0 0 0 3
             3: {mapped}:0402 {mapped}:0050 01 0:0 0:0 0 1002 0 13 1"
        );
        let user = |theirs| user_in(&table, ends("127.0.0.1:80", theirs));
        assert_eq!(user("127.0.0.1:1024"), Some(1000));
        assert_eq!(user("127.0.0.1:1025"), None);
        assert_eq!(user("127.0.0.1:1026"), Some(1002));
        assert_eq!(user("192.0.2.9:1024"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_name_in_another_domain_is_known(
            start in "(localhost|127\\.0\\.0\\.1|\\[::1\\]|[:.@é0-9]){0,4}",
            port in "(:[0-9]{0,5})?",
        ) {
            let header = format!("{start}.test{port}");
            prop_assert!(!knows(&header));
        }
    }
}
