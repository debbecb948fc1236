//! What strace's names stand for: the values of constants, and the layouts of structs.
//!
//! The script `extract` beside this file writes both tables from Linux's headers.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use syzlang::Target;

/// What the headers lack, or have as the C library sees it and not the kernel.
const OWN_CONSTANTS: &str = "NULL=0 O_LARGEFILE=32768 SA_RESTORER=67108864 SIG_DFL=0 SIG_IGN=1 \
    SIG_ERR=-1 SIGRTMIN=32 _IOC_NONE=0 _IOC_WRITE=1 _IOC_READ=2 _LINUX_CAPABILITY_VERSION_3=537396514 \
    nlctrl=16 SOL_SCTP=132 SOL_UDPLITE=136 SOL_CAN_RAW=101 GRND_INSECURE=4 MFD_NOEXEC_SEAL=8 MFD_EXEC=16";

/// Structs whose fields strace names in its own way, or that the headers have twice. A line is the
/// size, and each field as `name:offset:size`. An array has `x` and its element's size, and a
/// bitfield has its offset and size in bits, and `b`.
const OWN_LAYOUTS: &str = "\
16 tv_sec:0:8 tv_nsec:8:8 tv_usec:8:8
16 iov_base:0:8 iov_len:8:8
64 msg_hdr:0:56 msg_len:56:4
16 cmsg_len:0:8 cmsg_level:8:4 cmsg_type:12:4 cmsg_data:16:0x4
16 len:0:4 type:4:2 flags:6:2 seq:8:4 pid:12:4
8 u32:0:4 u64:0:8 sival_int:0:4 sival_ptr:0:8
32 sa_handler:0:8 sa_flags:8:8 sa_restorer:16:8 sa_mask:24:8
16 sigmask:0:8 sigsetsize:8:8
64 sigev_value:0:8 sigev_signo:8:4 sigev_notify:12:4 sigev_notify_thread_id:16:4
128 si_signo:0:4 si_errno:4:4 si_code:8:4 si_pid:16:4 si_uid:20:4 si_int:24:4 si_ptr:24:8
36 c_iflag:0:4 c_oflag:4:4 c_cflag:8:4 c_lflag:12:4 c_line:16:1 c_cc:17:19x1
48 key:0:4 uid:4:4 gid:8:4 cuid:12:4 cgid:16:4 mode:20:4
120 msg_perm:0:48 msg_qbytes:88:8
40 ifr_name:0:16x1 ifr_addr:16:16 ifr_dstaddr:16:16 ifr_broadaddr:16:16 ifr_netmask:16:16 \
ifr_hwaddr:16:16 ifr_flags:16:2 ifr_ifindex:16:4 ifr_metric:16:4 ifr_mtu:16:4 ifr_qlen:16:4 \
ifr_slave:16:16x1 ifr_newname:16:16x1 ifr_data:16:8
16 ifc_len:0:4 ifc_buf:8:8";

#[derive(Clone, Copy)]
pub enum Width {
    Bytes(usize),
    Bits(usize),
    Array { bytes: usize, element: usize },
}

pub struct Member {
    pub name: &'static str,
    /// In bits for a bitfield, and otherwise in bytes.
    pub offset: usize,
    pub width: Width,
}

pub struct Layout {
    pub size: usize,
    pub members: Vec<Member>,
    is_own: bool,
}

impl Layout {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|it| it.name == name)
    }

    fn parse(line: &'static str, is_own: bool) -> Option<Self> {
        let mut words = line.split(' ');
        let size = words.next()?.parse().ok()?;
        let member = |word: &'static str| {
            let (name, place) = word.split_once(':')?;
            let (offset, width) = place.split_once(':')?;
            let width = match (width.strip_suffix('b'), width.split_once('x')) {
                (Some(bits), _) => Width::Bits(bits.parse().ok()?),
                (_, Some((bytes, element))) => Width::Array {
                    bytes: bytes.parse().ok()?,
                    element: element.parse().ok()?,
                },
                _ => Width::Bytes(width.parse().ok()?),
            };
            let offset = offset.parse().ok()?;
            Some(Member {
                name,
                offset,
                width,
            })
        };
        Some(Self {
            size,
            members: words.filter_map(member).collect(),
            is_own,
        })
    }
}

pub struct Names<'t> {
    constants: FxHashMap<&'t str, u64>,
    calls: FxHashSet<&'t str>,
    layouts: Vec<Layout>,
    /// The layouts that have a member of each name.
    by_member: FxHashMap<&'static str, Vec<usize>>,
}

impl<'t> Names<'t> {
    /// The descriptions add the constants that the tables lack, such as those of a user's driver.
    pub fn new(target: &'t Target) -> Self {
        let described = target.types.iter().flat_map(|it| it.constants.iter());
        let mut constants = FxHashMap::from_iter(described.map(|(name, value)| (&**name, *value)));
        let tables = [include_str!("constants.txt"), OWN_CONSTANTS];
        let entries = tables.into_iter().flat_map(str::split_ascii_whitespace);
        constants.extend(entries.filter_map(|entry| {
            let (name, value) = entry.split_once('=')?;
            Some((name, value.parse::<i64>().ok()? as u64))
        }));
        let own = OWN_LAYOUTS.lines().map(|it| Layout::parse(it, true));
        let extracted = include_str!("layouts.txt").lines();
        let layouts = own.chain(extracted.map(|it| Layout::parse(it, false)));
        let layouts = Vec::from_iter(layouts.flatten());
        let mut by_member = FxHashMap::<_, Vec<_>>::default();
        for (index, layout) in layouts.iter().enumerate() {
            for member in &layout.members {
                by_member.entry(member.name).or_default().push(index);
            }
        }
        Self {
            constants,
            calls: target.calls.iter().map(|it| it.base_name()).collect(),
            layouts,
            by_member,
        }
    }

    pub(super) fn constant(&self, name: &str) -> Option<u64> {
        let real_time = name
            .strip_prefix("SIGRT_")
            .and_then(|it| it.parse::<u8>().ok());
        (real_time.map(|it| 32 + u64::from(it))).or_else(|| self.constants.get(name).copied())
    }

    pub(super) fn is_call(&self, name: &str) -> bool {
        self.calls.contains(name)
    }

    /// strace does not name a struct, so it is the one with the most of these members. `size` is
    /// that of the field which holds it.
    pub(super) fn layout(&self, members: &[&str], size: Option<usize>) -> Option<&Layout> {
        let candidates = members.iter().find_map(|it| self.by_member.get(it))?;
        let layouts = candidates.iter().map(|it| &self.layouts[*it]);
        layouts.min_by_key(|layout| {
            let found = members.iter().filter_map(|it| layout.member(it)).count();
            let has_other_size = size.is_some_and(|it| it != layout.size);
            (
                Reverse(found),
                has_other_size,
                !layout.is_own,
                layout.members.len(),
            )
        })
    }
}
