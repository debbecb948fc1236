#define __NR_rt_sigprocmask 14
#define __NR_close_range 436
#define CLONE_PARENT_SETTID 0x100000
#define CLONE_CHILD_CLEARTID 0x200000
#define MOST_PARTNERS 8
#define SIG_BLOCK 0

/* For a new process that serves the calls: it takes no signal, and keeps one descriptor, or none with -1. */
static void keep_only(long fd)
{
	long all_signals = -1;

	sys(__NR_rt_sigprocmask, SIG_BLOCK, &all_signals, 0, 8);
	if (fd > 0)
		sys(__NR_close_range, 0, fd - 1);
	sys(__NR_close_range, fd + 1, ~0U);
}

/*
 * A process that answers the kernel while a call waits. It shares the memory, which makes it cheap
 * to start and to switch to. It may outlive its program for a moment, when the calls' mappings are
 * gone, so its stack lies here.
 */
struct partner {
	volatile int id; /* The kernel clears it when the process ends. */
	volatile int is_ready;
	long fd;
	void (*duty)(long fd);
	_Alignas(16) char stack[16 << 10];
};

static struct partner partners[MOST_PARTNERS];

static void run_partner(struct partner *partner)
{
	sys(__NR_prctl, PR_SET_PDEATHSIG, SIGKILL);
	keep_only(partner->fd);
	partner->is_ready = 1;
	sys(__NR_futex, &partner->is_ready, FUTEX_WAKE_PRIVATE, 1);
	partner->duty(partner->fd);
	sys(__NR_exit_group, 0);
}

/* Returns its process id once it is ready. It gets a copy of `fd`, and ends with the caller. */
static long start_partner(void (*duty)(long), long fd)
{
	long result = __NR_clone, flags = CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
	long millisecond[2] = {0, 1000000};
	struct partner *partner = partners;

	while (!__sync_bool_compare_and_swap(&partner->id, 0, -1))
		if (++partner == partners + MOST_PARTNERS)
			return -EAGAIN;
	partner->is_ready = 0;
	partner->fd = fd;
	partner->duty = duty;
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

static void only_wait(long fd)
{
	sys(__NR_pause);
}

/* Returns the id of a process that sleeps until the program ends. */
static long syz_start_sleeper(long after)
{
	return start_partner(only_wait, -1);
}
