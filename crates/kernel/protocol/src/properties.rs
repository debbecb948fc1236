/// Patience is counted in these many milliseconds.
const PATIENCE_UNIT: u64 = 16;

/// How a call is made, in one word: flags, then the reruns from bit 8, the patience from bit 24,
/// and the allocation to fail from bit 32. An ordinary call's is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallProperties(pub u64);

impl CallProperties {
    pub const PLAIN: Self = Self(0);
    /// Through the 32-bit entry.
    pub const COMPAT: Self = Self(1 << 0);
    /// In another thread, beside the calls after it.
    pub const CONCURRENT: Self = Self(1 << 1);
    /// With the trace of the work that it defers.
    pub const REMOTE: Self = Self(1 << 2);
    /// It may send a netlink request, and then fails if the kernel rejects that.
    pub const NETLINK: Self = Self(1 << 3);
    /// A later call may read the replies to that request.
    pub const KEEPS_REPLIES: Self = Self(1 << 4);
    /// The host wants to see some of the data area once it has returned.
    pub const WATCHED: Self = Self(1 << 5);

    pub const fn counting(rerun: u16, fail_nth: u32) -> Self {
        Self((rerun as u64) << 8 | (fail_nth as u64) << 32)
    }

    /// The call may take this much longer before it is interrupted, up to about four seconds.
    pub fn with_patience(self, milliseconds: u64) -> Self {
        Self(self.0 | milliseconds.div_ceil(PATIENCE_UNIT).min(0xff) << 24)
    }

    pub const fn with_if(self, flag: Self, wanted: bool) -> Self {
        Self(self.0 | if wanted { flag.0 } else { 0 })
    }

    pub const fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Whether the call is simply made once, through either entry.
    pub const fn is_simple(self) -> bool {
        self.0 & !Self::COMPAT.0 == 0
    }

    pub const fn rerun(self) -> u16 {
        (self.0 >> 8) as u16
    }

    /// In milliseconds.
    pub const fn patience(self) -> u64 {
        (self.0 >> 24 & 0xff) * PATIENCE_UNIT
    }

    pub const fn fail_nth(self) -> u32 {
        (self.0 >> 32) as u32
    }
}
