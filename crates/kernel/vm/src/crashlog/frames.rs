//! Picks the function that a report is about.

use std::collections::BTreeMap;

use crate::crashlog::headline::Shape;
use crate::crashlog::{leak, pattern};

/// Of a function's name in a title. Rust's generic ones are far longer.
const MAX_NAME: usize = 200;

#[derive(Clone, Debug)]
pub(super) struct Frame<'a> {
    /// As the source spells it.
    pub(super) name: String,
    /// Such as `f.isra.0+0x1/0x2 [module]`.
    pub(super) code: &'a str,
    /// The index of its message.
    pub(super) at: usize,
}

/// The report's first stack, from the top.
pub(super) fn stack<'a>(shape: Shape, messages: &[&'a str]) -> Vec<Frame<'a>> {
    let listed = |find: fn(&'a str) -> Option<&'a str>| {
        let found = messages.iter().enumerate();
        Vec::from_iter(found.filter_map(|(at, message)| Some(frame(find(message)?, at))))
    };
    match shape {
        Shape::Line | Shape::Race | Shape::Panic => Vec::new(),
        Shape::HeldLock => listed(lock_site),
        Shape::AgentStack => listed(|message| code(message.strip_prefix("[<0>] ")?)),
        Shape::Interrupted => (messages.iter())
            .position(|message| instruction_pointer(message).is_some())
            .map_or(Vec::new(), |start| first_stack(messages, start, true)),
        Shape::Trace | Shape::Exception | Shape::Sanitizer | Shape::RustPanic => {
            first_stack(messages, 0, false)
        }
        Shape::Listed => first_stack(messages, 0, true),
        Shape::Leak => {
            let mut stack = first_stack(messages, 0, true);
            let is_own = |it: &Frame<'_>| !is_helper(&it.name) && !leak::is_allocator(&it.name);
            stack.split_off(stack.iter().position(is_own).unwrap_or(0))
        }
        Shape::Overflow => {
            let stack = first_stack(messages, 0, false);
            recurring(&stack).map_or(stack, |frame| vec![frame])
        }
    }
}

/// The first frame that is no helper, or else the first.
pub(super) fn blamed<'s, 'a>(stack: &'s [Frame<'a>]) -> Option<&'s Frame<'a>> {
    (stack.iter().find(|it| !is_helper(&it.name))).or(stack.first())
}

/// The function that a report is about.
pub(super) fn guilty(shape: Shape, messages: &[&str]) -> Option<String> {
    Some(blamed(&stack(shape, messages))?.name.clone())
}

/// One function of the cycle that fills a stack, and the same wherever in it the stack ended.
fn recurring<'a>(stack: &[Frame<'a>]) -> Option<Frame<'a>> {
    const TURNS: usize = 4;
    let mut counts = BTreeMap::<_, usize>::new();
    for frame in stack.iter().filter(|it| !is_helper(&it.name)) {
        *counts.entry(&frame.name).or_default() += 1;
    }
    let most = *counts.values().max().filter(|&&most| most >= TURNS)?;
    let mut cycle = counts.into_iter().filter(|(_, count)| count + 1 >= most);
    let (name, _) = cycle.next()?;
    stack.iter().find(|it| it.name == *name).cloned()
}

/// Unless `in_trace`, frames count only after their heading: lockdep lists where other locks were
/// taken, in the form of frames, before its own trace.
fn first_stack<'a>(messages: &[&'a str], start: usize, mut in_trace: bool) -> Vec<Frame<'a>> {
    let mut stack = Vec::new();
    let mut in_task = false;
    for (at, message) in messages.iter().enumerate().skip(start) {
        let mut text = message.trim_start();
        if ["</TASK>", "Kernel panic", "FAULT_INJECTION"]
            .iter()
            .any(|end| text.starts_with(end))
        {
            break;
        }
        in_trace |= text == "Call Trace:";
        in_task |= text == "<TASK>";
        if in_task && lacks_caller(&stack) {
            text = text.trim_start_matches("? ");
        }
        let found = instruction_pointer(text).or_else(|| code(text).filter(|_| in_trace));
        stack.extend(found.map(|code| frame(code, at)));
    }
    stack
}

/// A loop spends much of its time in KCOV's hooks. Interrupted before a hook has set up its
/// frame, the unwinder misses the caller, which is then the first address marked `?`.
fn lacks_caller(stack: &[Frame<'_>]) -> bool {
    stack
        .last()
        .is_some_and(|it| it.name.starts_with("__sanitizer_cov_"))
}

/// The frame in a dump of kernel-mode registers.
pub(super) fn instruction_pointer(message: &str) -> Option<&str> {
    code(message.strip_prefix("RIP: 0010:")?)
}

/// The frame in a line of lockdep's list of held locks.
pub(super) fn lock_site(message: &str) -> Option<&str> {
    code(message.rsplit_once(", at: ")?.1)
}

/// The frame that `text` starts with. One after `?` is a stale address, and does not match.
fn code(text: &str) -> Option<&str> {
    let code = pattern!(
        r"^[A-Za-z_]\w*(?:\.\w+)*\+0x[0-9a-f]+/0x[0-9a-f]*(?: \[[\w-]+(?: [0-9a-f]+)?\])?"
    );
    Some(code.find(text)?.as_str())
}

fn frame(code: &str, at: usize) -> Frame<'_> {
    let symbol = code.split(['.', '+']).next().unwrap_or_default();
    Frame {
        name: readable(symbol),
        code,
        at,
    }
}

/// Demangling also drops the hash of a Rust crate, which changes with each build.
pub(super) fn readable(symbol: &str) -> String {
    printable(&symbols::demangle(symbol), MAX_NAME)
}

pub(super) fn printable(text: &str, limit: usize) -> String {
    let plain = |c| if matches!(c, ' '..='~') { c } else { '?' };
    text.chars().take(limit).map(plain).collect()
}

/// Functions that notice, report or wait on behalf of their callers. A title that named one
/// would merge unrelated bugs.
pub(super) fn is_helper(function: &str) -> bool {
    pattern!(
        r"(?x)^(?:core|alloc|__rustc):: | ^<(?:core|alloc):: | ^<(?:\w+|\[.*\])\ as\ core:: | ^_*(?:
        # Reporting
          dump_stack\w* | show_(?:stack|regs|trace)\w* | sched_show_task | print_\w+ | v?printk\w*
        | v?panic | warn | warn_slowpath\w* | report_bug | handle_bug | die\w* | bad_page
        | refcount_warn_saturate | list_(?:add|del_entry)_valid\w* | fortify_(?:panic|report)
        | usercopy_abort | check_(?:heap_object|object_size) | stack_chk_fail | debug_(?:print_)?object\w*
        | object_err | slab_err | check_bytes_and_report | check_object | \w+_debug_processing
        | skb_(?:(?:over_|under_)?panic|put|push) | refcount_(?:dec|inc|add|sub)\w* | warn_bogus_irq_restore
        | free_page_is_bad\w* | check_new_page\w*
        | WARN_trap | report_bug_entry | rust_helper_\w+ | rust_begin_unwind | poison_error
        | kobject_(?:init|add|init_and_add) | kernel_unpoison_pages | (?:post_alloc_hook|prep_new_page|get_page_from_freelist)
        # Instrumentation
        | (?:k|hw)?asan_\w+ | check_memory_region | check_slab_allocation | ubsan_\w+
        | sanitizer_cov_\w+ | kcov_\w+ | check_kcov_mode | write_comp_data | stack_trace_\w+
        | handle_overflow | poison_slab_object | (?:kfence|k?msan|kcsan|tsan)_\w+ | check_canary
        # Interrupts and exceptions
        | (?:asm_)?(?:exc|sysvec)_\w+ | (?:asm_)?common_interrupt | irq_exit\w* | irqentry_\w+
        | hrtimer_(?:interrupt|run_queues) | watchdog_timer_fn
        # Scheduling and waiting
        | (?:io_|preempt_)?schedule | (?:io_)?schedule_(?:timeout|hrtimeout|preempt|bug|debug)\w*
        | preempt_(?:schedule|count)\w* | switch_to\w* | cond_resched\w* | might_\w+ | msleep\w*
        | wait_for_(?:common|completion)\w* | (?:out_of_line_)?wait_on_bit\w* | bit_wait\w*
        | synchronize_s?rcu\w* | wait_rcu_gp | flush_work\w* | cancel_work\w*
        | delay(?:_\w+)? | (?:const_)?udelay
        # Locking
        | (?:rt_|ww_)?mutex_\w+ | rwsem_\w+ | (?:percpu_|ldsem_)?(?:down|up)(?:_(?:read|write|common|killable|interruptible|timeout)\w*)?
        | (?:do_)?raw_(?:spin|read|write)_\w+ | (?:native_|pv_)?queued_\w+ | spin_(?:bug|dump) | rwlock_bug | osq_\w+
        | lock_(?:acquire|acquired|release|is_held\w*|sock\w*) | release_sock | lockdep_\w+ | local_bh_\w+
        | check_(?:noncircular|prev_add|prevs_add|deadlock|irq_usage|wait_context|preemption_disabled)
        | validate_chain | mark_(?:lock\w*|usage|held_locks) | valid_state | register_lock_class | assign_lock_key
        | look_up_lock_class | match_held_lock | reacquire_held_locks | check_chain_key | rcu_note_context_switch
        | debug_(?:check_no_\w+|smp_processor_id|lockdep_\w+) | trace_hardirqs_\w+ | rcu_(?:is_watching|read_\w+)
        # Memory and strings, which do as they are told
        | mem(?:cpy|move|set|cmp|chr)\w* | str(?:n?len|n?cmp|[nls]?cpy|[nl]?cat|r?chr|str) | sized_strscpy
        | copy_(?:to|from)_user\w* | rep_(?:movs|stos)_alternative | kv?free\w* | kv?[mz]alloc\w* | krealloc\w*
        | kmem_cache_(?:alloc|free)\w* | kmemdup\w* | slab_(?:alloc|free)\w* | free_to_partial_list
        | alloc_(?:frozen_)?pages\w* | get_free_pages\w* | free_(?:unref_|frozen_)?pages?(?:_ok|_prepare)? | free_large_kmalloc
        | cache_from_obj | v[mz]alloc(?:_node)?(?:_range)?(?:_noprof)? | vfree | kstrn?dup\w* | v?memdup_user\w*
        | copy_(?:page_)?(?:to|from)_iter\w* | strncpy_from_user | strnlen_user
        | v?sc?n?printf | string(?:_nocheck)? | seq_v?printf
        )$"
    )
    .is_match(function)
}
