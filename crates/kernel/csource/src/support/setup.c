static void mount_if_missing(const char *type, const char *path, long magic, const char *options)
{
	long status[15] = {0}; /* struct statfs, which starts with f_type */

	syscall(__NR_mkdir, path, 0777);
	syscall(__NR_statfs, path, status);
	if (status[0] != magic)
		syscall(__NR_mount, type, path, type, 0, options);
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

static void enter_namespaces(void)
{
	if (!join_namespaces()) {
		write_text(2, "cannot enter the sandbox's namespaces\n");
		quit(1);
	}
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
	lift_key_quota();
#endif
#if Folder
	syscall(__NR_mkdir, WORK_FOLDER, 0777);
#endif
#if Namespaces
	if (make_namespaces() < 0) {
		write_text(2, "cannot make the sandbox's namespaces\n");
		quit(1);
	}
#endif
#if Network && !Namespaces
	set_up_network();
#endif
}
