//! What a series of looks at the processors' registers says of each.

/// Where a deadline lies that a guest has yet to reach after some seconds, whether in jiffies,
/// which start just below 2^32, or in nanoseconds.
const DEADLINES: std::ops::Range<u64> = 3_000_000_000..1 << 44;
/// Small negative integers of 32 bits, such as error numbers.
const ERRORS: std::ops::Range<u64> = (1 << 32) - 4096..1 << 32;
const INTERRUPT_FLAG: u64 = 1 << 9;
const KERNEL_HALF: u64 = 1 << 63;

/// What held at every look.
pub struct Processor {
    /// In one address space, and with no new page fault. A task that is merely busy fails that.
    pub in_kernel: bool,
    pub interrupts_off: bool,
    pub is_halted: bool,
    is_running: bool,
    /// CR2 and CR3: the address of its last page fault, and its page tables.
    paging: [Option<u64>; 2],
    /// Its stack pointer at each look.
    stacks: Vec<u64>,
    /// Its general registers at each look, the latest first.
    states: Vec<Vec<u64>>,
}

impl Processor {
    /// Reads the answer to `info registers -a`. Each processor has its general registers before,
    /// and its control registers after, a line such as
    /// `RIP=ffffffff81000000 RFL=00000293 [--S-A-C] CPL=0 II=0 A20=1 SMM=0 HLT=0`.
    pub fn parse_all(registers: &str) -> Vec<Self> {
        let (mut all, mut stack, mut state) = (Vec::new(), 0, Vec::new());
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        for line in registers.lines() {
            let field = |name| {
                hex(line
                    .split_whitespace()
                    .find_map(|it| it.strip_prefix(name))?)
            };
            stack = field("RSP=").unwrap_or(stack);
            if let Some(halted) = field("HLT=") {
                all.push(Self {
                    in_kernel: field("RIP=") >= Some(KERNEL_HALF) && halted == 0,
                    interrupts_off: field("RFL=").is_some_and(|flags| flags & INTERRUPT_FLAG == 0),
                    is_halted: halted != 0,
                    is_running: halted == 0,
                    paging: [None; 2],
                    stacks: vec![stack],
                    states: vec![std::mem::take(&mut state)],
                });
            } else if line.starts_with('R') {
                state.extend(line.split('=').skip(1).filter_map(|it| hex(it.get(..16)?)));
            }
            if let Some(last) = all.last_mut().filter(|_| line.starts_with("CR0=")) {
                last.paging = [field("CR2="), field("CR3=")];
            }
        }
        all
    }

    /// Adds the looks that came before this one.
    pub fn follow(&mut self, before: Self) {
        self.in_kernel &= before.in_kernel && self.paging == before.paging;
        self.interrupts_off &= before.interrupts_off;
        self.is_halted &= before.is_halted;
        self.is_running &= before.is_running;
        self.stacks.extend(before.stacks);
        self.states.extend(before.states);
    }

    /// Its stack pointer, as it was most of the time.
    pub fn usual_stack(&self) -> u64 {
        let mut stacks = self.stacks.clone();
        stacks.sort_unstable();
        stacks[stacks.len() / 2]
    }

    /// Whether it is in a loop that gets nowhere. One that is only long counts or walks something,
    /// so its registers never come back to earlier values, or it holds the time at which it ends.
    pub fn is_circling(&self) -> bool {
        let looks = self.states.len();
        let (late, early) = (&self.states[..looks / 2], &self.states[looks * 3 / 4..]);
        let repeated = Vec::from_iter(late.iter().filter(|it| early.contains(it)));
        let is_deadline = |value: &u64| DEADLINES.contains(value) && !ERRORS.contains(value);
        // The other looks may have met an interrupt.
        self.is_running
            && 2 * repeated.len() > late.len()
            && !repeated.into_iter().flatten().any(is_deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_circling(register_at: impl Fn(u64) -> u64) -> bool {
        let look = |number| {
            let value = register_at(number);
            let text = format!(
                "R8 ={value:016x} R9 =ffff888000001000\r\nRIP=ffffffff81000000 RFL=00000293 HLT=0"
            );
            Processor::parse_all(&text).remove(0)
        };
        let followed = (0..50).map(look).reduce(|before, mut now| {
            now.follow(before);
            now
        });
        followed.unwrap().is_circling()
    }

    #[test]
    fn only_a_loop_with_no_progress_and_no_deadline_is_circling() {
        assert!(is_circling(|look| look % 3));
        assert!(is_circling(|look| if look % 8 == 0 {
            look << 33
        } else {
            1
        }));
        assert!(is_circling(|_| u32::MAX.into()));
        assert!(!is_circling(|look| look));
        assert!(!is_circling(|look| look / 20));
        assert!(!is_circling(|_| 0xfffe_e000));
        assert!(!is_circling(|_| 9_000_000_000));
    }
}
