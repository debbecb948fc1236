//! Recognises the first line of a report.
//!
//! Every pattern is anchored at the start of the message, since programs choose their own names
//! and the kernel repeats them.

use std::sync::LazyLock;

use regex::Regex;

use crate::crashlog::Kind;
use crate::crashlog::pattern;

/// Which lines make up a report, and where in them the guilty function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// One line, with no stack.
    Line,
    /// Ends with its first stack trace.
    Trace,
    /// Registers and a stack trace, closed by `---[ end trace`.
    Exception,
    /// Several stack traces, closed by a rule of `=`.
    Sanitizer,
    /// The same, from a sanitiser that prints its first stack with no heading.
    Listed,
    /// The same, with a stack for each side of a race.
    Race,
    /// One object in kmemleak's listing, closed by an empty line.
    Leak,
    /// An exception, in whichever function of a recursion came last.
    Overflow,
    /// What a stuck CPU was doing when it was interrupted, perhaps after other traces.
    Interrupted,
    /// Ends with the place where a lock was taken.
    HeldLock,
    /// The agent's copy of `/proc/PID/stack`.
    AgentStack,
    /// Its message is its title.
    Panic,
    /// Its place, its message on the next line, and then an exception.
    RustPanic,
}

#[derive(Clone, Debug)]
pub(super) struct Headline {
    pub(super) kind: Kind,
    pub(super) shape: Shape,
    /// The title, less the function.
    pub(super) summary: String,
}

/// What a line says about the guest.
#[derive(Clone, Debug)]
pub(super) enum Event {
    Report(Headline),
    OutOfMemory,
    AgentDied,
    /// The kernel panics as it was told to, for an NMI.
    Nmi,
}

/// How the title of a leak begins, and its report.
pub const LEAK: &str = "memory leak";
pub const LEAK_HEADLINE: &str = "BUG: memory leak";
pub(super) const LEAKED_DEVICE: &str = "unregister_netdevice: waiting for DEV to become free";

/// A pattern and the summary that it expands to. The first that matches wins.
#[rustfmt::skip]
const RULES: &[(Kind, Shape, &str, &str)] = {
    use {Kind::*, Shape::*};
    &[
        (Kasan, Sanitizer, r"BUG: KASAN: ([a-z-]+)", "KASAN: $1"),
        (Bug, Listed, r"BUG: (KMSAN: [a-z-]+)", "$1"),
        (Bug, Listed, r"(BUG: KFENCE: [a-z -]+?) in ", "$1"),
        (Bug, Race, r"BUG: (KCSAN: .*?) in ", "$1"),
        (Kind::Leak, Shape::Leak, r"BUG: memory leak$", LEAK),
        (Ubsan, Exception, r"UBSAN: ([a-z -]+?) in ", "UBSAN: $1"),

        (Hang, AgentStack, r"trapline: task outlived SIGKILL$", "INFO: task hung"),
        (Hang, Trace, r"INFO: task .*:\d+ blocked (?:in I/O wait )?for more than", "INFO: task hung"),
        (Hang, Interrupted, r"(?:watchdog: )?BUG: soft lockup - CPU#", "BUG: soft lockup"),
        (Hang, Interrupted, r"(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?Watchdog detected hard LOCKUP", "BUG: hard lockup"),
        (Hang, Interrupted, r"(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stall", "INFO: rcu detected stall"),
        (Hang, Line, r"BUG: workqueue lockup", "BUG: workqueue lockup"),
        (Hang, Line, r"unregister_netdevice: waiting for \S+ to become free", LEAKED_DEVICE),

        (Kind::Panic, RustPanic, r"rust_kernel: panicked at ", "Rust panic"),

        (Lockdep, Trace, r"WARNING: possible (?:circular locking|recursive locking|irq lock inversion)", "possible deadlock"),
        (Lockdep, Trace, r"WARNING: \S+-safe -> \S+-unsafe lock order detected", "possible deadlock"),
        (Lockdep, Trace, r"WARNING: inconsistent lock state", "inconsistent lock state"),
        (Lockdep, Trace, r"WARNING: (suspicious RCU usage|bad unlock balance|bad contention|held lock freed|Nested lock was not taken|chain_key collision)", "WARNING: $1"),
        (Lockdep, Trace, r"WARNING: .*/\d+ still has locks held!", "WARNING: still has locks held"),
        (Lockdep, HeldLock, r"WARNING: (lock held when returning to user space)", "WARNING: $1"),
        (Lockdep, Trace, r"\[ (BUG: Invalid wait context) \]", "$1"),
        (Lockdep, Trace, r"(INFO: trying to register non-static key)", "$1"),

        (Warning, Exception, r"WARNING: CPU: \d+ PID: \d+ at ", "WARNING"),
        (Warning, Exception, r"WARNING: .*at \S*0x.*, CPU#\d+: ", "WARNING"),

        (Bug, Exception, r"(?:kernel BUG at \S+:\d+!|Kernel BUG at .* \[verbose debug info unavailable\])", "kernel BUG"),
        (Oops, Exception, r"BUG: kernel NULL pointer dereference", "BUG: unable to handle kernel NULL pointer dereference"),
        (Oops, Exception, r"BUG: unable to handle page fault", "BUG: unable to handle kernel paging request"),
        (Oops, Overflow, r"BUG: (?:\S+ )?stack guard page was hit", "BUG: stack guard page was hit"),
        (Oops, Exception, r"(?:traps: )?PANIC: double fault", "PANIC: double fault"),
        (Oops, Exception, r"(?:Oops: )?([A-Za-z][A-Za-z0-9 -]+)(?:, .*)?: [0-9a-f]{4} \[#\d+\]", "$1"),

        (Bug, Line, r"(BUG: (?:Bad rss-counter state|non-zero pgtables_bytes))", "$1"),
        (Bug, Exception, r"BUG: Dentry .* still in use", "BUG: Dentry still in use"),
        (Bug, Trace, r"BUG \S+ \(.*\): ([A-Za-z][A-Za-z ]*[a-z])", "BUG: slab corruption ($1)"),
        (Bug, Line, r"(?:IPv6: )?BUG: Address \S+ on device \S+ is missing its host route", "BUG: IPv6 address is missing its host route"),
        (Bug, Line, r"(?:IPv4: |(?:af_)?unix: |af_packet: )?(Attempt to release (?:alive \w+|TCP) socket)", "BUG: $1"),
        (Bug, Line, r"(?:IPv[46]: )?(Freeing alive (?:netlink socket|in_device|fib_info|inet6 \w+)) ", "BUG: $1"),
        (Bug, Line, r"(?:softirq: )?huh, entered softirq \d+ (\w+) \S+ with preempt_count", "BUG: softirq $1 changed preempt_count"),
        (Bug, Line, r"\S+\.[ch]:\d+: (bad p[mu4g]d) [0-9a-f(]", "BUG: $1"),
        (Bug, Trace, r"(?:neighbour: )?NEIGH: BUG, double timer add", "BUG: neighbour timer added twice"),
        (Bug, Trace, r"kobject:? .*\): (tried to (?:init an |add an un)initialized object), something", "BUG: kobject: $1"),
        (Bug, Trace, r"pagealloc: (?:single bit error|memory corruption)$", "BUG: free page was written to"),
        // Up to where such lines go on to name a place, a task or an address.
        (Bug, Trace, r"BUG: ((?:K[A-Z]+: )?[A-Za-z_].*?)(?: (?:at|in|on|for|-) |[,:!\[]| \(|$)", "BUG: $1"),

        (Kind::Panic, Shape::Panic, r"Kernel panic - not syncing: (.*)", "kernel panic: $1"),
    ]
};

pub(super) fn classify(message: &str) -> Option<Event> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let compile =
            |rule| Regex::new(&format!("^{rule}")).expect("a built-in pattern is well formed");
        RULES.iter().map(|(_, _, rule, _)| compile(rule)).collect()
    });
    if let Some(cause) = message.strip_prefix("Kernel panic - not syncing: ") {
        if cause.starts_with("Out of memory") || cause.starts_with("System is deadlocked on memory")
        {
            return Some(Event::OutOfMemory);
        }
        if cause.starts_with("Attempted to kill init") {
            return Some(Event::AgentDied);
        }
        if cause.starts_with("NMI: Not continuing") {
            return Some(Event::Nmi);
        }
    }
    let index = PATTERNS
        .iter()
        .position(|pattern| pattern.is_match(message))?;
    if is_harmless(message) {
        return None;
    }
    let (kind, shape, _, template) = RULES[index];
    let mut summary = String::new();
    PATTERNS[index]
        .captures(message)?
        .expand(template, &mut summary);
    Some(Event::Report(Headline {
        kind,
        shape,
        summary: without_numbers(&summary),
    }))
}

/// Lockdep running out of room, and lines that open with a task's name, whatever that is.
fn is_harmless(message: &str) -> bool {
    pattern!(
        r"(?x)^BUG:\ MAX_\w+\ too\ low
        | ^.{0,15}(?: \[\d+\]:?\ (?:segfault|bad\ frame|vsyscall) | \ \(\d+\)[:\ ]
                    | \ invoked\ oom-killer | \ uses\ obsolete
                    | :\ (?:page\ allocation\ failure|vmalloc\ error|attempt\ to\ access) )"
    )
    .is_match(message)
}

/// Addresses, pids and counts differ from one run to the next.
pub(super) fn without_numbers(text: &str) -> String {
    let text = pattern!(r"(?:\.\w+)*\+0x[0-9a-f]+/0x[0-9a-f]+").replace_all(text, "");
    let text = pattern!(r"\b(?:0x[0-9a-fA-F]+|[0-9a-f]{8,}|\d+)\b").replace_all(&text, "N");
    text.trim_end().chars().take(120).collect()
}
