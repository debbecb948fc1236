//! Picks the function that a report is about.

use std::collections::BTreeMap;

use crate::headline::Shape;
use crate::pattern;

/// The first function in the report's first stack that is no helper, or else its first function.
pub(crate) fn guilty<'a>(shape: Shape, messages: &[&'a str]) -> Option<&'a str> {
    let stack = match shape {
        Shape::Line | Shape::Named | Shape::Panic => return None,
        Shape::HeldLock => messages
            .iter()
            .filter_map(|message| lock_site(message))
            .collect(),
        Shape::AgentStack => messages
            .iter()
            .filter_map(|message| function(message.strip_prefix("[<0>] ")?))
            .collect(),
        Shape::Interrupted => {
            let start = messages
                .iter()
                .position(|message| instruction_pointer(message).is_some())?;
            first_stack(&messages[start..], true)
        }
        Shape::Trace | Shape::Exception | Shape::Sanitizer => first_stack(messages, false),
        Shape::Listed => first_stack(messages, true),
        Shape::Overflow => {
            let stack = first_stack(messages, false);
            recurring(&stack).map_or(stack, |name| vec![name])
        }
    };
    stack
        .iter()
        .find(|name| !is_helper(name))
        .or(stack.first())
        .copied()
}

/// One function of the cycle that fills a stack, and the same wherever in it the stack ended.
fn recurring<'a>(stack: &[&'a str]) -> Option<&'a str> {
    const TURNS: usize = 4;
    let mut counts = BTreeMap::<_, usize>::new();
    for &name in stack.iter().filter(|name| !is_helper(name)) {
        *counts.entry(name).or_default() += 1;
    }
    let most = *counts.values().max().filter(|&&most| most >= TURNS)?;
    let mut cycle = counts.into_iter().filter(|(_, count)| count + 1 >= most);
    cycle.next().map(|(name, _)| name)
}

/// Unless `in_trace`, frames count only after their heading: lockdep lists where other locks were
/// taken, in the form of frames, before its own trace.
fn first_stack<'a>(messages: &[&'a str], mut in_trace: bool) -> Vec<&'a str> {
    let mut stack = Vec::new();
    let mut in_task = false;
    for message in messages {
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
        stack.extend(instruction_pointer(text).or_else(|| function(text).filter(|_| in_trace)));
    }
    stack
}

/// A loop spends much of its time in KCOV's hooks. Interrupted before a hook has set up its
/// frame, the unwinder misses the caller, which is then the first address marked `?`.
fn lacks_caller(stack: &[&str]) -> bool {
    stack
        .last()
        .is_some_and(|name| name.starts_with("__sanitizer_cov_"))
}

/// The function in a dump of kernel-mode registers.
pub(crate) fn instruction_pointer(message: &str) -> Option<&str> {
    function(message.strip_prefix("RIP: 0010:")?)
}

/// The function in a line of lockdep's list of held locks.
pub(crate) fn lock_site(message: &str) -> Option<&str> {
    function(message.rsplit_once(", at: ")?.1)
}

/// The name in `name.isra.0+0x1/0x2`. A frame after `?` is a stale address, and does not match.
fn function(text: &str) -> Option<&str> {
    let found = pattern!(r"^([A-Za-z_]\w{0,127})(?:\.\w+)*\+0x[0-9a-f]+/0x").captures(text)?;
    Some(found.get(1)?.as_str())
}

/// Functions that notice, report or wait on behalf of their callers. A title that named one
/// would merge unrelated bugs.
fn is_helper(function: &str) -> bool {
    pattern!(
        r"(?x)^_*(?:
        # Reporting
          dump_stack\w* | show_(?:stack|regs|trace)\w* | sched_show_task | print_\w+ | v?printk\w*
        | v?panic | warn | warn_slowpath\w* | report_bug | handle_bug | die\w* | bad_page
        | refcount_warn_saturate | list_(?:add|del_entry)_valid\w* | fortify_(?:panic|report)
        | usercopy_abort | check_(?:heap_object|object_size) | stack_chk_fail | debug_(?:print_)?object\w*
        | object_err | slab_err | check_bytes_and_report | check_object | \w+_debug_processing
        | skb_(?:(?:over_|under_)?panic|put|push) | refcount_(?:dec|inc|add|sub)\w* | warn_bogus_irq_restore
        | free_page_is_bad\w* | check_new_page\w*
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
