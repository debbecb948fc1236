struct call {
	long number, arg1, arg2, arg3, arg4, arg5, arg6;
#if Pseudo
	long arg7;
#endif
#if Compat
	int compat;		/* It goes through the 32-bit entry. */
#endif
#if Forks
	int forks;		/* A child that returns from it exits at once. */
#endif
#if Faults
	int fail_nth;		/* Which of its allocations fails, counted from 1. */
#endif
#if Reruns
	int reruns;		/* How many more times it is made. */
#endif
#if Patience
	int patience;		/* How many more milliseconds it gets before it is interrupted. */
#endif
#if Refusals
	int refused;		/* The fuzzer did not let it reach the kernel. */
#endif
#if Netlink
	int netlink;		/* It fails if the kernel's reply holds an error. */
	int keeps_replies;	/* A later call may read the replies. */
#endif
#if Print
	const char *name;
#endif
#if Threads
	int async;		/* It runs in a thread, beside the calls after it. */
	volatile long *result;	/* Receives its result, if it succeeds. */
	volatile int started;
	volatile long returned;
#endif
#if Print
	struct outcome *outcome;
#endif
};

#if Print
struct outcome {
	const char *name;
	int returned;
	long result;
};

static struct outcome outcomes[MOST_OUTCOMES];
static int outcome_count;

/* The keeper prints, since a call may close or write to any of the worker's descriptors. */
static void print_outcomes(void)
{
	for (struct outcome *it = outcomes; it < outcomes + outcome_count; it++) {
		char text[24] = {0};

		write_text(1, it->name);
		if (it->returned) {
			write_text(1, it->result < 0 ? " = -" : " = ");
			write_text(1, digits(text + 23, it->result < 0 ? -(u64)it->result : it->result, 10));
		}
		write_text(1, it->returned ? "\n" : " did not return\n");
	}
	outcome_count = 0;
}

#endif
#if Keeper
/* Shows the keeper whether the worker is still in the same call. */
static volatile long progress;
#if Patience
static volatile long extra_naps;
#endif

#endif
#if OwnEntry
static long enter64(const struct call *call)
{
	register long r10 asm("r10") = call->arg4, r8 asm("r8") = call->arg5, r9 asm("r9") = call->arg6;
	long result = call->number;

#if Forks
	/* A child may have its parent's stack, or none, so it must exit without touching it. */
	asm volatile("syscall; test %[forks], %[forks]; jz 1f; test %%rax, %%rax; jnz 1f;"
		     "mov $60, %%eax; xor %%edi, %%edi; syscall; ud2; 1:"
#else
	asm volatile("syscall"
#endif
		     : "+a"(result)
		     : "D"(call->arg1), "S"(call->arg2), "d"(call->arg3), "r"(r10), "r"(r8), "r"(r9)
#if Forks
		       , [forks] "b"(call->forks)
#endif
		     : "rcx", "r11", "memory", "cc");
	return result;
}

#endif
#if Compat
static long enter32(const struct call *call)
{
	register u64 arg6 asm("r12") = (u32)call->arg6;
#if Forks
	register long forks asm("r13") = call->forks;
#endif
	u32 result = call->number;

	asm volatile("xchg %%r12, %%rbp; int $0x80; xchg %%r12, %%rbp;"
#if Forks
		     "test %%r13, %%r13; jz 1f; test %%eax, %%eax; jnz 1f;"
		     "mov $60, %%eax; xor %%edi, %%edi; syscall; ud2; 1:"
#endif
		     : "+a"(result)
		     : "b"((u32)call->arg1), "c"((u32)call->arg2), "d"((u32)call->arg3),
#if Forks
		       "S"((u32)call->arg4), "D"((u32)call->arg5), "r"(arg6), "r"(forks)
#else
		       "S"((u32)call->arg4), "D"((u32)call->arg5), "r"(arg6)
#endif
		     : "r8", "r9", "r10", "r11", "memory", "cc");
	/* An error is negative, but an address above 2 GiB is not. */
	return result > -4096U ? (long)(int)result : (long)result;
}

#endif
static long enter(const struct call *call)
{
#if Keeper
	progress++;
#endif
#if Refusals
	if (call->refused)
		return -EPERM;
#endif
#if Pseudo
	if (call->number > 0xffff)
		return ((long (*)(long, long, long, long, long, long, long))call->number)(
			call->arg1, call->arg2, call->arg3, call->arg4, call->arg5, call->arg6, call->arg7);
#endif
#if Compat
	if (call->compat)
		return enter32(call);
#endif
#if OwnEntry
	return enter64(call);
#else
	return syscall(call->number, call->arg1, call->arg2, call->arg3,
		       call->arg4, call->arg5, call->arg6);
#endif
}

static void disarm_fault(int fd)
{
	if (write_text(fd, "0") != 1)
		write_file("/proc/thread-self/fail-nth", "0");
	syscall(__NR_close, fd);
}

/* Set while the threads share one processor. */
static int take_turns;

/* Stops when the call has had to be interrupted, or after about a second. */
static void rerun(const struct call *call, long interruptions_before)
{
	u64 began = __builtin_ia32_rdtsc();

	for (int i = 0; i < call->reruns; i++) {
		if (interruptions != interruptions_before || __builtin_ia32_rdtsc() - began > 3000000000)
			break;
#if Threads
		if (take_turns)
			syscall(__NR_sched_yield);
#endif
		enter(call);
	}
}

static long perform(struct call *call)
{
#if Reruns
	long interruptions_before = interruptions;
#endif
#if Netlink
	int marks = call->netlink ? expect_replies(call->arg1, call->keeps_replies) : -1;
	long rejected;
#endif
#if Faults
	int countdown = call->fail_nth ? arm_fault(call->fail_nth) : -1;
#endif
	long result;

#if Threads
	call->started = 1;
#endif
	result = enter(call);
#if Faults
	if (countdown >= 0)
		disarm_fault(countdown);
#endif
#if Netlink
	if ((rejected = read_replies(call->arg1, call->keeps_replies, marks, 0)) && result >= 0)
		result = rejected;
#endif
#if Print
	if (call->outcome)
		*call->outcome = (struct outcome){call->name, 1, result};
#endif
	if (result < 0 && result > -4096)
		result = -1;
#if Threads
	if (result != -1 && call->result)
		*call->result = result;
	call->returned = result;
#endif
#if Reruns
	rerun(call, interruptions_before);
#endif
	return result;
}
