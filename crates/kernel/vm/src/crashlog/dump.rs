//! The stacks that a kernel prints when an NMI makes it panic: that of each processor, then those
//! of the tasks that are blocked. Whether any of them is a bug depends on why the NMI was sent.

use crate::crashlog::headline::Shape;
use crate::crashlog::{Kind, Report};
use crate::crashlog::{frames, pattern};

#[derive(Clone, Copy, Debug)]
pub struct Dump<'a>(pub(super) &'a str);

impl<'a> Dump<'a> {
    /// The lines of each stack, from the one that says whose it is.
    fn sections(self) -> Vec<Vec<&'a str>> {
        let mut sections: Vec<Vec<_>> = Vec::new();
        let mut is_open = false;
        for line in self.0.lines() {
            if line.starts_with("CPU: ") || line.starts_with("task:") {
                sections.push(Vec::new());
                is_open = true;
            }
            if let Some(section) = sections.last_mut().filter(|_| is_open) {
                section.push(line);
            }
            is_open &= line.trim_start() != "</TASK>";
        }
        sections
    }

    fn processor(self, number: u32) -> Option<Vec<&'a str>> {
        let start = format!("CPU: {number} ");
        (self.sections().into_iter()).find(|lines| lines[0].starts_with(&start))
    }

    /// Whether the processor only waits for work, without halting.
    pub fn is_idle(self, processor: u32) -> bool {
        let idle =
            pattern!(r"^(?:cpu_idle_poll|poll_idle|do_idle|(?:default|mwait|intel)_idle\w*)$");
        let skipped = format!("NMI backtrace for cpu {processor} skipped: idling");
        match self.processor(processor) {
            Some(lines) => {
                frames::guilty(Shape::Interrupted, &lines).is_some_and(|it| idle.is_match(&it))
            }
            None => self.0.lines().any(|line| line.starts_with(&skipped)),
        }
    }

    /// Whether a processor or a blocked task is looking for memory to free.
    pub fn is_reclaiming(self) -> bool {
        let reclaim = pattern!(
            r"(?m)^(?: |RIP: 0010:)_*(?:shrink_node|(?:do_)?try_to_free_pages|out_of_memory|reclaim_throttle)[.+]"
        );
        reclaim.is_match(self.0)
    }

    /// For a processor that is known to be stuck, with its stack pointer as it was most of the time.
    /// It has the title that the kernel's own detectors would give, so that the finding does not
    /// depend on who noticed.
    pub fn lockup(self, processor: u32, interrupts_off: bool, stack: u64) -> Option<Report> {
        let lines = self.processor(processor)?;
        // The NMI may have come during an interrupt, which is then on top of the loop.
        let is_context = |&at: &usize| frames::instruction_pointer(lines[at]).is_some();
        let distance = |&at: &usize| {
            let mut after = lines[at..].iter();
            let digits = after.find_map(|line| line.strip_prefix("RSP: ")?.get(5..21));
            let pointer = digits.and_then(|it| u64::from_str_radix(it, 16).ok());
            pointer.map_or(u64::MAX, |it| it.abs_diff(stack))
        };
        let start = (1..lines.len()).filter(is_context).min_by_key(distance)?;
        let function = frames::guilty(Shape::Interrupted, &lines[start..])?;
        let (which, interrupts) = match interrupts_off {
            true => ("hard", "off"),
            false => ("soft", "on"),
        };
        Some(Report {
            title: format!("BUG: {which} lockup in {function}"),
            kind: Kind::Hang,
            text: format!(
                "trapline: CPU {processor} stayed in the kernel with interrupts {interrupts}, \
                 and was sent an NMI\n{}\n{}\n",
                lines[0],
                lines[start..].join("\n")
            ),
        })
    }

    /// If PID 1 is blocked. It is then most likely waiting for a task that is blocked too.
    pub fn blocked_init(self) -> Option<Report> {
        let has = |lines: &[&str], field| lines[0].split_whitespace().any(|word| word == field);
        let mut tasks = self.sections();
        tasks.retain(|lines| lines[0].starts_with("task:"));
        tasks.iter().find(|lines| has(lines, "pid:1"))?;
        // The kernel's threads come last, since some are always about to wake.
        tasks.sort_by_key(|lines| (has(lines, "ppid:2"), has(lines, "pid:1")));
        let function = frames::guilty(Shape::Trace, &tasks[0])?;
        Some(Report {
            title: format!("INFO: task hung in {function}"),
            kind: Kind::Hang,
            text: format!(
                "trapline: the guest fell silent, and an NMI found these tasks blocked\n{}\n",
                tasks.concat().join("\n")
            ),
        })
    }
}
