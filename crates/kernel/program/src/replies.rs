//! Which calls send a netlink request, whose result is in the kernel's reply.

use syzlang::{CallDef, Target};

use crate::tree::{Arg, Call, Handle, Program, Var};

const AF_NETLINK: u64 = 16;
/// Each takes the socket first.
const SENDING: [&str; 7] = [
    "sendmsg", "sendto", "sendmmsg", "write", "writev", "pwritev2", "sendfile",
];
const READING: [&str; 5] = ["read", "readv", "recvfrom", "recvmsg", "recvmmsg"];
/// These neither look at a socket's replies, nor let another call do so.
const BLIND: [&str; 7] = [
    "bind",
    "connect",
    "setsockopt",
    "getsockopt",
    "getsockname",
    "getpeername",
    "syz_genetlink_get_family_id",
];

/// What becomes of the kernel's replies to a request, once its error has been looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replies {
    /// No call can read them. This is the cheaper.
    Dropped,
    Kept,
}

/// What the kernel said of a request that it rejected, beyond the error number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejection {
    /// The length and the type of the rejected message, which tell it from the others of a batch.
    pub length: u32,
    pub kind: u16,
    pub message: Option<String>,
    /// Of the attribute that is at fault. Offsets count from the start of the message.
    pub bad_offset: Option<u32>,
    pub missing_type: Option<u16>,
    /// The offset of the attribute that should have held the missing one.
    pub missing_nest: Option<u32>,
}

impl Program {
    /// For each call, `Some` if it may send to a netlink socket. Empty if the program makes none.
    pub fn netlink_requests(&self, target: &Target) -> Vec<Option<Replies>> {
        let opens = |call: &Call| opens_netlink(target, call);
        if !self.calls.iter().any(opens) {
            return Vec::new();
        }
        // Whatever a call makes from a socket may be another descriptor of it.
        let (mut sockets, mut copies) = (Vec::new(), Vec::new());
        let mut requests = Vec::with_capacity(self.calls.len());
        for (index, call) in self.calls.iter().enumerate() {
            let is_sending = SENDING.contains(&target[call.id].base_name());
            requests.push(match descriptor(call).filter(|_| is_sending) {
                Some(Handle::Result { var, .. }) if sockets.contains(&var) => {
                    Some(self.replies_to(target, index, var))
                }
                Some(Handle::Result { var, .. }) if copies.contains(&var) => Some(Replies::Kept),
                Some(Handle::Plain(number)) if may_be_open(number) => Some(Replies::Kept),
                _ => None,
            });
            let mut takes_socket = false;
            call.each_use(|var| takes_socket |= sockets.contains(&var) || copies.contains(&var));
            if takes_socket {
                copies.extend(call.result);
            } else if opens(call) {
                sockets.extend(call.result);
            }
        }
        requests
    }

    fn replies_to(&self, target: &Target, request: usize, socket: Var) -> Replies {
        let may_read = |(index, call): (usize, &Call)| {
            let name = target[call.id].base_name();
            let mut takes_socket = false;
            call.each_use(|var| takes_socket |= var == socket);
            if READING.contains(&name) {
                let is_guess =
                    matches!(descriptor(call), Some(Handle::Plain(it)) if may_be_open(it));
                return index > request && (takes_socket || is_guess);
            }
            takes_socket && !SENDING.contains(&name) && !BLIND.contains(&name)
        };
        if self.calls.iter().enumerate().any(may_read) {
            Replies::Kept
        } else {
            Replies::Dropped
        }
    }
}

fn opens_netlink(target: &Target, call: &Call) -> bool {
    let def: &CallDef = &target[call.id];
    if def.returns.is_none() {
        return false;
    }
    if call.number_at(0).map(|family| family as u32) == Some(AF_NETLINK as u32) {
        return matches!(def.base_name(), "socket" | "syz_init_net_socket");
    }
    let mut lineage = def.returns.into_iter().flat_map(|id| target.lineage(id));
    def.number.is_none() && lineage.any(|id| target[id].name == "sock_netlink")
}

/// The call's first argument.
fn descriptor(call: &Call) -> Option<Handle> {
    match *call.args.first()? {
        Arg::Resource { value, .. } => Some(value),
        Arg::Threaded { var, .. } => Some(Handle::of(var)),
        ref other => other.number().map(Handle::Plain),
    }
}

fn may_be_open(descriptor: u64) -> bool {
    (3..256).contains(&descriptor)
}
