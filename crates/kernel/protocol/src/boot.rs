//! What passes between the host and the agent before the mailbox exists.

/// The file in the initramfs that holds this run's token.
pub const TOKEN_FILE: &str = "/trapline-token";
/// The user's set-up program, if there is one.
pub const SETUP_FILE: &str = "/trapline-setup";
/// A line for each module to load, of four fields with tabs between: its name, its parameters,
/// its sections of code and those of data.
pub const MODULE_LIST: &str = "/trapline-modules";
/// Followed by the number of a line in that list, from 0.
pub const MODULE_FILE: &str = "/trapline-module-";

/// Kernel command line: the same token again.
pub const TOKEN_OPTION: &str = "trapline.token=";
/// Kernel command line: time-stamp counter ticks in a millisecond.
pub const TICKS_OPTION: &str = "trapline.khz=";
/// Kernel command line: run without KCOV.
pub const BLIND_OPTION: &str = "trapline.blind";
/// Kernel command line: make calls as an unprivileged user.
pub const USER_OPTION: &str = "trapline.user";
/// Kernel command line: make calls as root of new namespaces.
pub const NAMESPACE_OPTION: &str = "trapline.namespace";
/// Kernel command line: be ready to scan for leaks.
pub const LEAKS_OPTION: &str = "trapline.leaks";

/// Console: followed by the page frame of the mailbox's header, in decimal.
pub const READY_LINE: &str = "trapline: ready at frame ";
/// Console: followed by why the agent cannot work.
pub const ERROR_LINE: &str = "trapline: error: ";
/// The reason that follows [`ERROR_LINE`] when the kernel lacks KCOV.
pub const NO_KCOV: &str = "no KCOV";
