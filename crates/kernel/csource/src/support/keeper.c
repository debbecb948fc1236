static void close_descriptors(void)
{
	for (int fd = 3; fd < 256; fd++)
		syscall(__NR_close, fd);
}

/* Between the programs of one process. */
static void clean_up(void)
{
#if Folder
	static int folders;
	char name[12] = {0}, *folder = digits(name + 11, ++folders, 10);

	syscall(__NR_chdir, WORK_FOLDER);
	syscall(__NR_mkdir, folder, 0777);
	syscall(__NR_chdir, folder);
#endif
	close_descriptors();
#if Clock
	reset_clock();
#endif
	map_data();
}

/* The worker starts here. */
static int work(void *calls)
{
	int null = syscall(__NR_open, "/dev/null", O_RDWR);

	syscall(__NR_sched_setscheduler, 0, SCHED_OTHER, &(int){0});
	syscall(__NR_setrlimit, RLIMIT_AS, (long[]){256 << 20, 256 << 20});
	syscall(__NR_setrlimit, RLIMIT_FSIZE, (long[]){16 << 20, 16 << 20});
	syscall(__NR_setrlimit, RLIMIT_NOFILE, (long[]){256, 256});
	syscall(__NR_setrlimit, RLIMIT_CORE, (long[]){0, 0});
	for (int fd = 0; fd < 3; fd++)
		syscall(__NR_dup2, null, fd);
	close_descriptors();
	catch_signals();
	map_data();
	((void (*)(void))calls)();
	quit(0);
	return 0;
}

#if Processes
/* Returns 1 in a child from which no call can name another process, and later 0 in the parent. */
#else
/* Returns 1 in a child, and 0 in the parent once the child has ended. */
#endif
static int become_keeper(void)
{
#if Processes
	long child = syscall(__NR_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);

	if (child < 0)
		child = syscall(__NR_fork);
#else
	long child = syscall(__NR_fork);

#endif
	if (child > 0)
		syscall(__NR_wait4, child, 0, 0, 0);
	if (child != 0)
		return 0;
	syscall(__NR_prctl, PR_SET_PDEATHSIG, SIGKILL);
#if Processes
	syscall(__NR_setpgid, 0, 0);
#endif
	return 1;
}

static int has_ended(int worker)
{
#if Processes
	int status, child = syscall(__NR_wait4, -1, &status, WNOHANG | WUNTRACED | __WALL, 0);

	if (child <= 0 || (status & 0xff) != 0x7f)
		return child < 0 || child == worker;
	/* It has stopped. One that is being traced heeds no SIGCONT. */
	syscall(__NR_kill, child, (status >> 8 & 0xff) == SIGSTOP ? SIGCONT : SIGKILL);
	return 0;
#else
	return syscall(__NR_wait4, worker, 0, WNOHANG, 0) != 0;
#endif
}

/*
 * Makes the calls in a child, the worker. Its parent, the keeper, has idle priority on the same
 * processor, so it runs when a call blocks. It interrupts the call, or at last kills the worker.
 */
static void run(void (*calls)(void))
{
	static _Alignas(16) char stack[1 << 20];
	long first_processor = 1, seen = 0, naps = 0;
	int worker;

#if NewKeepers
	if (!become_keeper())
		return;
#if Namespaces
	enter_namespaces();
#endif
#endif
	syscall(__NR_sched_setaffinity, 0, 8, &first_processor);
	syscall(__NR_sched_setscheduler, 0, SCHED_IDLE, &(int){0});
	progress = 0;
	worker = clone(work, stack + sizeof(stack), CLONE_VM | SIGCHLD, calls);
	while (worker > 0 && !has_ended(worker)) {
		nap(200);
#if Patience
		naps = progress && progress == seen ? naps + 1 : -extra_naps;
#else
		naps = progress && progress == seen ? naps + 1 : 0;
#endif
		seen = progress;
		if (naps == 3 || naps == 100 || naps == 750)
			syscall(__NR_kill, worker, naps == 750 ? SIGKILL : SIGRTMAX);
	}
#if Print
	/* A call can lower the keeper's limits, and the output may be a file. */
	syscall(__NR_setrlimit, RLIMIT_FSIZE, (long[]){-1, -1});
	print_outcomes();
#endif
#if NewKeepers
	quit(0);
#endif
}
