static volatile long interruptions;

static void on_signal(int signal, const int *info, long *context)
{
	int is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGSYS;
	int si_code = info[2];

#if Mappings
	if (is_fault && si_code > 0 && copying)
		context[19] = 0; /* rcx: the bytes that are left to copy */
	else if (is_fault && si_code > 0)
#else
	if (is_fault && si_code > 0)
#endif
		quit(1);
#if Reruns || Threads
	if (signal == SIGRTMAX)
		interruptions++;
#endif
}

static __attribute__((naked)) void after_signal(void)
{
	asm("mov $15, %eax; syscall"); /* rt_sigreturn */
}

/* From here on, a signal only interrupts the call that is under way. */
static void catch_signals(void)
{
	long action[4] = {(long)on_signal, SA_SIGINFO | SA_RESTORER, (long)after_signal};

	for (int signal = 1; signal <= SIGRTMAX; signal++)
		if (signal != SIGILL && signal != SIGCHLD && signal != SIGCONT)
			syscall(__NR_rt_sigaction, signal, action, 0, 8);
}
