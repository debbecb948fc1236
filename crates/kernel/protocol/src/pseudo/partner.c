#define __NR_rt_sigprocmask 14
#define __NR_close_range 436
#define CLONE_PARENT_SETTID 0x100000
#define CLONE_CHILD_CLEARTID 0x200000
#define MOST_PARTNERS 8
#define SIG_BLOCK 0

/*
 * A process that answers the kernel while a call waits. It shares the memory, which makes it cheap
 * to start and to switch to, and has one descriptor of its own. It may outlive its program for a
 * moment, when the calls' mappings are gone, so all that it uses lies here.
 */
struct partner {
	volatile int id; /* The kernel clears it when the process ends. */
	volatile int is_ready;
	long fd;
	void (*duty)(struct partner *);
	void *state;
	_Alignas(16) char stack[120 << 10];
};

static struct partner partners[MOST_PARTNERS];

/* Lets the call that started it go on. From here on, the state that it was given is gone. */
static void report_ready(struct partner *partner)
{
	partner->is_ready = 1;
	sys(__NR_futex, &partner->is_ready, FUTEX_WAKE_PRIVATE, 1);
}

static void run_partner(struct partner *partner)
{
	long all_signals = -1;

	sys(__NR_rt_sigprocmask, SIG_BLOCK, &all_signals, 0, 8);
	sys(__NR_prctl, PR_SET_PDEATHSIG, SIGKILL);
	if (partner->fd > 0)
		sys(__NR_close_range, 0, partner->fd - 1);
	sys(__NR_close_range, partner->fd + 1, ~0U);
	partner->duty(partner);
	sys(__NR_exit_group, 0);
}

/* Returns its process id once it is ready. It gets a copy of `fd`, which may be -1, and ends with the caller. */
static long start_partner(void (*duty)(struct partner *), long fd, void *state, long flags)
{
	struct partner *partner = partners;
	long result = __NR_clone, millisecond[2] = {0, 1000000};

	while (!__sync_bool_compare_and_swap(&partner->id, 0, -1))
		if (++partner == partners + MOST_PARTNERS)
			return -EAGAIN;
	partner->is_ready = 0;
	partner->fd = fd;
	partner->duty = duty;
	partner->state = state;
	flags |= CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
	asm volatile("mov %%rdx, %%r10; syscall; test %%eax, %%eax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; ud2; 1:"
		     : "+a"(result)
		     : "D"(flags), "S"(partner->stack + sizeof(partner->stack)), "d"(partner), "b"(run_partner)
		     : "rcx", "r10", "r11", "memory", "cc");
	if (result < 0)
		partner->id = 0;
	while (partner->id == result && !partner->is_ready)
		sys(__NR_futex, &partner->is_ready, FUTEX_WAIT_PRIVATE, 0, millisecond);
	return result;
}

static void only_wait(struct partner *partner)
{
	report_ready(partner);
	sys(__NR_pause);
}

/* Returns the id of a process that sleeps until the program ends. */
static long syz_start_sleeper(long after)
{
	return start_partner(only_wait, -1, 0, 0);
}
