static void mount_if_missing(const char *type, const char *path, long magic, const char *options)
{
	long status[15] = {0}; /* struct statfs, which starts with f_type */

	syscall(__NR_mkdir, path, 0777);
	syscall(__NR_statfs, path, status);
	if (status[0] != magic)
		syscall(__NR_mount, type, path, type, 0, options);
}

static void set_up_network(void)
{
	struct { char name[16]; short flags, rest[11]; } request = {"lo", IFF_UP};
	int fd = syscall(__NR_socket, AF_INET, SOCK_DGRAM, 0);

	syscall(__NR_ioctl, fd, SIOCSIFFLAGS, &request);
	syscall(__NR_close, fd);
	write_file("/proc/sys/net/ipv4/ping_group_range", "0 65535");
	write_file("/proc/sys/net/ipv4/tcp_fastopen", "1543");
	write_file("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
	write_file("/proc/sys/net/ipv4/tcp_no_metrics_save", "1");
}

static void enter_new_network(void)
{
	if (syscall(__NR_unshare, CLONE_NEWNET) == 0)
		set_up_network();
}

static void enter_new_mounts(void)
{
	if (syscall(__NR_unshare, CLONE_NEWNS) == 0)
		syscall(__NR_mount, 0, "/", 0, MS_REC | MS_PRIVATE, 0);
}

/* Moves to an empty folder on a new tmpfs. */
static void enter_work_folder(void)
{
	syscall(__NR_umount2, WORK_FOLDER, MNT_DETACH);
	syscall(__NR_mount, "tmpfs", WORK_FOLDER, "tmpfs", MS_NODEV, "size=64m,nr_inodes=16k");
	syscall(__NR_mkdir, WORK_FOLDER "/0", 0777);
	syscall(__NR_chdir, WORK_FOLDER "/0");
}

static void renew_keyrings(void)
{
	syscall(__NR_keyctl, KEYCTL_JOIN_SESSION_KEYRING, 0);
	syscall(__NR_keyctl, KEYCTL_CLEAR, KEY_SPEC_USER_KEYRING);
	syscall(__NR_keyctl, KEYCTL_CLEAR, KEY_SPEC_USER_SESSION_KEYRING);
}

static void reset_clock(void)
{
	/* struct timex: modes, status and tick */
	long clock[26] = {ADJ_TICK | ADJ_FREQUENCY | ADJ_STATUS | ADJ_MICRO, [5] = STA_UNSYNC, [11] = 10000};

	syscall(__NR_adjtimex, clock);
}

static void become_user(int id)
{
#if Folder && !Namespaces
	syscall(__NR_chown, ".", id, id);
#endif
	syscall(__NR_setgroups, 0, 0);
	syscall(__NR_setresgid, id, id, id);
	syscall(__NR_setresuid, id, id, id);
	syscall(__NR_prctl, PR_SET_DUMPABLE, 1);
}

/* The user namespace comes first: it owns the rest. */
static const char *const namespace_paths[5] = {"ns/user", "ns/mnt", "ns/net", "ns/ipc", "ns/uts"};
static int namespaces[5];

/* Their root is user 100000 outside. */
static void make_namespaces(void)
{
	int kinds = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
	long holder = syscall(__NR_clone, kinds | SIGCHLD, 0, 0, 0, 0);
	char name[12] = {0};

	while (holder == 0)
		syscall(__NR_pause);
	if (holder < 0) {
		write_text(2, "cannot make the sandbox's namespaces\n");
		quit(1);
	}
	syscall(__NR_chdir, "/proc");
	syscall(__NR_chdir, digits(name + 11, holder, 10));
	write_file("uid_map", "0 100000 65536");
	write_file("gid_map", "0 100000 65536");
	for (int i = 0; i < 5; i++)
		namespaces[i] = syscall(__NR_open, namespace_paths[i], O_RDONLY);
	syscall(__NR_chdir, "/");
	syscall(__NR_kill, holder, SIGKILL);
	syscall(__NR_wait4, holder, 0, 0, 0);
}

static void enter_namespaces(void)
{
#if Keeper
	/* Lets the worker leave the keeper's idle priority. */
	syscall(__NR_setrlimit, RLIMIT_NICE, (long[]){20, 20});
#endif
	for (int i = 0; i < 5; i++) {
		if (syscall(__NR_setns, namespaces[i], 0) != 0) {
			write_text(2, "cannot enter the sandbox's namespaces\n");
			quit(1);
		}
		syscall(__NR_close, namespaces[i]);
	}
	become_user(0);
#if Network
	set_up_network();
#endif
}

static void set_up_machine(void)
{
#if Debugfs
	mount_if_missing("debugfs", "/sys/kernel/debug", DEBUGFS_MAGIC, "");
#endif
#if Devpts
	mount_if_missing("devpts", "/dev/pts", DEVPTS_SUPER_MAGIC, "ptmxmode=666");
#endif
#if Mqueue
	mount_if_missing("mqueue", "/dev/mqueue", MQUEUE_MAGIC, "");
#endif
#if Bpffs
	mount_if_missing("bpf", "/sys/fs/bpf", BPF_FS_MAGIC, "");
#endif
#if Faults
	/* Every allocation counts: those that may sleep, and single pages, too. */
	write_file("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");
	write_file("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N");
	write_file("/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem", "N");
	write_file("/sys/kernel/debug/fail_page_alloc/min-order", "0");
#endif
#if KeyQuota
	write_file("/proc/sys/kernel/keys/maxkeys", "1000000");
	write_file("/proc/sys/kernel/keys/maxbytes", "25000000");
#endif
#if Folder
	syscall(__NR_mkdir, WORK_FOLDER, 0777);
#endif
#if Namespaces
	make_namespaces();
#endif
#if Network && !Namespaces
	set_up_network();
#endif
}
