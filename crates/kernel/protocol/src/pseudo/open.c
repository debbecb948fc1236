#define __NR_getpid 39
#define __NR_gettid 186
#define ENOENT 2
#define O_CREAT 0x40
#define TIOCGPTN 0x80045430

/* Opens the node that the kernel has made for a device. One that was removed stays out of reach. */
static long open_numbered(const char *folder, u8 major, u8 minor)
{
	char listing[TEXT_SIZE] = "", path[TEXT_SIZE] = "/dev/", lines[513] = "", *name, *end;
	long fd, length;

	append_number(listing, folder, major, ":");
	append_number(listing, "", minor, "/uevent");
	if ((fd = sys(__NR_open, listing, O_RDONLY)) < 0)
		return fd;
	length = sys(__NR_read, fd, lines, sizeof(lines) - 1);
	sys(__NR_close, fd);
	if (length < 0)
		return length;
	if (!(name = __builtin_strstr(lines, "\nDEVNAME=")) || !(end = __builtin_strchr(name + 1, '\n')))
		return -ENOENT;
	*end = 0;
	append(path, name + __builtin_strlen("\nDEVNAME="));
#if Agent
	restart_trace();
#endif
	return sys(__NR_open, path, O_RDWR);
}

/* Each # takes the next digit of `id`. Or the arguments are 0xb or 0xc, a major and a minor. */
static long syz_open_dev(long name, u64 id, long flags)
{
	char path[TEXT_SIZE] = "";
	long error;

	if (name == 0xb || name == 0xc)
		return open_numbered(name == 0xb ? "/sys/dev/block/" : "/sys/dev/char/", id, flags);
	if ((error = append_given(path, name)))
		return error;
	for (char *place; (place = __builtin_strchr(path, '#')); id /= 10)
		*place = '0' + id % 10;
	/* A file made in /dev would stand in for the missing device from then on. */
	return sys(__NR_open, path, flags & ~O_CREAT, 0600);
}

/* 0 is the calling process, and -1 the calling thread. */
static long syz_open_procfs(long task, long file)
{
	char path[TEXT_SIZE] = "/proc/";
	int id = task, process = sys(__NR_getpid), own_thread = sys(__NR_gettid);
	long result;

	/* /proc may belong to another PID namespace, where tasks have other numbers. */
	if (id == -1 || id == own_thread)
		append(path, "thread-self/");
	else if (id == 0 || id == process)
		append(path, "self/");
	else
		append_number(path, "self/task/", id, "/");
	if ((result = append_given(path, file)))
		return result;
	result = sys(__NR_open, path, O_RDWR);
	return result < 0 ? sys(__NR_open, path, O_RDONLY) : result;
}

static long syz_open_pts(long master, long flags)
{
	char path[TEXT_SIZE] = "";
	u32 number = 0;
	long error = sys(__NR_ioctl, master, TIOCGPTN, &number);

	if (error < 0)
		return error;
	append_number(path, "/dev/pts/", number, "");
	return sys(__NR_open, path, flags, 0600);
}
