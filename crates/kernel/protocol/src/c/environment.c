static void set_up_network(void)
{
	struct { char name[16]; short flags, rest[11]; } request = {"lo", IFF_UP};
	int fd = syscall(__NR_socket, AF_INET, SOCK_DGRAM, 0);

	syscall(__NR_ioctl, fd, SIOCSIFFLAGS, &request);
	syscall(__NR_close, fd);
	write_file("/proc/sys/net/ipv4/ping_group_range", "0 65535");
	/* Fast open for clients and servers, with or without a cookie. */
	write_file("/proc/sys/net/ipv4/tcp_fastopen", "1543");
	/* A closed connection must neither hold its port nor inform the next one. */
	write_file("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
	write_file("/proc/sys/net/ipv4/tcp_no_metrics_save", "1");
}

static void renew_keyrings(void)
{
	syscall(__NR_keyctl, KEYCTL_JOIN_SESSION_KEYRING, 0);
	syscall(__NR_keyctl, KEYCTL_CLEAR, KEY_SPEC_USER_KEYRING);
	syscall(__NR_keyctl, KEYCTL_CLEAR, KEY_SPEC_USER_SESSION_KEYRING);
}

/* Dead keys count against a user's quota until they are collected, which lags behind the calls. */
static void lift_key_quota(void)
{
	write_file("/proc/sys/kernel/keys/maxkeys", "1000000");
	write_file("/proc/sys/kernel/keys/maxbytes", "25000000");
}

static void reset_clock(void)
{
	/* struct timex: modes, status and tick */
	long clock[26] = {ADJ_TICK | ADJ_FREQUENCY | ADJ_STATUS | ADJ_MICRO, [5] = STA_UNSYNC, [11] = 10000};

	syscall(__NR_adjtimex, clock);
}

/*
 * Fails the thread's nth allocation from now, so nothing that allocates may come between this and
 * the call. Returns the countdown's descriptor, which stays open since opening it would allocate.
 */
static int arm_fault(int nth)
{
	char text[12] = {0};
	int opened = syscall(__NR_open, "/proc/thread-self/fail-nth", O_RDWR);
	/* The call must get the descriptors that it would get anyway. */
	int fd = syscall(__NR_fcntl, opened, F_DUPFD, SPARE_DESCRIPTORS);

	syscall(__NR_close, opened);
	if (write_text(fd, digits(text + 11, nth, 10)) >= 0)
		return fd;
	syscall(__NR_close, fd);
	return -1;
}

/* Returns whether it worked. */
static int become_user(int id)
{
	/* The change of user hands the task's files in /proc to root, and the last call undoes that. */
	return syscall(__NR_setgroups, 0, 0) == 0 && syscall(__NR_setresgid, id, id, id) == 0 &&
	       syscall(__NR_setresuid, id, id, id) == 0 && syscall(__NR_prctl, PR_SET_DUMPABLE, 1) == 0;
}

static int become_nobody(void)
{
#if Agent || Folder
	syscall(__NR_chown, ".", 65534, 65534);
#endif
	return become_user(65534);
}

/* The user namespace comes first: it owns the rest. */
static const char *const namespace_paths[5] = {"ns/user", "ns/mnt", "ns/net", "ns/ipc", "ns/uts"};
static int namespaces[5];

/* Their root is user 100000 outside. Returns 0, or a negative number if the kernel refuses. */
static long make_namespaces(void)
{
	int kinds = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
	long holder = syscall(__NR_clone, kinds | SIGCHLD, 0, 0, 0, 0);
	char name[12] = {0};

	while (holder == 0)
		syscall(__NR_pause);
	if (holder < 0)
		return holder;
	syscall(__NR_chdir, "/proc");
	syscall(__NR_chdir, digits(name + 11, holder, 10));
	write_file("uid_map", "0 100000 65536");
	write_file("gid_map", "0 100000 65536");
	for (int i = 0; i < 5; i++)
		namespaces[i] = syscall(__NR_open, namespace_paths[i], O_RDONLY);
	syscall(__NR_chdir, "/");
	syscall(__NR_kill, holder, SIGKILL);
	syscall(__NR_wait4, holder, 0, 0, 0);
	return 0;
}

/* Returns whether the caller is now their root. */
static int join_namespaces(void)
{
#if Keeper
	/* Lets the worker leave the keeper's idle priority. */
	long nice_limit[2] = {20, 20};

	syscall(__NR_setrlimit, RLIMIT_NICE, nice_limit);
#endif
	for (int i = 0; i < 5; i++) {
		if (syscall(__NR_setns, namespaces[i], 0) != 0)
			return 0;
		syscall(__NR_close, namespaces[i]);
	}
	return become_user(0);
}
