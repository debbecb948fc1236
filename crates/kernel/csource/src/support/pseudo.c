#if Pseudo
/* In the place of a system call's number: a function that returns a result or a negative error. */
#define pseudo(function) ((long)function)

/* As syscall(), but an error comes back negated. */
static long sys(long number, ...)
{
	__builtin_va_list given;
	long args[6];

	__builtin_va_start(given, number);
	for (int i = 0; i < 6; i++)
		args[i] = __builtin_va_arg(given, long);
	__builtin_va_end(given);
	register long r10 asm("r10") = args[3], r8 asm("r8") = args[4], r9 asm("r9") = args[5];
	asm volatile("syscall" : "+a"(number)
		     : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory", "cc");
	return number;
}

/* Copies to or from the calls' memory, and returns 0 if that faulted. */
static int transfer(long to, long from, long size)
{
	long end = to + size;

	copying = 1;
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	copying = 0;
	return to == end;
}

/* Appends a string to one that has 1024 bytes of room. Returns 0 or an error. */
static long append(char *text, long from)
{
	for (long i = __builtin_strlen(text); i < 1024; i++) {
		if (!transfer((long)&text[i], from++, 1))
			return -EFAULT;
		if (!text[i])
			return 0;
	}
	return -ENAMETOOLONG;
}

static void append_number(char *text, const char *before, u32 number, const char *after)
{
	char room[12] = {0};

	append(text, (long)before);
	append(text, (long)digits(room + 11, number, 10));
	append(text, (long)after);
}

/* Opens the node that the kernel has made for a device. */
static long open_numbered(const char *folder, u8 major, u8 minor)
{
	char path[1024] = "", lines[513] = "", *name;
	long fd;

	append_number(path, folder, major, ":");
	append_number(path, "", minor, "/uevent");
	if ((fd = sys(__NR_open, path, O_RDONLY)) < 0)
		return fd;
	sys(__NR_read, fd, lines, sizeof(lines) - 1);
	sys(__NR_close, fd);
	if (!(name = __builtin_strstr(lines, "DEVNAME=")) || !__builtin_strchr(name, '\n'))
		return -ENOENT;
	*__builtin_strchr(name, '\n') = 0;
	__builtin_memcpy(name + 3, "/dev/", 5);
	return sys(__NR_open, name + 3, O_RDWR);
}

/* Each # takes the next digit of `id`. Or the arguments are 0xb or 0xc, a major and a minor. */
static long syz_open_dev(long name, u64 id, long flags)
{
	char path[1024] = "";
	long error;

	if (name == 0xb || name == 0xc)
		return open_numbered(name == 0xb ? "/sys/dev/block/" : "/sys/dev/char/", id, flags);
	if ((error = append(path, name)))
		return error;
	for (char *place; (place = __builtin_strchr(path, '#')); id /= 10)
		*place = '0' + id % 10;
	return sys(__NR_open, path, flags & ~O_CREAT, 0600);
}

/* 0 is the calling process, and -1 the calling thread. */
static long syz_open_procfs(long task, long file)
{
	char path[1024] = "/proc/";
	long result;
	int id = task;

	if (id == -1 || id == sys(__NR_gettid))
		append(path, (long)"thread-self/");
	else if (id == 0 || id == sys(__NR_getpid))
		append(path, (long)"self/");
	else
		append_number(path, "self/task/", id, "/");
	if ((result = append(path, file)))
		return result;
	result = sys(__NR_open, path, O_RDWR);
	return result < 0 ? sys(__NR_open, path, O_RDONLY) : result;
}

static long syz_open_pts(long master, long flags)
{
	char path[1024] = "";
	u32 number = 0;
	long error = sys(__NR_ioctl, master, TIOCGPTN, &number);

	if (error < 0)
		return error;
	append_number(path, "/dev/pts/", number, "");
	return sys(__NR_open, path, flags, 0600);
}

static long syz_memcpy_off(long to, long to_offset, long from, long from_offset, u64 size)
{
	if (size > DATA_SIZE)
		return -EINVAL;
	return transfer(to + (u32)to_offset, from + (u32)from_offset, size) ? 0 : -EFAULT;
}

static long syz_create_resource(long value)
{
	return value;
}

static long syz_pidfd_open(long process, long flags)
{
	return (int)process == 1 ? -EPERM : sys(__NR_pidfd_open, process, flags);
}

/* The child has memory of its own, and exits at once. */
static long syz_clone(long flags, long stack, long size, long parent_id, long child_id, long tls)
{
	return enter64(&(struct call){__NR_clone, flags & ~CLONE_VM, (stack + size) & ~15L, parent_id,
				      child_id, tls, .forks = 1});
}

static long syz_clone3(long given, u64 size)
{
	u64 words[32] = {0};

	if (size > sizeof(words))
		return -E2BIG;
	if (!transfer((long)words, given, size))
		return -EFAULT;
	words[0] &= ~(u64)CLONE_VM;
	return enter64(&(struct call){__NR_clone3, (long)words, size, .forks = 1});
}

#endif
