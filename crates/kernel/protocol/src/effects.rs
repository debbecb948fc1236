use core::ops::{BitOr, BitOrAssign};

/// What a call can leave behind, beyond open descriptors. The agent undoes only what a program
/// may have changed, since undoing everything costs many times what a program does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(pub u64);

impl Effects {
    pub const NONE: Self = Self(0);
    /// Files in the working folder. The next program gets a new folder.
    pub const FILES: Self = Self(1 << 0);
    /// Mappings in the data area, which is mapped afresh.
    pub const MAPPINGS: Self = Self(1 << 1);
    /// Credentials, limits, signals and the like. The worker is replaced.
    pub const TASK: Self = Self(1 << 2);
    /// State of the address space, or of the keeper that shares it. The keeper is replaced.
    pub const KEEPER: Self = Self(1 << 3);
    /// The call may return in a child too, which must exit at once.
    pub const FORKS: Self = Self(1 << 4);
    /// The clock's rate and state, which are set back.
    pub const CLOCK: Self = Self(1 << 10);
    /// The call uses the tap device, which is attached before its program starts.
    pub const TAP: Self = Self(1 << 11);

    // The rest are not undone: the whole program runs in a namespace or keyring of its own.
    pub const MOUNTS: Self = Self(1 << 5);
    pub const IPC: Self = Self(1 << 6);
    pub const HOST_NAME: Self = Self(1 << 7);
    pub const KEYS: Self = Self(1 << 8);
    pub const NETWORK: Self = Self(1 << 9);

    // The agent can do nothing about these. Only the guest's snapshot undoes them.
    /// Nobody has looked at what the call does, so it may change anything.
    pub const UNKNOWN: Self = Self(1 << 30);
    /// It is known to change what every later program sees, such as one of the kernel's settings.
    pub const GLOBAL: Self = Self(1 << 31);

    pub const CONTAINED: Self = Self::MOUNTS
        .with(Self::IPC)
        .with(Self::HOST_NAME)
        .with(Self::KEYS)
        .with(Self::NETWORK);

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Those that are in both.
    pub const fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether any of `other` is in `self`.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.with(other)
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Self) {
        *self = self.with(other);
    }
}
