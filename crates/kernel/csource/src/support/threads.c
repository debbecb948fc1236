struct thread {
	_Atomic int busy;
	int id;
	struct call call;
	_Alignas(16) char stack[128 << 10];
};

static struct thread threads[MOST_THREADS];
static int thread_count;

static int serve(void *argument)
{
	struct thread *thread = argument;

	for (;;) {
		thread->busy = 0;
		syscall(__NR_futex, &thread->busy, FUTEX_WAKE_PRIVATE, 1);
		while (!thread->busy)
			syscall(__NR_futex, &thread->busy, FUTEX_WAIT_PRIVATE, 0, 0);
		perform(&thread->call);
	}
	return 0;
}

/* Waits for the threads' calls to return, and passes the keeper's interruption on to them. */
static void join_threads(void)
{
	long interruptions_before = interruptions, millisecond[2] = {0, 1000000};

	for (struct thread *thread = threads; thread < threads + thread_count; thread++) {
		while (thread->busy) {
			if (interruptions != interruptions_before)
				syscall(__NR_tkill, thread->id, SIGRTMAX);
			syscall(__NR_futex, &thread->busy, FUTEX_WAIT_PRIVATE, 1, millisecond);
		}
	}
}

/* The threads get the processors that the worker does not use, if there are any. */
static void start_threads(int count)
{
	int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD;
	long other_processors = ~1L;

	for (thread_count = 0; thread_count < count; thread_count++) {
		struct thread *thread = &threads[thread_count];

		thread->busy = 1;
		thread->id = clone(serve, thread->stack + sizeof(thread->stack), flags, thread);
		if (thread->id < 0)
			break;
		take_turns = syscall(__NR_sched_setaffinity, thread->id, 8, &other_processors) != 0;
	}
	join_threads();
}

/* Returns once the thread has begun the call: with its result if it has one by then, or -1. */
static long hand_over(struct thread *thread, const struct call *call)
{
	thread->call = *call;
	thread->call.returned = -1;
	thread->busy = 1;
	syscall(__NR_futex, &thread->busy, FUTEX_WAKE_PRIVATE, 1);
	for (int looks = 0; !thread->call.started; looks++) {
		if (looks >= (take_turns ? 20 : 20000))
			nap(100);
		else if (take_turns)
			syscall(__NR_sched_yield);
		else
			__builtin_ia32_pause();
	}
	return thread->call.returned;
}
