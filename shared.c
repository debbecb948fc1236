#define DATA_START 0x20000000
#define DATA_SIZE 0x1000000
#define MOST_IMAGE_BYTES 0x10000000
#line 1 "c/constants.c"
#define __NR_write 1
#define __NR_open 2
#define __NR_close 3
#define __NR_mmap 9
#define __NR_rt_sigaction 13
#define __NR_ioctl 16
#define __NR_sched_yield 24
#define __NR_dup2 33
#define __NR_pause 34
#define __NR_nanosleep 35
#define __NR_socket 41
#define __NR_clone 56
#define __NR_fork 57
#define __NR_wait4 61
#define __NR_kill 62
#define __NR_fcntl 72
#define __NR_chdir 80
#define __NR_mkdir 83
#define __NR_chown 92
#define __NR_setpgid 109
#define __NR_setgroups 116
#define __NR_setresuid 117
#define __NR_setresgid 119
#define __NR_statfs 137
#define __NR_sched_setscheduler 144
#define __NR_prctl 157
#define __NR_adjtimex 159
#define __NR_setrlimit 160
#define __NR_mount 165
#define __NR_umount2 166
#define __NR_tkill 200
#define __NR_futex 202
#define __NR_sched_setaffinity 203
#define __NR_exit_group 231
#define __NR_keyctl 250
#define __NR_unshare 272
#define __NR_setns 308
#define ADJ_FREQUENCY 0x2
#define ADJ_STATUS 0x10
#define ADJ_MICRO 0x1000
#define ADJ_TICK 0x4000
#define AF_INET 2
#define BPF_FS_MAGIC 0xcafe4a11
#define CLONE_VM 0x100
#define CLONE_FS 0x200
#define CLONE_FILES 0x400
#define CLONE_SIGHAND 0x800
#define CLONE_THREAD 0x10000
#define CLONE_NEWNS 0x20000
#define CLONE_SYSVSEM 0x40000
#define CLONE_NEWUTS 0x4000000
#define CLONE_NEWIPC 0x8000000
#define CLONE_NEWUSER 0x10000000
#define CLONE_NEWPID 0x20000000
#define CLONE_NEWNET 0x40000000
#define DEBUGFS_MAGIC 0x64626720
#define DEVPTS_SUPER_MAGIC 0x1cd1
#define ENOSYS 38
#define EPERM 1
#define F_DUPFD 0
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129
#define IFF_UP 1
#define KEY_SPEC_USER_KEYRING (-4)
#define KEY_SPEC_USER_SESSION_KEYRING (-5)
#define KEYCTL_JOIN_SESSION_KEYRING 1
#define KEYCTL_CLEAR 7
#define MAP_PRIVATE 0x2
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MNT_DETACH 2
#define MQUEUE_MAGIC 0x19800202
#define MS_NODEV 0x4
#define MS_REC 0x4000
#define MS_PRIVATE 0x40000
#define O_RDONLY 0
#define O_WRONLY 1
#define O_RDWR 2
#define PR_SET_PDEATHSIG 1
#define PR_SET_DUMPABLE 4
#define PROT_READ 1
#define PROT_WRITE 2
#define RLIMIT_FSIZE 1
#define RLIMIT_CORE 4
#define RLIMIT_NOFILE 7
#define RLIMIT_AS 9
#define RLIMIT_NICE 13
#define SA_SIGINFO 0x4
#define SA_RESTORER 0x4000000
#define SCHED_OTHER 0
#define SCHED_IDLE 5
#define SIGILL 4
#define SIGBUS 7
#define SIGFPE 8
#define SIGKILL 9
#define SIGSEGV 11
#define SIGCHLD 17
#define SIGCONT 18
#define SIGSTOP 19
#define SIGSYS 31
#define SIGRTMAX 64
#define SIOCSIFFLAGS 0x8914
#define SOCK_DGRAM 2
#define STA_UNSYNC 0x40
#define WNOHANG 1
#define WUNTRACED 2
#define __WALL 0x40000000
/* Above the descriptors that calls get. Past 63 the kernel's table would grow. */
#define SPARE_DESCRIPTORS 58
#define WORK_FOLDER "/trapline-work"
#line 1 "c/base.c"
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef unsigned short be16;
typedef unsigned int be32;
typedef unsigned long be64;

#define htobe16(value) __builtin_bswap16(value)
#define htobe32(value) __builtin_bswap32(value)
#define htobe64(value) __builtin_bswap64(value)
#define be16toh(value) __builtin_bswap16(value)
#define be32toh(value) __builtin_bswap32(value)
#define be64toh(value) __builtin_bswap64(value)

static long raw_syscall(long number, long arg1, long arg2, long arg3, long arg4, long arg5, long arg6)
{
	register long r10 asm("r10") = arg4, r8 asm("r8") = arg5, r9 asm("r9") = arg6;

	asm volatile("syscall" : "+a"(number)
		     : "D"(arg1), "S"(arg2), "d"(arg3), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory", "cc");
	return number;
}

#define sys_padded(number, a, b, c, d, e, f, ...) \
	raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* As syscall(), but an error comes back negated, and arguments that are left out are zero. */
#define sys(...) sys_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

#if Agent
#define syscall sys
#else
long syscall(long number, ...);
int clone(int (*start)(void *), void *stack, int flags, void *argument, ...);
int dprintf(int fd, const char *format, ...);
#endif

static void quit(int status)
{
	syscall(__NR_exit_group, status);
	__builtin_trap();
}

static void nap(long microseconds)
{
	long time[2] = {microseconds / 1000000, microseconds % 1000000 * 1000};

	syscall(__NR_nanosleep, time, 0);
}

/* Writes a number so that it ends just before `end`, and returns its start. */
static char *digits(char *end, u64 value, int base)
{
	do
		*--end = "0123456789abcdef"[value % base];
	while (value /= base);
	return end;
}

static long write_text(int fd, const char *text)
{
	return syscall(__NR_write, fd, text, __builtin_strlen(text));
}

static void write_file(const char *path, const char *text)
{
	int fd = syscall(__NR_open, path, O_WRONLY);

	write_text(fd, text);
	syscall(__NR_close, fd);
}
#line 1 "c/environment.c"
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
#line 1 "pseudo/helpers.c"
#define __NR_read 0
#define EAGAIN 11
#define EFAULT 14
#define EINVAL 22
#define ENAMETOOLONG 36
#define TEXT_SIZE 1024

static void close_if_open(long fd)
{
	if (fd >= 0)
		sys(__NR_close, fd);
}

/* A text has TEXT_SIZE bytes of room. What does not fit is left out. */
static void append(char *text, const char *more)
{
	u64 length = __builtin_strlen(text), size = __builtin_strlen(more) + 1;

	if (length + size <= TEXT_SIZE)
		__builtin_memcpy(text + length, more, size);
}

static void append_number(char *text, const char *before, u32 number, const char *after)
{
	char room[12] = {0};

	append(text, before);
	append(text, digits(room + 11, number, 10));
	append(text, after);
}

/* Appends a string from the calls' memory. Returns 0 or an error, which leaves the text unusable. */
static long append_given(char *text, u64 from)
{
	for (u64 length = __builtin_strlen(text), size; length < TEXT_SIZE; length += size, from += size) {
		/* The string may end just before a page that is not mapped, so no piece crosses one. */
		size = 64 - from % 64;
		if (size > TEXT_SIZE - length)
			size = TEXT_SIZE - length;
		if (copy_in(text + length, from, size))
			return -EFAULT;
		if (__builtin_memchr(text + length, 0, size))
			return 0;
	}
	return -ENAMETOOLONG;
}
#line 1 "pseudo/crc.c"
#define CRC32C_POLYNOMIAL 0x82f63b78

/* The kind of CRC that takes the lowest bit first. */
static u32 reflected_crc(u32 polynomial, u32 crc, const void *bytes, u64 size)
{
	for (u64 place = 0; place < size; place++) {
		crc ^= ((const u8 *)bytes)[place];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (polynomial & -(crc & 1));
	}
	return crc;
}

static u32 crc32c(u32 crc, const void *bytes, u64 size)
{
	return reflected_crc(CRC32C_POLYNOMIAL, crc, bytes, size);
}
#line 1 "pseudo/open.c"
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
#line 1 "pseudo/setting.c"
#define O_NONBLOCK 0x800

/*
 * The path and the text come in one struct, so that a description can pair each file with its
 * values. The last argument is for a step.
 */
static long syz_write_setting(long setting, long after __attribute__((unused)))
{
	struct { u64 path, text, size; } given;
	char path[TEXT_SIZE] = "", text[TEXT_SIZE];
	long fd, result;

	if (copy_in(&given, setting, sizeof(given)))
		return -EFAULT;
	if (given.size > TEXT_SIZE)
		given.size = TEXT_SIZE;
	if ((result = append_given(path, given.path)) || (result = copy_in(text, given.text, given.size)))
		return result;
	if ((fd = sys(__NR_open, path, O_WRONLY | O_NONBLOCK)) < 0)
		return fd;
	result = sys(__NR_write, fd, text, given.size);
	sys(__NR_close, fd);
	return result;
}

/* Returns how many bytes there were, up to a few pages. */
static long syz_read_setting(long name, long after __attribute__((unused)))
{
	char path[TEXT_SIZE] = "", text[TEXT_SIZE];
	long fd, total = 0, result = append_given(path, name);

	if (result)
		return result;
	if ((fd = sys(__NR_open, path, O_RDONLY | O_NONBLOCK)) < 0)
		return fd;
	while (total < 8 * TEXT_SIZE && (result = sys(__NR_read, fd, text, sizeof(text))) > 0)
		total += result;
	sys(__NR_close, fd);
	return total ? total : result;
}
#line 1 "pseudo/memory.c"
static long syz_memcpy_off(u64 to, long to_offset, u64 from, long from_offset, u64 size)
{
	u8 piece[256];

	if (size > DATA_SIZE)
		return -EINVAL;
	to += (u32)to_offset;
	from += (u32)from_offset;
	for (u64 done = 0; done < size; done += sizeof(piece)) {
		u64 length = size - done < sizeof(piece) ? size - done : sizeof(piece);

		if (copy_in(piece, from + done, length) || copy_out(to + done, piece, length))
			return -EFAULT;
	}
	return 0;
}

static long syz_create_resource(long value)
{
	return value;
}
#line 1 "pseudo/process.c"
#define __NR_pidfd_open 434
#define __NR_clone3 435
#define E2BIG 7

/* The child has memory of its own, and exits at once. */
static long syz_clone(long flags, u64 stack, u64 size, long parent_id, long child_id, long tls)
{
	return sys_forking(__NR_clone, flags & ~CLONE_VM, (stack + size) & ~15L, parent_id, child_id, tls);
}

static long syz_clone3(long given, u64 size)
{
	u64 words[32] = {0};

	if (size > sizeof(words))
		return -E2BIG;
	if (copy_in(words, given, size))
		return -EFAULT;
	words[0] &= ~(u64)CLONE_VM;
	return sys_forking(__NR_clone3, (long)words, size, 0, 0, 0);
}

/* Process 1 watches the calls, which must not be able to take its descriptors. */
static long syz_pidfd_open(long process, long flags)
{
	return (int)process == 1 ? -EPERM : sys(__NR_pidfd_open, process, flags);
}
#line 1 "pseudo/netlink.c"
#define __NR_sendto 44
#define __NR_recvfrom 45
#define AF_NETLINK 16
#define CTRL_CMD_GETFAMILY 3
#define CTRL_ATTR_FAMILY_ID 1
#define CTRL_ATTR_FAMILY_NAME 2
#define EPROTO 71
#define GENL_ID_CTRL 16
#define MSG_DONTWAIT 0x40
#define NETLINK_GENERIC 16
#define NLM_F_REQUEST 0x1
#define NLMSG_ERROR 2
#define SOCK_RAW 3

struct netlink_message {
	u32 length;
	u16 type, flags;
	u32 sequence, port;
	u8 body[240];
};

/* The sequence number tells the answer from those that the calls have left unread. */
static void netlink_start(struct netlink_message *message, int type, const void *fixed, int size)
{
	*message = (struct netlink_message){16 + size, type, NLM_F_REQUEST, 0x70617274};
	__builtin_memcpy(message->body, fixed, size);
}

/* Returns 0, or an error if the attribute does not fit. */
static long netlink_add(struct netlink_message *message, int type, const void *value, u32 size)
{
	u8 *end = message->body + message->length - 16;

	if (message->length + 4L + size > sizeof(*message))
		return -ENAMETOOLONG;
	__builtin_memcpy(end, (u16[]){4 + size, type}, 4);
	__builtin_memcpy(end + 4, value, size);
	message->length += (4 + size + 3) & ~3;
	return 0;
}

/* The kernel has handled the message once this returns. */
static long netlink_send(long fd, struct netlink_message *message, int flags)
{
	message->flags |= flags;
	return sys(__NR_sendto, fd, message, message->length, MSG_DONTWAIT);
}

static long ask_family(long fd, const char *name)
{
	struct netlink_message message;
	long result;

	netlink_start(&message, GENL_ID_CTRL, (u8[4]){CTRL_CMD_GETFAMILY, 1}, 4);
	if ((result = netlink_add(&message, CTRL_ATTR_FAMILY_NAME, name, __builtin_strlen(name) + 1)) ||
	    (result = netlink_send(fd, &message, 0)) < 0)
		return result;
	for (int unread = 0; unread < 16; unread++) {
		/* The number comes early in the answer, and the rest is cut off. */
		struct { u32 length; u16 type, flags; u32 sequence, port; u16 body[120]; } answer = {0};
		short error;

		if ((result = sys(__NR_recvfrom, fd, &answer, sizeof(answer), MSG_DONTWAIT)) < 0)
			return result;
		if (answer.sequence != message.sequence)
			continue;
		error = answer.body[0];
		if (answer.type == NLMSG_ERROR)
			return error < 0 && error > -4096 ? error : -EPROTO;
		/* After the generic header come attributes: a length, a type and a padded value. */
		for (int i = 2; i + 2 < 120 && answer.body[i]; i += (answer.body[i] + 3) / 4 * 2)
			if (answer.body[i + 1] == CTRL_ATTR_FAMILY_ID)
				return answer.body[i + 2];
		break;
	}
	return -EPROTO;
}
#line 1 "pseudo/socket.c"
#define AF_AX25 3
#define AF_NETROM 6
#define AF_X25 9
#define AF_ROSE 11
#define AF_LLC 26
#define AF_BLUETOOTH 31
#define AF_IEEE802154 36
#define AF_NFC 39
#define NETLINK_ROUTE 0
#define NETLINK_SOCK_DIAG 4
#define NETLINK_XFRM 6
#define NETLINK_AUDIT 9
#define NETLINK_NETFILTER 12

static int is_only_in_first_network(int family)
{
	return family == AF_AX25 || family == AF_BLUETOOTH || family == AF_IEEE802154 || family == AF_LLC ||
	       family == AF_NETROM || family == AF_NFC || family == AF_ROSE || family == AF_X25;
}

/* Netlink protocols that change the network, or the kernel's log. A driver's own is not among them. */
static int is_contained_protocol(int protocol)
{
	return protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG || protocol == NETLINK_XFRM ||
	       protocol == NETLINK_AUDIT || protocol == NETLINK_NETFILTER;
}

/* Returns a descriptor of the network namespace that the caller has left, or -1. */
static long enter_first_network(void)
{
	long home = sys(__NR_open, "/proc/thread-self/ns/net", O_RDONLY);
	long first = home < 0 ? -1 : sys(__NR_open, "/proc/1/ns/net", O_RDONLY);
	int entered = first >= 0 && sys(__NR_setns, first, CLONE_NEWNET) == 0;

	close_if_open(first);
	if (entered)
		return home;
	close_if_open(home);
	return -1;
}

/* Makes a socket in the machine's first network namespace, where the caller may enter that. */
static long syz_init_net_socket(long given_family, long type, long given_protocol)
{
	int family = given_family, protocol = given_protocol;
	int is_netlink = family == AF_NETLINK && !is_contained_protocol(protocol);
	long home, socket;

	/* Any other socket would let the calls configure the network that all programs share. */
	if (!is_netlink && !is_only_in_first_network(family))
		return -EPERM;
	home = enter_first_network();
#if Agent
	restart_trace();
#endif
	socket = sys(__NR_socket, family, type, protocol);
	/* An injected fault can fail one try. */
	if (home >= 0 && sys(__NR_setns, home, CLONE_NEWNET) && sys(__NR_setns, home, CLONE_NEWNET))
		quit(1);
	close_if_open(home);
	return socket;
}
#line 1 "pseudo/family.c"
#define __NR_getsockopt 55
#define ENOENT 2
#define SO_PROTOCOL 38
#define SO_DOMAIN 39
#define SOL_SOCKET 1

static int has_socket_option(long fd, int option, int value)
{
	u32 found = 0, size = 4;

	return !sys(__NR_getsockopt, fd, SOL_SOCKET, option, &found, &size) && found == value;
}

static int is_generic_netlink(long fd)
{
	return has_socket_option(fd, SO_DOMAIN, AF_NETLINK) && has_socket_option(fd, SO_PROTOCOL, NETLINK_GENERIC);
}

static long ask_family_and_close(long fd, const char *name)
{
	long result = fd < 0 ? fd : ask_family(fd, name);

	close_if_open(fd);
	return result;
}

/* Puts a socket of the first network in its place. */
static void move_to_first_network(long fd)
{
	long first = syz_init_net_socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);

	sys(__NR_dup2, first, fd);
	close_if_open(first);
}

/*
 * Asks through the given socket, or through one of its own if that is negative. A family without
 * `.netnsok` exists only in the first network, so the given socket, or else each generic netlink
 * socket, is moved there.
 */
static long syz_genetlink_get_family_id(long family, long given)
{
	char name[TEXT_SIZE] = "";
	long fd = (int)given, result = append_given(name, family);

	if (result)
		return result;
	if (fd >= 0)
		result = ask_family(fd, name);
	else
		result = ask_family_and_close(sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_GENERIC), name);
	if (result != -ENOENT)
		return result;
	result = ask_family_and_close(syz_init_net_socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC), name);
	for (long other = 3; result >= 0 && other < SPARE_DESCRIPTORS; other++)
		if ((fd < 0 || other == fd) && is_generic_netlink(other))
			move_to_first_network(other);
	return result;
}
#line 1 "pseudo/tap.c"
#define AF_INET6 10
#define ETH_P_IP 0x800
#define ETH_P_IPV6 0x86dd
#define IFA_LOCAL 2
#define IFA_F_NODAD 0x2
#define IFF_TAP 0x2
#define IFF_RUNNING 0x40
#define IFF_PERSIST 0x800
#define IFF_NO_PI 0x1000
#define IFLA_ADDRESS 1
#define IPPROTO_TCP 6
#define NDA_DST 1
#define NDA_LLADDR 2
#define NETLINK_ROUTE 0
#define NLM_F_CREATE 0x400
#define NUD_PERMANENT 0x80
#define O_NONBLOCK 0x800
#define RTM_GETLINK 18
#define RTM_SETLINK 19
#define RTM_NEWADDR 20
#define RTM_NEWNEIGH 28
#define SIOCGIFFLAGS 0x8913
#define SIOCGIFINDEX 0x8933
#define TUNSETIFF 0x400454ca
#define TUNSETPERSIST 0x400454cb
#define TUNGETIFF 0x800454d2
/* Above the descriptors that calls get. */
#define TAP_DESCRIPTOR 57

/* Returns the number that the command leaves in the request. */
static int ask_device(long fd, const char *name, long command, int value)
{
	struct { char name[16]; int value, rest[5]; } request = {"", value};
	long error;

	__builtin_memcpy(request.name, name, __builtin_strlen(name));
	error = sys(__NR_ioctl, fd, command, &request);
#if Keeper
	progress++;
#endif
	return error < 0 ? error : request.value;
}

static int ask_tap(long fd, long command, int value)
{
	return ask_device(fd, "syz_tun", command, value);
}

/* A link that lost its carrier drops frames until deferred work has seen it come back. */
static void wait_for_carrier(long routes, const char *name)
{
	for (int naps = 0; naps < 50; naps++) {
		if ((ask_device(routes, name, SIOCGIFFLAGS, 0) & (IFF_UP | IFF_RUNNING)) != IFF_UP)
			break;
		nap(200);
	}
}

static void send_to_routes(long routes, struct netlink_message *message, int flags)
{
#if Keeper
	progress++;
#endif
	netlink_send(routes, message, flags);
}

/* A query waits for deferred work on the link, and from Linux 6.8 on updates its carrier. */
static void query_link(long routes, int index)
{
	struct netlink_message message;

	netlink_start(&message, RTM_GETLINK, (int[]){0, index, 0, 0}, 16);
	send_to_routes(routes, &message, 0);
}

/* The device's own address ends in 0xaa, and that of its peer in 0xbb. */
static void address_tap(long routes, int index, int family, int prefix, u8 *address, int size)
{
	struct netlink_message message;
	int flags = family == AF_INET6 ? IFA_F_NODAD : 0;

	address[size - 1] = 0xaa;
	netlink_start(&message, RTM_NEWADDR, (int[]){family | prefix << 8 | flags << 16, index}, 8);
	netlink_add(&message, IFA_LOCAL, address, size);
	send_to_routes(routes, &message, NLM_F_CREATE);
	address[size - 1] = 0xbb;
	netlink_start(&message, RTM_NEWNEIGH, (int[]){family, index, NUD_PERMANENT}, 12);
	netlink_add(&message, NDA_DST, address, size);
	netlink_add(&message, NDA_LLADDR, "\xaa\xaa\xaa\xaa\xaa\xbb", 6);
	send_to_routes(routes, &message, NLM_F_CREATE);
}

/* The addresses are those that syzkaller's descriptions put into frames. */
static void configure_tap(long routes, int index)
{
	struct netlink_message message;

	write_file("/proc/sys/net/ipv6/conf/syz_tun/accept_dad", "0");
	write_file("/proc/sys/net/ipv6/conf/syz_tun/router_solicitations", "0");
	netlink_start(&message, RTM_SETLINK, (int[]){0, index, IFF_UP, IFF_UP}, 16);
	netlink_add(&message, IFLA_ADDRESS, "\xaa\xaa\xaa\xaa\xaa\xaa", 6);
	send_to_routes(routes, &message, NLM_F_CREATE);
	address_tap(routes, index, AF_INET, 24, (u8[4]){172, 20, 20}, 4);
	address_tap(routes, index, AF_INET6, 120, (u8[16]){0xfe, 0x80}, 16);
	/* Deferred work adds the route of each new IPv6 address. */
	for (int naps = 0; naps < 3; naps++) {
		nap(200);
		query_link(routes, index);
	}
}

/* Set once the calls have learnt numbers that the checksums in their frames do not cover. */
static volatile int has_extracted;

/*
 * The calls play the peer on an Ethernet link, whose other end is only TAP_DESCRIPTOR. The device
 * lasts as long as its network namespace. Where this fails, the calls that need it get EBADF.
 */
static void attach_tap(void)
{
	long tap = sys(__NR_open, "/dev/net/tun", O_RDWR | O_NONBLOCK);
	long routes = sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	int index;

	has_extracted = 0;
	if (ask_tap(tap, TUNSETIFF, IFF_TAP | IFF_NO_PI) >= 0 && (index = ask_tap(routes, SIOCGIFINDEX, 0)) >= 0) {
		query_link(routes, index);
		if (!(ask_tap(tap, TUNGETIFF, 0) & IFF_PERSIST)) {
			configure_tap(routes, index);
			sys(__NR_ioctl, tap, TUNSETPERSIST, 1);
		}
		wait_for_carrier(routes, "syz_tun");
		sys(__NR_fcntl, tap, F_DUPFD, TAP_DESCRIPTOR);
	}
	close_if_open(routes);
	close_if_open(tap);
}

static int read_be16(const u8 *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/*
 * Where the TCP header starts in a frame that is no fragment and has no further headers, or 0.
 * The first 128 bytes hold it, even after the longest IPv4 header.
 */
static int tcp_start(const u8 frame[128], long length)
{
	int type = read_be16(frame + 12), start = 0;

	if (type == ETH_P_IP && frame[23] == IPPROTO_TCP && !(read_be16(frame + 20) & 0x3fff))
		start = 14 + (frame[14] & 15) * 4;
	if (type == ETH_P_IPV6 && frame[20] == IPPROTO_TCP)
		start = 54;
	return start + 20 <= length ? start : 0;
}

static u32 sum_be16(const u8 *bytes, int size)
{
	u32 sum = size % 2 ? bytes[size - 1] << 8 : 0;

	for (int i = 0; i + 1 < size; i += 2)
		sum += read_be16(bytes + i);
	return sum;
}

static be16 checksum_of(u32 sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htobe16(~sum);
}

/* Leaves alone a frame that holds no whole segment. Returns 0 or an error. */
static long redo_tcp_checksum(u64 frame, u32 length)
{
	u8 bytes[128] = {0};
	int start = copy_in(bytes, frame, length < 128 ? length : 128) ? 0 : tcp_start(bytes, length);
	int is_four = read_be16(bytes + 12) == ETH_P_IP;
	int end = is_four ? 14 + read_be16(bytes + 16) : 54 + read_be16(bytes + 18);
	u32 sum = IPPROTO_TCP + end - start + (is_four ? sum_be16(bytes + 26, 8) : sum_be16(bytes + 22, 32));

	if (!start || end < start + 20 || end > length)
		return 0;
	if (copy_out(frame + start + 16, &(be16){0}, 2))
		return -EFAULT;
	for (int done = start; done < end; done += 128) {
		int size = end - done < 128 ? end - done : 128;

		if (copy_in(bytes, frame + done, size))
			return -EFAULT;
		sum += sum_be16(bytes, size);
	}
	return copy_out(frame + start + 16, &(be16){checksum_of(sum)}, 2);
}

/* The kernel handles the frame before the write returns. */
static long syz_emit_ethernet(long length, long frame, long unused)
{
	if (has_extracted && redo_tcp_checksum(frame, length))
		return -EFAULT;
	return sys(__NR_write, TAP_DESCRIPTOR, frame, (u32)length);
}

/* Writes the two numbers of the next TCP segment that the kernel has sent, each raised. */
static long syz_extract_tcp_res(long to, u64 sequence_step, u64 acknowledgement_step)
{
	/* The kernel also announces itself on a new link. */
	for (int others = 0; others < 32; others++) {
		u8 frame[128] = {0};
		long length = sys(__NR_read, TAP_DESCRIPTOR, frame, sizeof(frame));
		int start = tcp_start(frame, length);
		be32 numbers[2];

		if (length < 0)
			return length;
		if (!start)
			continue;
		has_extracted = 1;
		__builtin_memcpy(numbers, frame + start + 4, 8);
		numbers[0] = htobe32(be32toh(numbers[0]) + sequence_step);
		numbers[1] = htobe32(be32toh(numbers[1]) + acknowledgement_step);
		return copy_out(to, numbers, 8);
	}
	return -EAGAIN;
}
#line 1 "pseudo/control.c"
#define __NR_access 21
#define __NR_setsockopt 54
#define __NR_getsockopt 55
#define AF_INET6 10
#define ENOPKG 65
#define EOPNOTSUPP 95
#define IPCTNL_MSG_CT_DELETE 2
#define IPCTNL_MSG_CT_GET_STATS 5
#define IPPROTO_IPV6 41
#define IPSET_CMD_PROTOCOL 1
#define IPSET_CMD_DESTROY 3
#define IPT_SO_GET_INFO 64
#define IPT_SO_SET_REPLACE 64
#define MPTCP_PM_CMD_FLUSH_ADDRS 4
#define NETLINK_XFRM 6
#define NETLINK_NETFILTER 12
#define NFNL_MSG_BATCH_BEGIN 16
#define NFNL_MSG_BATCH_END 17
#define NFNL_SUBSYS_CTNETLINK 1
#define NFNL_SUBSYS_ULOG 4
#define NFNL_SUBSYS_IPSET 6
#define NFNL_SUBSYS_NFTABLES 10
#define NFT_MSG_DELTABLE 2
#define NFT_MSG_GETGEN 16
#define NFULNL_MSG_PACKET 0
#define NLM_F_ACK 0x4
#define NLM_F_ROOT 0x100
#define RTM_DELQDISC 37
#define RTM_GETQDISC 38
#define RTM_DELACTION 49
#define TC_H_INGRESS 0xfffffff1
#define TC_H_ROOT 0xffffffff
#define XFRM_MSG_FLUSHSA 28
#define XFRM_MSG_FLUSHPOLICY 29
#define XFRM_MSG_SETDEFAULT 39
/* The indexes of the devices that devices.c makes. */
#define NET_WIRE 70
#define NET_PORT 71
#define NET_OTHER_PORT 72
#define NET_BRIDGE 73
#define NET_DUMMY 74
#define NET_VETH 75
#define NET_VETH_PEER 76
#define NET_VLAN 77
#define NET_CAN 78
#define NET_OTHER_CAN 79
/* What syz_net_control opens. */
#define NET_NFTABLES 0
#define NET_IPSET 1
#define NET_CONNTRACK 2
#define NET_NFLOG 3
#define NET_XFRM 4
#define NET_QUEUES 5
#define NET_MPTCP 6
#define NET_IPTABLES 7
#define NET_IP6TABLES 8

/* Returns the kernel's verdict, and leaves no answer unread. */
static long netlink_ask(long fd, struct netlink_message *message, int flags)
{
	struct { u32 length; u16 type, flags; u32 sequence, port; int error; } answer;
	long result = netlink_send(fd, message, flags | NLM_F_ACK);

#if Keeper
	progress++;
#endif
	while (sys(__NR_recvfrom, fd, &answer, sizeof(answer), MSG_DONTWAIT) > 0)
		if (answer.type == NLMSG_ERROR)
			result = answer.error;
	return result;
}

/* `body` is the fixed header and any attributes. */
static long ask_with(long fd, int type, int flags, const void *body, int size)
{
	struct netlink_message message;

	netlink_start(&message, type, body, size);
	return netlink_ask(fd, &message, flags);
}

/* A netfilter message's type is its subsystem and its command, a byte each. */
static long ask_netfilter(long fd, int subsystem, int command)
{
	/* ipset wants the version of its protocol. */
	u8 body[12] = {0, 0, 0, 0, 5, 0, 1, 0, 6};

	return ask_with(fd, subsystem << 8 | command, 0, body, subsystem == NFNL_SUBSYS_IPSET ? 12 : 4);
}

static long open_control(int subsystem)
{
	switch (subsystem) {
	case NET_NFTABLES ... NET_NFLOG:
		return sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);
	case NET_XFRM:
		return sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_XFRM);
	case NET_QUEUES:
		return sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	case NET_MPTCP:
		return sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
	case NET_IPTABLES ... NET_IP6TABLES:
		return sys(__NR_socket, subsystem == NET_IPTABLES ? AF_INET : AF_INET6, SOCK_DGRAM, 0);
	}
	return -EINVAL;
}

/* nfnetlink answers EINVAL for a subsystem that it lacks. Each of these requests changes nothing. */
static int has_subsystem(long fd, int subsystem)
{
	switch (subsystem) {
	case NET_NFTABLES:
		return ask_netfilter(fd, NFNL_SUBSYS_NFTABLES, NFT_MSG_GETGEN) != -EINVAL;
	case NET_IPSET:
		return ask_netfilter(fd, NFNL_SUBSYS_IPSET, IPSET_CMD_PROTOCOL) != -EINVAL;
	case NET_CONNTRACK:
		return ask_netfilter(fd, NFNL_SUBSYS_CTNETLINK, IPCTNL_MSG_CT_GET_STATS) != -EINVAL;
	case NET_NFLOG:
		return ask_netfilter(fd, NFNL_SUBSYS_ULOG, NFULNL_MSG_PACKET) != -EINVAL;
	case NET_QUEUES:
		return ask_with(fd, RTM_GETQDISC, 0, (int[5]){0}, 20) != -EOPNOTSUPP;
	case NET_MPTCP:
		return ask_family(fd, "mptcp_pm") >= 0;
	case NET_IPTABLES:
		return sys(__NR_access, "/proc/net/ip_tables_names") == 0;
	case NET_IP6TABLES:
		return sys(__NR_access, "/proc/net/ip6_tables_names") == 0;
	}
	return 1;
}

static void flush_ruleset(long fd)
{
	/* A request to delete a table with no name and no family deletes them all. */
	struct { u32 length; u16 type, flags; u32 sequence, port; be16 family, subsystem; } batch[3] = {
		{20, NFNL_MSG_BATCH_BEGIN, NLM_F_REQUEST, .subsystem = htobe16(NFNL_SUBSYS_NFTABLES)},
		{20, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE, NLM_F_REQUEST},
		{20, NFNL_MSG_BATCH_END, NLM_F_REQUEST},
	};

	sys(__NR_sendto, fd, batch, sizeof(batch), MSG_DONTWAIT);
}

static void flush_queues(long fd)
{
	/* The family, the table of actions, its first entry, and that entry's kind. */
	const char actions[24] = "\0\0\0\0" "\x14\0\1\0" "\x10\0\1\0" "\x09\0\1\0gact";

	ask_with(fd, RTM_DELQDISC, 0, (u32[5]){0, NET_WIRE, 0, TC_H_ROOT}, 20);
	ask_with(fd, RTM_DELQDISC, 0, (u32[5]){0, NET_WIRE, 0, TC_H_INGRESS}, 20);
	ask_with(fd, RTM_DELACTION, NLM_F_ROOT, actions, sizeof(actions));
}

static void flush_subsystem(long fd, int subsystem)
{
	switch (subsystem) {
	case NET_NFTABLES:
		flush_ruleset(fd);
		break;
	case NET_IPSET:
		ask_netfilter(fd, NFNL_SUBSYS_IPSET, IPSET_CMD_DESTROY);
		break;
	case NET_CONNTRACK:
		ask_netfilter(fd, NFNL_SUBSYS_CTNETLINK, IPCTNL_MSG_CT_DELETE);
		break;
	case NET_XFRM:
		ask_with(fd, XFRM_MSG_FLUSHSA, 0, "\0\0\0", 4);
		ask_with(fd, XFRM_MSG_FLUSHPOLICY, 0, "", 0);
		/* Packets that meet no policy pass, in all three directions. */
		ask_with(fd, XFRM_MSG_SETDEFAULT, 0, "\2\2\2", 4);
		break;
	case NET_QUEUES:
		flush_queues(fd);
		break;
	case NET_MPTCP:
		ask_with(fd, ask_family(fd, "mptcp_pm"), 0, (u8[4]){MPTCP_PM_CMD_FLUSH_ADDRS, 1}, 4);
		write_file("/proc/sys/net/mptcp/pm_type", "0");
		write_file("/proc/sys/net/mptcp/checksum_enabled", "0");
	}
}

/* What the latest program to use the network has set up there. Each has a worker of its own. */
struct network_user { long worker, taps[3]; u32 subsystems; };
static struct network_user network_use;

/*
 * Programs share a network while the search explores. What one left there would give the next
 * coverage that no clean run repeats, so a program's first call here takes that away.
 */
static void tidy_network(void)
{
	long worker = sys(__NR_getpid), fd;

	if (worker == network_use.worker)
		return;
	for (int subsystem = 0; subsystem < NET_IPTABLES; subsystem++) {
		if (!(network_use.subsystems >> subsystem & 1) || (fd = open_control(subsystem)) < 0)
			continue;
		flush_subsystem(fd, subsystem);
		sys(__NR_close, fd);
	}
	network_use = (struct network_user){worker, {-1, -1, -1}};
}

/* Returns a socket that configures the subsystem, or ENOPKG if the kernel lacks that. */
static long syz_net_control(long subsystem, long unused)
{
	long fd;

	tidy_network();
	if ((fd = open_control(subsystem)) < 0)
		return fd;
	if (!has_subsystem(fd, subsystem)) {
		sys(__NR_close, fd);
		return -ENOPKG;
	}
	network_use.subsystems |= 1 << (int)subsystem;
#if Agent
	restart_trace();
#endif
	return fd;
}

/* Replaces an x_tables table. The request must say how many rules the old one has, so this fills that in. */
static long syz_net_replace_table(long fd, long level, long request, long size)
{
	struct { char name[32]; u32 hooks[11], rules, size; } old;
	long error = copy_in(old.name, request, sizeof(old.name));

	if (level && level != IPPROTO_IPV6)
		return -EINVAL;
	if (error || (error = sys(__NR_getsockopt, fd, level, IPT_SO_GET_INFO, &old, &(int){sizeof(old)})))
		return error;
	if (copy_out(request + 84, &old.rules, 4))
		return -EFAULT;
	return sys(__NR_setsockopt, fd, level, IPT_SO_SET_REPLACE, request, size);
}
#line 1 "pseudo/devices.c"
#define __NR_dup 32
#define IFF_NOARP 0x80
#define IFLA_IFNAME 3
#define IFLA_LINK 5
#define IFLA_MASTER 10
#define IFLA_LINKINFO 18
#define IFLA_INFO_KIND 1
#define IFLA_INFO_DATA 2
#define RTM_NEWLINK 16
#define TUNSETIFINDEX 0x400454da

/* The device with index 70 is net70. A name has 8 bytes of room. */
static char *name_device(char *name, int index)
{
	__builtin_memcpy(name, (char[]){'n', 'e', 't', '0' + index / 10, '0' + index % 10, 0}, 6);
	return name;
}

static int has_device(long routes, int index)
{
	char name[8];

	return ask_device(routes, name_device(name, index), SIOCGIFINDEX, 0) == index;
}

/* Returns 0, or ENOPKG if the kernel lacks the kind. `data` holds the kind's own attributes. */
static long make_device(long routes, int index, const char *kind, const void *data, int size)
{
	struct netlink_message message, info;
	char name[8];
	long error;

	netlink_start(&info, 0, "", 0);
	netlink_add(&info, IFLA_INFO_KIND, kind, __builtin_strlen(kind));
	if (size)
		netlink_add(&info, IFLA_INFO_DATA, data, size);
	netlink_start(&message, RTM_NEWLINK, (int[4]){0, index}, 16);
	netlink_add(&message, IFLA_IFNAME, name_device(name, index), 6);
	netlink_add(&message, IFLA_LINKINFO, info.body, info.length - 16);
	if (index == NET_VLAN)
		netlink_add(&message, IFLA_LINK, &(int){NET_WIRE}, 4);
	error = netlink_ask(routes, &message, NLM_F_CREATE);
	return error == -EOPNOTSUPP ? -ENOPKG : error;
}

/* Device 70 gets 10.70.0.HOST/24 and fd46::HOST/64. */
static void address_device(long routes, int index, int host)
{
	struct netlink_message message;

	netlink_start(&message, RTM_NEWADDR, (int[]){AF_INET | 24 << 8, index}, 8);
	netlink_add(&message, IFA_LOCAL, (u8[4]){10, index, 0, host}, 4);
	send_to_routes(routes, &message, NLM_F_CREATE);
	netlink_start(&message, RTM_NEWADDR, (int[]){AF_INET6 | 64 << 8 | IFA_F_NODAD << 16, index}, 8);
	netlink_add(&message, IFA_LOCAL, (u8[16]){0xfd, index, [15] = host}, 16);
	send_to_routes(routes, &message, NLM_F_CREATE);
}

/*
 * Brings a device up, and back if an earlier program has changed it. All have one hardware address,
 * and only the bridge asks for others, so every address in a device's subnet is a neighbour at once.
 */
static long raise_device(long routes, int index, int master)
{
	struct netlink_message message;
	int flags = IFF_UP | (index == NET_BRIDGE ? 0 : IFF_NOARP);

	netlink_start(&message, RTM_SETLINK, (int[]){0, index, flags, flags}, 16);
	if (index < NET_CAN)
		netlink_add(&message, IFLA_MASTER, &master, 4);
	return netlink_ask(routes, &message, 0);
}

static void configure_device(long routes, int index)
{
	struct netlink_message message;

	if (index >= NET_CAN)
		return;
	netlink_start(&message, RTM_SETLINK, (int[4]){0, index}, 16);
	netlink_add(&message, IFLA_ADDRESS, "\2\0\0\0\0\1", 6);
	send_to_routes(routes, &message, 0);
	if (index == NET_PORT || index == NET_OTHER_PORT || index == NET_VETH_PEER)
		return;
	raise_device(routes, index, 0);
	address_device(routes, index, 1);
	if (index == NET_WIRE)
		address_device(routes, index, 3);
	/* Deferred work adds the route of each new IPv6 address. */
	nap(200);
}

/* Makes a device that is no tap, unless it is there. Returns 0 or an error. */
static long provide_device(long routes, int index)
{
	/* The peer's header with its index, and its name. */
	static const char peer[32] = "\x20\0\1\0" "\0\0\0\0\x4c\0\0\0\0\0\0\0\0\0\0\0" "\x0a\0\3\0net76";
	long error;

	if (has_device(routes, index))
		return raise_device(routes, index, 0);
	if (index == NET_BRIDGE)
		error = make_device(routes, index, "bridge", "", 0);
	else if (index == NET_DUMMY)
		error = make_device(routes, index, "dummy", "", 0);
	else if (index == NET_VETH)
		error = make_device(routes, index, "veth", peer, sizeof(peer));
	else if (index == NET_VLAN)
		error = make_device(routes, index, "vlan", (u16[4]){6, 1, 1}, 8);
	else if (index == NET_CAN || index == NET_OTHER_CAN)
		error = make_device(routes, index, "vcan", "", 0);
	else
		return -EINVAL;
	if (error)
		return error;
	if (index == NET_VETH) {
		configure_device(routes, NET_VETH_PEER);
		raise_device(routes, NET_VETH_PEER, 0);
	}
	configure_device(routes, index);
	return raise_device(routes, index, 0);
}

/* Returns the index. Devices last as long as their network, since making one takes milliseconds. */
static long syz_net_device(long index, long unused)
{
	long routes, error;

	if (index < NET_BRIDGE || index > NET_OTHER_CAN)
		return -EINVAL;
	tidy_network();
	if ((routes = sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)) < 0)
		return routes;
	if (!(error = provide_device(routes, index)))
		query_link(routes, index);
	sys(__NR_close, routes);
#if Agent
	restart_trace();
#endif
	return error ? error : index;
}

/* Returns 0 or an error. */
static long attach_to_device(long tap, long routes, int index)
{
	int is_new = !has_device(routes, index), master = index == NET_WIRE ? 0 : NET_BRIDGE;
	char name[8];
	long error;

	if (master && (error = provide_device(routes, master)))
		return error;
	/* The bridge needs somewhere to forward to. */
	if (master && is_new && !provide_device(routes, NET_DUMMY))
		raise_device(routes, NET_DUMMY, master);
	if (is_new) {
		write_file("/proc/sys/net/ipv4/conf/default/forwarding", "1");
		write_file("/proc/sys/net/ipv6/conf/default/router_solicitations", "0");
		sys(__NR_ioctl, tap, TUNSETIFINDEX, &index);
	}
	if ((error = ask_device(tap, name_device(name, index), TUNSETIFF, IFF_TAP | IFF_NO_PI)) < 0)
		return error;
	if (is_new) {
		sys(__NR_ioctl, tap, TUNSETPERSIST, 1);
		configure_device(routes, index);
	}
	raise_device(routes, index, master);
	query_link(routes, index);
	wait_for_carrier(routes, name);
	if (master) {
		query_link(routes, master);
		wait_for_carrier(routes, name_device(name, master));
	}
	return 0;
}

/* Returns the other end of the wire, or of one of the bridge's two ports. */
static long syz_net_tap(long index)
{
	long *held, tap, routes, error;

	if (index < NET_WIRE || index > NET_OTHER_PORT)
		return -EINVAL;
	tidy_network();
	held = &network_use.taps[index - NET_WIRE];
	/* A device takes only one descriptor. */
	if (ask_device(*held, "", TUNGETIFF, 0) >= 0)
		return sys(__NR_dup, *held);
	if ((tap = sys(__NR_open, "/dev/net/tun", O_RDWR | O_NONBLOCK)) < 0)
		return tap;
	routes = sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	error = routes < 0 ? routes : attach_to_device(tap, routes, index);
	close_if_open(routes);
	if (error) {
		sys(__NR_close, tap);
		return error;
	}
#if Agent
	restart_trace();
#endif
	return *held = tap;
}
#line 1 "pseudo/checksums.c"
#define ETH_P_8021Q 0x8100
#define ETH_P_8021AD 0x88a8
#define IPPROTO_HOPOPTS 0
#define IPPROTO_ICMP 1
#define IPPROTO_IGMP 2
#define IPPROTO_UDP 17
#define IPPROTO_DCCP 33
#define IPPROTO_ROUTING 43
#define IPPROTO_ICMPV6 58
#define IPPROTO_DSTOPTS 60
#define IPPROTO_SCTP 132
#define IPPROTO_UDPLITE 136
#define WIRE_FRAME_SIZE 2048

/* The places are offsets into the bytes, which have room for headers that claim more than is there. */
struct wire_frame {
	int length, network, transport, end, protocol, address_size;
	u8 bytes[WIRE_FRAME_SIZE + 128];
};

static void write_be16(u8 *bytes, int value)
{
	bytes[0] = value >> 8;
	bytes[1] = value;
}

/* Finds the headers. Returns whether the frame holds a whole IP packet. A fragment gets no protocol. */
static int dissect_frame(struct wire_frame *frame)
{
	int place = 14;
	u8 *ip;

	while (place < 22 && (read_be16(frame->bytes + place - 2) == ETH_P_8021Q || read_be16(frame->bytes + place - 2) == ETH_P_8021AD))
		place += 4;
	frame->network = place;
	ip = frame->bytes + place;
	if (frame->length < place + 20)
		return 0;
	if (read_be16(ip - 2) == ETH_P_IP) {
		frame->address_size = 4;
		frame->protocol = read_be16(ip + 6) & 0x3fff ? -1 : ip[9];
		frame->transport = place + (ip[0] & 15) * 4;
		frame->end = place + read_be16(ip + 2);
	} else if (read_be16(ip - 2) == ETH_P_IPV6) {
		frame->address_size = 16;
		frame->protocol = ip[6];
		frame->end = place + 40 + read_be16(ip + 4);
		for (place += 40; place + 8 <= frame->length; place += 8 + 8 * frame->bytes[place + 1]) {
			if (frame->protocol != IPPROTO_HOPOPTS && frame->protocol != IPPROTO_ROUTING && frame->protocol != IPPROTO_DSTOPTS)
				break;
			frame->protocol = frame->bytes[place];
		}
		frame->transport = place;
	} else {
		return 0;
	}
	return frame->transport <= frame->end && frame->end <= frame->length;
}

/* The source address, which the destination follows. `header` is where an IP header starts. */
static u8 *addresses_in(struct wire_frame *frame, int header)
{
	return frame->bytes + header + (frame->address_size == 4 ? 12 : 8);
}

/* Works out the checksums of an IP packet, so that no change to it is lost on them. */
static void seal_frame(struct wire_frame *frame)
{
	u8 *header, *segment;
	int size, place;
	u32 sum;

	if (!dissect_frame(frame))
		return;
	header = frame->bytes + frame->network;
	segment = frame->bytes + frame->transport;
	size = frame->end - frame->transport;
	if (frame->address_size == 4) {
		write_be16(header + 10, 0);
		write_be16(header + 10, be16toh(checksum_of(sum_be16(header, segment - header))));
	}
	sum = frame->protocol + size + sum_be16(addresses_in(frame, frame->network), 2 * frame->address_size);
	switch (frame->protocol) {
	case IPPROTO_SCTP:
		__builtin_memset(segment + 8, 0, 4);
		__builtin_memcpy(segment + 8, &(u32){~crc32c(~0, segment, size)}, 4);
		return;
	case IPPROTO_ICMP ... IPPROTO_IGMP:
		sum = 0;
		place = 2;
		break;
	case IPPROTO_ICMPV6:
		place = 2;
		break;
	case IPPROTO_UDP:
	case IPPROTO_UDPLITE:
	case IPPROTO_DCCP:
		place = 6;
		break;
	case IPPROTO_TCP:
		place = 16;
		break;
	default:
		return;
	}
	write_be16(segment + place, 0);
	write_be16(segment + place, be16toh(checksum_of(sum + sum_be16(segment, size))));
}
#line 1 "pseudo/wire.c"
#define EMSGSIZE 90
#define ENOTCONN 107
#define SO_BROADCAST 6
#define SO_PRIORITY 12
#define SOL_SOCKET 1
/* More would not fit in one call's trace. */
#define WIRE_MOST_FRAMES 24

/*
 * KCOV traces no soft interrupt, which is where packets on loopback and veth arrive. A frame that
 * is written to a tap arrives in the writer's context. So the wire is a mirror: each packet that
 * the kernel sends to a neighbour comes back from that neighbour, during a call.
 *
 * These are the latest TCP or SCTP packets to come back: one to the lower port, one to the higher.
 */
struct reflection { struct wire_frame frame; u32 first_tsn; };
static struct reflection latest_reflected[2];

static void swap_addresses(struct wire_frame *frame, int header)
{
	u8 *source = addresses_in(frame, header), kept[16];
	int size = frame->address_size;

	__builtin_memcpy(kept, source, size);
	__builtin_memcpy(source, source + size, size);
	__builtin_memcpy(source + size, kept, size);
}

static u32 read_be32(const u8 *bytes)
{
	return (u32)read_be16(bytes) << 16 | read_be16(bytes + 2);
}

static void raise_be32(u8 *bytes, u32 step)
{
	__builtin_memcpy(bytes, &(be32){htobe32(read_be32(bytes) + step)}, 4);
}

/* Swapping two addresses changes no checksum. Returns whether the frame is for a neighbour. */
static int turn_around(struct wire_frame *frame)
{
	u8 *segment;

	if (frame->bytes[0] & 1 || !dissect_frame(frame))
		return 0;
	segment = frame->bytes + frame->transport;
	swap_addresses(frame, frame->network);
	/* An error quotes the packet that it is about. */
	if ((frame->protocol == IPPROTO_ICMP && segment[0] == 3) || (frame->protocol == IPPROTO_ICMPV6 && segment[0] < 128))
		swap_addresses(frame, frame->transport + 8);
	if (frame->protocol == IPPROTO_TCP || frame->protocol == IPPROTO_SCTP) {
		int side = read_be16(segment) < read_be16(segment + 2);

		latest_reflected[side].frame = *frame;
		/* INIT and its acknowledgement. */
		if (frame->protocol == IPPROTO_SCTP && (segment[12] == 1 || segment[12] == 2))
			latest_reflected[side].first_tsn = read_be32(segment + 28);
	}
	return 1;
}

static long deliver_frame(long wire, struct wire_frame *frame)
{
#if Keeper
	progress++;
#endif
	return sys(__NR_write, wire, frame->bytes, frame->length);
}

/*
 * Reflects packets until the kernel sends no more, and returns how many. `fates` has two bits for
 * each: 1 loses it, 2 doubles it, and 3 holds it back behind the next. The bits of `flips` are
 * flipped in the first, at `offset` bytes into its transport header.
 */
static long syz_wire_reflect(long wire, u64 fates, u64 offset, long flips, long unused)
{
	struct wire_frame frame, held;
	int count = 0;

	held.length = 0;
	/* Reading anything else could block. */
	if (ask_device(wire, "", TUNGETIFF, 0) < 0)
		return -EINVAL;
	for (int reads = 0; reads < WIRE_MOST_FRAMES; reads++) {
		int fate = fates >> 2 * count & 3;

		if ((frame.length = sys(__NR_read, wire, frame.bytes, WIRE_FRAME_SIZE)) <= 0)
			break;
		if (!turn_around(&frame))
			continue;
		if (!count++ && (u8)flips && frame.end > frame.transport) {
			frame.bytes[frame.transport + offset % (frame.end - frame.transport)] ^= flips;
			seal_frame(&frame);
		}
		if (fate == 3 && !held.length) {
			held = frame;
			continue;
		}
		for (int copies = fate == 1 ? 0 : fate == 2 ? 2 : 1; copies; copies--)
			deliver_frame(wire, &frame);
		if (held.length)
			deliver_frame(wire, &held);
		held.length = 0;
	}
	if (held.length)
		deliver_frame(wire, &held);
	return count;
}

static long reflect_all(long wire)
{
	return syz_wire_reflect(wire, 0, 0, 0, 0);
}

/* Has the kernel receive frames, each of which follows its 16-bit length. Returns how many. */
static long syz_wire_receive(long wire, u64 frames, u64 size, long unused)
{
	struct wire_frame frame;
	int count = 0;
	u16 length;

	for (u64 place = 0; place + 2 <= size && count < WIRE_MOST_FRAMES; place += 2 + length, count++) {
		long result;

		if (copy_in(&length, frames + place, 2))
			return -EFAULT;
		if ((frame.length = length) > WIRE_FRAME_SIZE)
			return -EMSGSIZE;
		if (copy_in(frame.bytes, frames + place + 2, length))
			return -EFAULT;
		seal_frame(&frame);
		if ((result = deliver_frame(wire, &frame)) < 0)
			return result;
	}
	return count;
}

/* Sends datagrams of zeros from a new socket, and reflects those that reach the wire. */
static long syz_wire_send(long wire, long address, long protocol, long priority, long size, u64 count, long unused)
{
	/* An echo request starts with its type. */
	u8 data[2 * WIRE_FRAME_SIZE] = {protocol == IPPROTO_ICMP ? 8 : protocol == IPPROTO_ICMPV6 ? 128 : 0};
	u16 to[14];
	long fd, result = 0;

	if (copy_in(to, address, sizeof(to)))
		return -EFAULT;
	if ((u64)size > sizeof(data))
		return -EMSGSIZE;
	if ((fd = sys(__NR_socket, to[0], SOCK_DGRAM, protocol)) < 0)
		return fd;
	sys(__NR_setsockopt, fd, SOL_SOCKET, SO_BROADCAST, &(int){1}, 4);
	sys(__NR_setsockopt, fd, SOL_SOCKET, SO_PRIORITY, &priority, 4);
#if Agent
	restart_trace();
#endif
	for (int i = 0; i < WIRE_MOST_FRAMES && i < count; i++)
		result = sys(__NR_sendto, fd, data, size, MSG_DONTWAIT, to, sizeof(to));
	reflect_all(wire);
	sys(__NR_close, fd);
	return result;
}

/* The chunks count from the first sequence number of the side whose data they are about. */
static void raise_sequence_numbers(struct wire_frame *frame, u32 own, u32 other)
{
	for (int place = frame->transport + 12; place + 8 <= frame->length; place += (read_be16(frame->bytes + place + 2) + 3) / 4 * 4 ?: 4) {
		u8 *chunk = frame->bytes + place;

		switch (chunk[0]) {
		/* DATA, CWR, I-DATA, and FORWARD-TSN, ASCONF and I-FORWARD-TSN */
		case 0: case 13: case 64: case 192 ... 194:
			raise_be32(chunk + 4, own);
			break;
		/* SACK, SHUTDOWN, ECNE and ASCONF-ACK */
		case 3: case 7: case 12: case 128:
			raise_be32(chunk + 4, other);
			break;
		/* RE-CONFIG, which is a response or a request */
		case 130:
			raise_be32(chunk + 8, chunk[5] == 16 ? other : own);
		}
	}
}

/*
 * Makes up the next packet of the latest connection, and reflects the answers. It keeps the first
 * 12 bytes of the transport header: the ports, and TCP's two numbers or SCTP's tag and checksum.
 */
static long syz_wire_forge(long wire, long side, long rest, u64 size, long unused)
{
	struct wire_frame frame = latest_reflected[side & 1].frame;
	u8 *header = frame.bytes + frame.network, *segment = frame.bytes + frame.transport;
	long result;

	if (!frame.length)
		return -ENOTCONN;
	if (size > WIRE_FRAME_SIZE || frame.transport + 12 + size > WIRE_FRAME_SIZE)
		return -EMSGSIZE;
	/* SYN and FIN each take a number. */
	if (frame.protocol == IPPROTO_TCP)
		raise_be32(segment + 4, frame.end - frame.transport - segment[12] / 16 * 4 + !!(segment[13] & 3));
	if (copy_in(segment + 12, rest, size))
		return -EFAULT;
	/* The given length of the header leaves out the three words that were kept. */
	if (frame.protocol == IPPROTO_TCP)
		segment[12] += 0x30;
	frame.length = frame.transport + 12 + size;
	if (frame.address_size == 4)
		write_be16(header + 2, frame.length - frame.network);
	else
		write_be16(header + 4, frame.length - frame.network - 40);
	if (frame.protocol == IPPROTO_SCTP)
		raise_sequence_numbers(&frame, latest_reflected[side & 1].first_tsn, latest_reflected[~side & 1].first_tsn);
	seal_frame(&frame);
	if ((result = deliver_frame(wire, &frame)) >= 0)
		reflect_all(wire);
	return result;
}
#line 1 "pseudo/pair.c"
#define __NR_connect 42
#define __NR_bind 49
#define __NR_listen 50
#define __NR_getsockname 51
#define __NR_accept4 288
#define AF_VSOCK 40
#define EINPROGRESS 115
#define SO_REUSEADDR 2
#define SO_LINGER 13
#define VMADDR_CID_LOCAL 1
#define WIRE_SERVER_PORT 7000
/* Where and when an option of a pair is set. */
#define PAIR_CLIENT 0x1
#define PAIR_SERVER 0x2
#define PAIR_CONNECTED 0x4
/* The call gives ENOPKG if the option is refused. */
#define PAIR_NEEDED 0x8

/* `list` has the options one after another, each a header and a value, and ends in a size of 0. */
static long set_pair_options(long fd, u64 list, int end, int connected)
{
	struct { u16 size, when; int level, name; } option;

	for (int count = 0; list && count < 32; count++, list += option.size) {
		if (copy_in(&option, list, 2))
			return -EFAULT;
		if (option.size < sizeof(option))
			break;
		if (copy_in(&option, list, sizeof(option)))
			return -EFAULT;
		if (!(option.when & end) || (option.when & PAIR_CONNECTED) != connected)
			continue;
		if (sys(__NR_setsockopt, fd, option.level, option.name, list + sizeof(option), option.size - sizeof(option)) < 0 &&
		    option.when & PAIR_NEEDED)
			return -ENOPKG;
	}
	return 0;
}

/* Binds to every address, and leaves in `address` where to connect. Returns 0 or an error. */
static long listen_for_pair(long fd, int family, int on_wire, u8 address[28], int *size)
{
	long error = -EINVAL;

	__builtin_memset(address, 0, 28);
	address[0] = family;
	if (family == AF_VSOCK)
		__builtin_memcpy(address + 4, (int[]){-1, VMADDR_CID_LOCAL}, 8);
	/* Rules can name this port. A program's second pair does without. */
	if (on_wire) {
		write_be16(address + 2, WIRE_SERVER_PORT);
		sys(__NR_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, 4);
		error = sys(__NR_bind, fd, address, 28);
		write_be16(address + 2, 0);
	}
	if ((error && (error = sys(__NR_bind, fd, address, 28))) || (error = sys(__NR_listen, fd, 4)))
		return error;
	if ((error = sys(__NR_getsockname, fd, address, size)))
		return error;
	if (family == AF_INET)
		__builtin_memcpy(address + 4, on_wire ? (u8[]){10, NET_WIRE, 0, 2} : (u8[]){127, 0, 0, 1}, 4);
	if (family == AF_INET6)
		__builtin_memcpy(address + 8, on_wire ? (u8[16]){0xfd, NET_WIRE, [15] = 2} : (u8[16]){[15] = 1}, 16);
	return 0;
}

/* A wire of -1 stands for the loopback. Returns the server's end. */
static long connect_pair(long wire, long client, long listener, int family, u64 options)
{
	u8 address[28];
	int size = sizeof(address);
	long result;

	if ((result = set_pair_options(client, options, PAIR_CLIENT, 0)) ||
	    (result = set_pair_options(listener, options, PAIR_SERVER, 0)) ||
	    (result = listen_for_pair(listener, family, wire >= 0, address, &size)))
		return result;
	if ((result = sys(__NR_connect, client, address, size)) && result != -EINPROGRESS)
		return result;
	/* vsock's packets, and those that wait in a queue, arrive through deferred work. */
	for (int naps = 0;; naps++) {
		if (wire >= 0)
			reflect_all(wire);
		if ((result = sys(__NR_accept4, listener, 0, 0, O_NONBLOCK)) != -EAGAIN || naps == 3)
			break;
		nap(200);
#if Keeper
		progress++;
#endif
	}
	/* One SCTP socket can serve many associations, and then accepts none. */
	return result == -EOPNOTSUPP ? sys(__NR_dup, listener) : result;
}

static long make_pair(long wire, int family, int type, int protocol, u64 options, u64 others)
{
	int no_linger[2] = {1, 0};
	long client, listener, server, error;

	if (family != AF_INET && family != AF_INET6 && family != AF_VSOCK)
		return -EINVAL;
	if ((client = sys(__NR_socket, family, type | O_NONBLOCK, protocol)) < 0)
		return client;
	listener = sys(__NR_socket, family, type | O_NONBLOCK, protocol);
	server = error = listener < 0 ? listener : connect_pair(wire, client, listener, family, options);
	if (server >= 0 && !(error = set_pair_options(client, options, PAIR_CLIENT, PAIR_CONNECTED)) &&
	    !(error = set_pair_options(server, options, PAIR_SERVER, PAIR_CONNECTED)))
		error = copy_out(others, (int[]){server, listener}, 8);
	/* Nothing reflects a closing handshake after the program, so it would go on into the next. */
	if (wire >= 0) {
		sys(__NR_setsockopt, client, SOL_SOCKET, SO_LINGER, no_linger, sizeof(no_linger));
		sys(__NR_setsockopt, server, SOL_SOCKET, SO_LINGER, no_linger, sizeof(no_linger));
	}
	if (!error)
		return client;
	close_if_open(server);
	close_if_open(listener);
	sys(__NR_close, client);
	return error;
}

/* Connects two sockets that do not block. Returns the client, and writes the server and the listener. */
static long syz_local_pair(long family, long type, long protocol, long options, long others, long unused)
{
	return make_pair(-1, family, type, protocol, options, others);
}

/* The same, with the client's packets going to a neighbour on the wire. */
static long syz_wire_pair(long wire, long family, long type, long protocol, long options, long others, long unused)
{
	/* Sockets choose SCTP's other extensions for themselves. */
	if (protocol == IPPROTO_SCTP) {
		write_file("/proc/sys/net/sctp/intl_enable", "1");
		write_file("/proc/sys/net/sctp/addip_noauth_enable", "1");
	}
#if Agent
	restart_trace();
#endif
	return make_pair((int)wire, family, type, protocol, options, others);
}
#line 1 "pseudo/ring.c"
#define __NR_io_uring_setup 425
#define ENOMSG 42
#define IORING_OFF_SQES 0x10000000
#define IORING_SETUP_SQE128 0x400
#define IORING_SETUP_CQE32 0x800
#define MAP_SHARED 0x1
#define MAP_POPULATE 0x8000

/* struct io_uring_params. The members from sq_tail on are offsets in the rings' mapping. */
struct ring_params {
	u32 sq_entries, cq_entries, flags, unused_1[8];
	u32 sq_tail, unused_2[4], sq_array, unused_3[3];
	u32 cq_head, cq_tail, unused_4[3], cq_start, unused_5[4];
};

struct known_ring {
	u64 address;
	struct ring_params params;
};

/* The latest rings, for the calls that name one only by its address. */
static struct known_ring known_rings[16];
static _Atomic u32 rings_made;

static struct known_ring *find_ring(u64 address)
{
	for (int i = 0; i < 16; i++)
		if (known_rings[i].address == address)
			return &known_rings[i];
	return 0;
}

static u64 sqe_size(const struct ring_params *params)
{
	return params->flags & IORING_SETUP_SQE128 ? 128 : 64;
}

static u64 cqe_size(const struct ring_params *params)
{
	return params->flags & IORING_SETUP_CQE32 ? 32 : 16;
}

static u64 map_ring(long fd, u64 size, long offset)
{
	long address = sys(__NR_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, offset);

	return address < 0 ? 0 : address;
}

/* The descriptor is of use even where a mapping fails. That address is then zero. */
static long syz_io_uring_setup(long entries, long given, long ring_out, long sqes_out)
{
	struct ring_params params;
	struct known_ring *known;
	u64 sq_end, cq_end, ring, sqes;
	long fd;

	/* The kernel writes there too, so it has to be the calls' memory. */
	if (copy_in(&params, given, sizeof(params)))
		return -EFAULT;
	if ((fd = sys(__NR_io_uring_setup, entries, given)) < 0)
		return fd;
	if (copy_in(&params, given, sizeof(params)))
		return -EFAULT;
	sq_end = params.sq_array + 4L * params.sq_entries;
	cq_end = params.cq_start + cqe_size(&params) * params.cq_entries;
	ring = map_ring(fd, sq_end > cq_end ? sq_end : cq_end, 0);
	sqes = map_ring(fd, sqe_size(&params) * params.sq_entries, IORING_OFF_SQES);
	if (!(known = find_ring(ring)))
		known = &known_rings[rings_made++ % 16];
	*known = (struct known_ring){ring, params};
	return copy_out(ring_out, &ring, 8) || copy_out(sqes_out, &sqes, 8) ? -EFAULT : fd;
}

static long syz_io_uring_setup_with_params(long entries, long given, long params_out, long ring_out, long sqes_out)
{
	if (copy_out(params_out, &given, 8))
		return -EFAULT;
	return syz_io_uring_setup(entries, given, ring_out, sqes_out);
}

/* Queues one entry, for io_uring_enter to submit. A full queue loses its oldest. */
static long submit_to_ring(struct ring_params params, u64 ring, u64 sqes, long given)
{
	u64 entry[16], size = sqe_size(&params);
	u32 tail, index;

	if (copy_in(entry, given, size) || copy_in(&tail, ring + params.sq_tail, 4))
		return -EFAULT;
	index = tail++ & (params.sq_entries - 1);
	if (copy_out(sqes + index * size, entry, size))
		return -EFAULT;
	if (params.sq_array && copy_out(ring + params.sq_array + 4L * index, &index, 4))
		return -EFAULT;
	return copy_out(ring + params.sq_tail, &tail, 4);
}

static long syz_io_uring_submit(long ring, long sqes, long entry)
{
	struct known_ring *known = find_ring(ring);

	return known ? submit_to_ring(known->params, ring, sqes, entry) : -EFAULT;
}

static long syz_io_uring_submit_with_params(long given, long ring, long sqes, long entry)
{
	struct ring_params params;

	return copy_in(&params, given, sizeof(params)) ? -EFAULT : submit_to_ring(params, ring, sqes, entry);
}

/* Takes one completion, and returns its result if its user_data marks that as a descriptor. */
static long take_completion(struct ring_params params, u64 ring)
{
	struct { u64 user_data; int result; } entry;
	u32 head, tail, index;

	if (copy_in(&head, ring + params.cq_head, 4) || copy_in(&tail, ring + params.cq_tail, 4))
		return -EFAULT;
	if (head == tail)
		return -EAGAIN;
	index = head++ & (params.cq_entries - 1);
	if (copy_in(&entry, ring + params.cq_start + index * cqe_size(&params), 12) ||
	    copy_out(ring + params.cq_head, &head, 4))
		return -EFAULT;
	return entry.user_data == 0x12345 || entry.user_data == 0x23456 ? entry.result : -ENOMSG;
}

static long syz_io_uring_complete(long ring)
{
	struct known_ring *known = find_ring(ring);

	return known ? take_completion(known->params, ring) : -EFAULT;
}

static long syz_io_uring_complete_with_params(long given, long ring)
{
	struct ring_params params;

	return copy_in(&params, given, sizeof(params)) ? -EFAULT : take_completion(params, ring);
}

/* Overwrites the word of the ring whose offset stands at `field` in the parameters. */
static long syz_io_uring_modify_offsets(u64 given, u64 ring, long field, long value)
{
	u32 offset;

	return copy_in(&offset, given + (u32)field, 4) ? -EFAULT : copy_out(ring + offset, &value, 4);
}
#line 1 "pseudo/image.c"
#define __NR_access 21
#define __NR_ftruncate 77
#define __NR_symlink 88
#define __NR_prlimit64 302
#define __NR_memfd_create 319
#define LO_FLAGS_AUTOCLEAR 0x4
#define LO_FLAGS_PARTSCAN 0x8
#define LOOP_CONFIGURE 0x4c0a
#define LOOP_CTL_GET_FREE 0x4c82
#define MS_RDONLY 0x1
#define O_DIRECTORY 0x10000

/* A file in memory, which may be larger than those that the calls write. `fill` returns its size. */
static long make_image_file(long (*fill)(long file, const void *source), const void *source)
{
	long raised[2] = {MOST_IMAGE_BYTES, MOST_IMAGE_BYTES}, usual[2];
	long file = sys(__NR_memfd_create, "image", 0), lifted, result;

	if (file < 0)
		return file;
	lifted = sys(__NR_prlimit64, 0, RLIMIT_FSIZE, raised, usual) == 0;
	if ((result = fill(file, source)) >= 0)
		result = sys(__NR_ftruncate, file, result);
	if (lifted)
		sys(__NR_setrlimit, RLIMIT_FSIZE, usual);
	if (result < 0)
		sys(__NR_close, file);
	return result < 0 ? result : file;
}

/* Returns a descriptor of the loop device, which clears itself when its last user has gone. */
static long bind_loop(const char *path, long file, int flags)
{
	u32 config[76] = {file, [15] = LO_FLAGS_AUTOCLEAR | flags}; /* struct loop_config: fd and lo_flags */
	long writer = sys(__NR_open, path, O_RDWR), result;

	if (writer < 0)
		return writer;
#if Agent
	restart_trace();
#endif
	/* Many kernels mount no device that is open for writing. */
	if ((result = sys(__NR_ioctl, writer, LOOP_CONFIGURE, config)) >= 0)
		result = sys(__NR_open, path, O_RDONLY);
	sys(__NR_close, writer);
	return result;
}

static long inflate_image(long file, const void *source)
{
	const long *address_and_size = source;

	return inflate_to_file(address_and_size[0], address_and_size[1], file);
}

/* Returns a descriptor of a loop device, and its path. */
static long attach_image(long image, long size, int flags, char *path)
{
	long file = make_image_file(inflate_image, (long[]){image, size}), control, result;

	if (file < 0)
		return file;
	result = control = sys(__NR_open, "/dev/loop-control", O_RDWR);
	if (result >= 0)
		result = sys(__NR_ioctl, control, LOOP_CTL_GET_FREE);
	if (result >= 0) {
		append_number(path, "/dev/loop", result, "");
		result = bind_loop(path, file, flags);
	}
	close_if_open(control);
	sys(__NR_close, file);
	return result;
}

/* Appends the options that a file system must have, and then the given ones, if any. */
static long append_options(char *options, const char *kind, long given)
{
	long error;

	/* An image can itself ask for a panic at the first error, which would be no bug. */
	if (!__builtin_strcmp(kind, "ext2") || !__builtin_strcmp(kind, "ext3") || !__builtin_strcmp(kind, "ext4"))
		append(options, "errors=continue,");
	/* XFS refuses a second file system with the same identifier. */
	if (!__builtin_strcmp(kind, "xfs"))
		append(options, "nouuid,");
	if (given && (error = append_given(options, given)))
		return error;
	return __builtin_strstr(options, "=panic") ? -EPERM : 0;
}

static long mount_on_folder(const char *source, const char *folder, const char *kind, long flags, const char *options)
{
	sys(__NR_mkdir, folder, 0777);
#if Agent
	restart_trace();
#endif
	/* It may hold a node for a device that the calls must not reach. */
	return sys(__NR_mount, source, folder, kind, flags | MS_NODEV, options);
}

static long open_folder(const char *folder, long enters)
{
	long fd = sys(__NR_open, folder, O_RDONLY | O_DIRECTORY), error;

	return fd >= 0 && enters && (error = sys(__NR_chdir, folder)) ? error : fd;
}

/* Mounts a compressed image, or nothing if its size is zero. Returns a descriptor of the folder. */
static long syz_mount_image(long type, long on, long flags, long given, long enters, long size, long image)
{
	char kind[TEXT_SIZE] = "", folder[TEXT_SIZE] = "", options[TEXT_SIZE] = "", path[TEXT_SIZE] = "";
	long device = -1, error;

	if ((error = append_given(kind, type)) || (error = append_given(folder, on)) ||
	    (error = append_options(options, kind, given)))
		return error;
	if (!__builtin_strcmp(kind, "iso9660"))
		flags |= MS_RDONLY;
	if (size && (device = attach_image(image, size, 0, path)) < 0)
		return device;
	error = mount_on_folder(size ? path : 0, folder, kind, flags, options);
	close_if_open(device);
	return error ? error : open_folder(folder, enters);
}

/* Links ./file0 and so on to the partitions that the kernel finds in a compressed image. */
static long syz_read_part_table(long size, long image)
{
	char path[TEXT_SIZE] = "";
	long device = attach_image(image, size, LO_FLAGS_PARTSCAN, path), kept;

	if (device < 0)
		return device;
	/* This copy keeps the device attached until the program ends. */
	kept = sys(__NR_fcntl, device, F_DUPFD, SPARE_DESCRIPTORS);
	for (int number = 1, links = 0; kept >= 0 && number <= 7; number++) {
		char partition[TEXT_SIZE] = "", link[TEXT_SIZE] = "";

		append(partition, path);
		append_number(partition, "p", number, "");
		append_number(link, "./file", links, "");
		if (sys(__NR_access, partition, 0) == 0) {
			sys(__NR_symlink, partition, link);
			links++;
		}
	}
	sys(__NR_close, device);
	return kept < 0 ? kept : 0;
}
#line 1 "pseudo/partner.c"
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
#line 1 "pseudo/folder.c"
#define __NR_getdents64 217
#define __NR_openat 257
#define DT_DIR 4

/* Calls `visit` for each folder in a folder, apart from those whose names start with a dot. */
static void visit_folders(long folder, void (*visit)(long folder, const char *name, void *state), void *state)
{
	struct { u64 inode, next; u16 size; u8 type; char name[]; } *entry;
	u64 entries[128];
	long size;

	while ((size = sys(__NR_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long place = 0; place < size; place += entry->size) {
			entry = (void *)((char *)entries + place);
			if (entry->type == DT_DIR && entry->name[0] != '.')
				visit(folder, entry->name, state);
		}
	}
}

/* Writes the text at once, as the files of sysfs and its like want it. */
static long write_at(long folder, const char *name, const char *text)
{
	long fd = sys(__NR_openat, folder, name, O_WRONLY), result;

	if (fd < 0)
		return fd;
	result = sys(__NR_write, fd, text, __builtin_strlen(text));
	sys(__NR_close, fd);
	return result;
}

/* `setting` is the name of a file in the folder, an equals sign, and what to write to the file. */
static long syz_write_at(long folder, long setting, long after)
{
	char name[TEXT_SIZE] = "", *value;
	long error = append_given(name, setting);

	if (error)
		return error;
	if (!(value = __builtin_strchr(name, '=')))
		return -EINVAL;
	*value++ = 0;
	/* SIGKILL does not end a task that the freezer of cgroup v1 holds. */
	if (__builtin_strstr(value, "FROZEN"))
		return -EPERM;
	return write_at(folder, name, value);
}

/* Returns the size of the file's first page. */
static long syz_read_at(long folder, long given, long after)
{
	char name[TEXT_SIZE] = "", text[4096];
	long result = append_given(name, given), fd;

	if (result || (result = fd = sys(__NR_openat, folder, name, O_RDONLY)) < 0)
		return result;
	result = sys(__NR_read, fd, text, sizeof(text));
	sys(__NR_close, fd);
	return result;
}
#line 1 "pseudo/volume.c"
#define __NR_pwrite64 18
#define __NR_fchdir 81
#define __NR_mkdirat 258
#define __NR_mknodat 259
#define __NR_unlinkat 263
#define __NR_linkat 265
#define __NR_fallocate 285
#define __NR_statx 332
#define AT_FDCWD (-100)
#define AT_REMOVEDIR 0x200
#define AT_EMPTY_PATH 0x1000
#define AT_STATX_DONT_SYNC 0x4000
#define MOST_REPEATS 512
#define S_IFDIR 0x4000
#define S_IFREG 0x8000
#define S_IFLNK 0xa000
#define TRACED_REPEATS 4
/* Where a volume is mounted. Each starts with a file file0, a folder file1 with a file a, and a link file2. */
#define VOLUME "volume"

/* Makes it the working folder, so that every call on a name lands in it. Returns a descriptor of it. */
static long mount_volume(const char *source, const char *kind, long flags, long given)
{
	char options[TEXT_SIZE] = "";
	long error = append_options(options, kind, given);

	if (error || (error = mount_on_folder(source, VOLUME, kind, flags, options)))
		return error;
	return open_folder(VOLUME, 1);
}

/* Zero if the descriptor is not open. */
static u64 device_of(long fd)
{
	u64 status[32] = {0}; /* struct statx */

	sys(__NR_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, status);
	return status[17];
}

/* Closes what is open in the volume, leaves it and unmounts it. */
static long syz_unmount_volume(long root, long after)
{
	u64 device = device_of(root);
	long error;

	if ((error = sys(__NR_fchdir, root)) || (error = sys(__NR_chdir, "..")))
		return error;
	for (int fd = 3; fd < 32; fd++)
		if (device_of(fd) == device)
			sys(__NR_close, fd);
#if Agent
	restart_trace();
#endif
	return sys(__NR_umount2, VOLUME, 0);
}

/* The traces of all the repeats would not fit, so those of the last few are kept. */
static void begin_repeat(u64 left)
{
#if Agent
	if (left >= TRACED_REPEATS)
		restart_trace();
#endif
#if Keeper
	progress++;
#endif
}

/* For each of `count` numbered names: makes a file (0), a folder (1) or a link to file0 (2), or removes it (3). */
static long syz_fill_folder(long folder, u64 how, u64 count, u64 length)
{
	long result = 0;

	if (how > 3 || count > MOST_REPEATS || length > 255)
		return -EINVAL;
	for (u64 index = 0; index < count && (result >= 0 || how == 3); index++) {
		char name[TEXT_SIZE] = "";

		append_number(name, "n", index, "");
		for (u64 place = __builtin_strlen(name); place < length; place++)
			name[place] = 'x';
		begin_repeat(count - index);
		if (how == 0)
			result = sys(__NR_mknodat, folder, name, S_IFREG | 0777);
		else if (how == 1)
			result = sys(__NR_mkdirat, folder, name, 0777);
		else if (how == 2)
			result = sys(__NR_linkat, AT_FDCWD, "file0", folder, name);
		else if ((result = sys(__NR_unlinkat, folder, name)) < 0)
			result = sys(__NR_unlinkat, folder, name, AT_REMOVEDIR);
	}
	return result;
}

/* Writes `count` pieces that lie `stride` apart, or with a mode other than -1 passes them to fallocate. */
static long syz_fill_file(long fd, int mode, u64 count, u64 start, u64 stride, u64 length)
{
	char piece[4096] = "piece";
	long result = 0;

	if (count > MOST_REPEATS || length > sizeof(piece))
		return -EINVAL;
	for (u64 index = 0; index < count && result >= 0; index++, start += stride) {
		begin_repeat(count - index);
		if (mode == -1)
			result = sys(__NR_pwrite64, fd, piece, length, start);
		else
			result = sys(__NR_fallocate, fd, mode, start, length);
	}
	return result;
}
#line 1 "pseudo/disk.c"
#define __NR_lseek 8
#define __NR_pread64 17
#define BLKFLSBUF 0x1261
/* Far larger than the file systems on it, so that they can grow. Blank parts take no memory. */
#define DISK_BYTES 0x8000000
/* The program's last disk: its file in memory, and its loop device. */
#define DISK_FILE 50
#define DISK_DEVICE 51
#define DISK_PATH "/proc/self/fd/51"
/* No description names these devices, so no call writes to one while it is mounted. */
#define FIRST_DISK_LOOP 200
#define LOOP_CTL_ADD 0x4c80
#define MOST_DAMAGE 16
#define MOST_SCANNED_PAGES 256
#define O_EXCL 0x80
#define SEEK_DATA 3

/* Changes up to four bytes, in one of the 16-byte rows of a disk that are not blank. */
struct damage {
	u32 row, value;
	u8 column, width, is_added, unused;
};

/* Returns how many rows are not blank, and for each of `rows` that is among them its offset. */
static u32 find_rows(long file, const u32 *rows, long *offsets, u64 count)
{
	u64 page[512];
	u32 found = 0;
	long place = 0;

	for (int pages = 0; pages < MOST_SCANNED_PAGES; pages++, place += sizeof(page)) {
		if ((place = sys(__NR_lseek, file, place, SEEK_DATA)) < 0 ||
		    sys(__NR_pread64, file, page, sizeof(page), place) != sizeof(page))
			break;
		for (int word = 0; word < 512; word += 2) {
			if (page[word] == page[word + 1] && (page[word] == 0 || page[word] == ~0UL))
				continue;
			for (u64 index = 0; index < count; index++)
				if (rows[index] == found)
					offsets[index] = place + 8 * word;
			found++;
		}
	}
	return found;
}

static long damage_disk(long file, long given, u64 count)
{
	struct damage damage[MOST_DAMAGE];
	long offsets[MOST_DAMAGE] = {0};
	u32 rows[MOST_DAMAGE] = {0}, total;

	if (count > MOST_DAMAGE)
		return -EINVAL;
	if (count && copy_in(damage, given, count * sizeof(*damage)))
		return -EFAULT;
	if (!count || !(total = find_rows(file, rows, offsets, 0)))
		return 0;
	for (u64 index = 0; index < count; index++)
		rows[index] = damage[index].row % total;
	find_rows(file, rows, offsets, count);
	for (u64 index = 0; index < count; index++) {
		long place = offsets[index] + damage[index].column % 16, width = (damage[index].width + 3) % 4 + 1;
		u32 value = 0;

		if (damage[index].is_added)
			sys(__NR_pread64, file, &value, width, place);
		value += damage[index].value;
		sys(__NR_pwrite64, file, &value, width, place);
	}
	return 0;
}

static long attach_disk(long file)
{
	long control = sys(__NR_open, "/dev/loop-control", O_RDWR), device = control;

	if (control < 0)
		return control;
	for (int number = FIRST_DISK_LOOP; number < FIRST_DISK_LOOP + 8; number++) {
		char path[TEXT_SIZE] = "";

		append_number(path, "/dev/loop", number, "");
		sys(__NR_ioctl, control, LOOP_CTL_ADD, number);
		if ((device = bind_loop(path, file, 0)) >= 0)
			break;
	}
	sys(__NR_close, control);
	if (device < 0)
		return device;
	sys(__NR_dup2, file, DISK_FILE);
	sys(__NR_dup2, device, DISK_DEVICE);
	return sys(__NR_close, device);
}

/* Has `format` write a file system, damages that, and mounts it as a volume. */
static long mount_new_disk(long (*format)(long, const void *), const void *layout, long type, long flags,
			   long options, long damage, long count)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type), file;

	if (error)
		return error;
	if ((file = make_image_file(format, layout)) < 0)
		return file;
	if (!(error = damage_disk(file, damage, count)))
		error = attach_disk(file);
	sys(__NR_close, file);
	return error ? error : mount_volume(DISK_PATH, kind, flags, options);
}

/* Mounts the last disk again, with all that was written to it, after damaging it. */
static long syz_mount_disk_again(long type, long flags, long options, long damage, long count, long after)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type), alone;

	if (error)
		return error;
	/* This fails while it is mounted. No file system need live through changes behind its back. */
	if ((alone = sys(__NR_open, DISK_PATH, O_RDONLY | O_EXCL)) < 0)
		return alone;
	if (!(error = sys(__NR_ioctl, alone, BLKFLSBUF)))
		error = damage_disk(DISK_FILE, damage, count);
	sys(__NR_close, alone);
	return error ? error : mount_volume(DISK_PATH, kind, flags, options);
}
#line 1 "pseudo/ext4.c"
#define CRC16_POLYNOMIAL 0xa001
#define EXT4_GROUP_BLOCKS 2048
#define EXT4_GROUP_INODES 32
/* The least that the kernel takes, and room for fast commits. */
#define EXT4_JOURNAL_BLOCKS 1100
#define COMPAT_HAS_JOURNAL 0x4
#define COMPAT_EXT_ATTR 0x8
#define COMPAT_RESIZE_INODE 0x10
#define COMPAT_FAST_COMMIT 0x400
#define COMPAT_ORPHAN_FILE 0x1000
#define INCOMPAT_FILETYPE 0x2
#define INCOMPAT_META_BG 0x10
#define INCOMPAT_EXTENTS 0x40
#define INCOMPAT_64BIT 0x80
#define INCOMPAT_INLINE_DATA 0x8000
#define RO_COMPAT_SPARSE_SUPER 0x1
#define RO_COMPAT_GDT_CSUM 0x10
#define RO_COMPAT_QUOTA 0x100
#define RO_COMPAT_BIGALLOC 0x200
#define RO_COMPAT_METADATA_CSUM 0x400
#define RO_COMPAT_PROJECT 0x2000

/* What a program asks for. The features are those of `usual` that are not in `flipped`, and the reverse. */
struct ext4_layout {
	u32 usual[3], flipped[3], default_options;
	u8 log_block_size, more_groups, is_last_group_short, has_small_inodes, hash, hash_flags, state, stride;
};

/* A file system that is being written. Blocks and inodes are handed out in order, all from group 0. */
struct ext4_draft {
	long file;
	u32 compat, incompat, ro_compat;
	u32 block_size, cluster_blocks, first_block, blocks, groups, inode_size, descriptor_size, spare_descriptor_blocks;
	u32 checksum_seed, next_block, last_inode;
};

static const u32 ext4_uuid[4] = {0x70617274, 0x656e696c, 0x34747865, 1};

/* All inodes are of generation 0. */
static u32 ext4_inode_seed(const struct ext4_draft *draft, u32 number)
{
	return crc32c(draft->checksum_seed, (u32[]){number, 0}, 8);
}

static void write_ext4_block(const struct ext4_draft *draft, u64 block, const void *bytes, u64 size)
{
	sys(__NR_pwrite64, draft->file, bytes, size, block * draft->block_size);
}

/* The group's block bitmap, which its inode bitmap and its inodes follow. Groups 0 and 1 start with a superblock. */
static u32 ext4_bitmap_block(const struct ext4_draft *draft, u32 group)
{
	u32 start = group ? draft->first_block + group * EXT4_GROUP_BLOCKS : draft->block_size == 1024;

	return group < 2 ? start + 2 + draft->spare_descriptor_blocks : start;
}

static u32 ext4_first_free_block(const struct ext4_draft *draft, u32 group)
{
	u32 end = ext4_bitmap_block(draft, group) + 2 + EXT4_GROUP_INODES * draft->inode_size / draft->block_size;

	return (end + draft->cluster_blocks - 1) & -draft->cluster_blocks;
}

static u32 take_ext4_blocks(struct ext4_draft *draft, u32 count)
{
	u32 first = draft->next_block;

	draft->next_block += (count + draft->cluster_blocks - 1) & -draft->cluster_blocks;
	return first;
}

/* Returns a new block that lists a run of blocks, or as many of them as fit. */
static u32 list_ext4_blocks(struct ext4_draft *draft, u32 first, u32 count)
{
	u32 list[1024], block = take_ext4_blocks(draft, 1), index;

	for (index = 0; index < count && index < draft->block_size / 4; index++)
		list[index] = first + index;
	write_ext4_block(draft, block, list, 4 * index);
	return block;
}

/* `map` is an inode's i_block. */
static void map_ext4_blocks(struct ext4_draft *draft, u32 *map, u32 first, u32 count)
{
	u32 per_list = draft->block_size / 4, lists;

	if (draft->incompat & INCOMPAT_EXTENTS) {
		/* A header for one extent out of four, and that extent. */
		__builtin_memcpy(map, (u32[]){0xf30a | 1 << 16, 4, 0, 0, count, first}, 24);
		return;
	}
	for (u32 index = 0; index < count && index < 12; index++)
		map[index] = first + index;
	if (count > 12)
		map[12] = list_ext4_blocks(draft, first + 12, count - 12);
	lists = draft->next_block;
	for (u32 done = 12 + per_list; done < count; done += per_list)
		list_ext4_blocks(draft, first + done, count - done);
	if (lists != draft->next_block)
		map[13] = list_ext4_blocks(draft, lists, draft->next_block - lists);
}

static void write_ext4_inode(const struct ext4_draft *draft, u32 number, u32 inode[64])
{
	u64 table = (ext4_bitmap_block(draft, 0) + 2UL) * draft->block_size;

	inode[32] = 32; /* i_extra_isize */
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM) {
		u32 checksum = crc32c(ext4_inode_seed(draft, number), inode, draft->inode_size);

		inode[31] = checksum & 0xffff;
		inode[32] |= checksum & 0xffff0000;
	}
	sys(__NR_pwrite64, draft->file, inode, draft->inode_size, table + (number - 1) * draft->inode_size);
}

/* Returns the first of its blocks, which lie in a row. */
static u32 add_ext4_file(struct ext4_draft *draft, u32 number, u32 mode, u32 links, u32 size)
{
	u32 count = (size + draft->block_size - 1) / draft->block_size, first = take_ext4_blocks(draft, count);
	u32 inode[64] = {mode, size, [6] = links << 16};

	map_ext4_blocks(draft, inode + 10, first, count);
	inode[7] = (draft->next_block - first) * (draft->block_size / 512); /* i_blocks */
	if (draft->incompat & INCOMPAT_EXTENTS)
		inode[8] = 0x80000; /* EXT4_EXTENTS_FL */
	if (mode == (S_IFREG | 0777) && draft->compat & COMPAT_EXT_ATTR) {
		/* The attribute user.a, whose value is the inode's last word. */
		__builtin_memcpy(inode + 40, (u32[]){0xea020000, 1 | 1 << 8 | 88 << 16, 0, 4, 0, 'a'}, 24);
		inode[63] = 1;
	}
	write_ext4_inode(draft, number, inode);
	return first;
}

/* `type` is 1 for a file, 2 for a folder and 7 for a link. */
struct ext4_name {
	u32 inode;
	u16 size;
	u8 length, type;
	char name[8];
};

static void add_ext4_folder(struct ext4_draft *draft, u32 links, const struct ext4_name *names, u32 count)
{
	u32 block[1024] = {0}, has_tail = draft->ro_compat & RO_COMPAT_METADATA_CSUM;
	u32 end = draft->block_size - (has_tail ? 12 : 0), used = 0, number = names[0].inode;

	for (u32 index = 0; index < count; index++) {
		struct ext4_name *entry = (void *)(block + used / 4);

		*entry = names[index];
		entry->length = __builtin_strlen(entry->name);
		entry->size = index == count - 1 ? end - used : (8 + entry->length + 3) & ~3;
		used += entry->size;
	}
	if (has_tail) {
		block[end / 4 + 1] = 12 | 0xdeU << 24;
		block[end / 4 + 2] = crc32c(ext4_inode_seed(draft, number), block, end);
	}
	write_ext4_block(draft, add_ext4_file(draft, number, S_IFDIR | 0777, links, draft->block_size), block, draft->block_size);
}

/* The root, and inodes 11 to 14. */
static void add_ext4_contents(struct ext4_draft *draft)
{
	const struct ext4_name root[] = {
		{2, 0, 0, 2, "."}, {2, 0, 0, 2, ".."}, {11, 0, 0, 1, "file0"}, {12, 0, 0, 2, "file1"}, {13, 0, 0, 7, "file2"},
	};
	const struct ext4_name folder[] = {{12, 0, 0, 2, "."}, {2, 0, 0, 2, ".."}, {14, 0, 0, 1, "a"}};
	u32 link[64] = {S_IFLNK | 0777, 5, [6] = 1 << 16}, boot_loader[64] = {0};

	add_ext4_folder(draft, 3, root, 5);
	add_ext4_folder(draft, 2, folder, 3);
	add_ext4_file(draft, 11, S_IFREG | 0777, 1, 20000);
	add_ext4_file(draft, 14, S_IFREG | 0666, 1, 100);
	__builtin_memcpy(link + 10, "file0", 5);
	write_ext4_inode(draft, 13, link);
	write_ext4_inode(draft, 5, boot_loader);
	draft->last_inode = 14;
}

/* These return the number of the inode that they add. */
static u32 add_ext4_journal(struct ext4_draft *draft)
{
	/* Magic, version 2, block size, length, first block, first transaction; users; blocks for fast commits. */
	u32 super[22] = {0xc03b3998, 4, 0, draft->block_size, EXT4_JOURNAL_BLOCKS, 1, 1, [16] = 1, [21] = 32};

	for (int index = 0; index < 22; index++)
		super[index] = htobe32(super[index]);
	write_ext4_block(draft, add_ext4_file(draft, 8, S_IFREG | 0600, 1, EXT4_JOURNAL_BLOCKS * draft->block_size), super, sizeof(super));
	return 8;
}

static u32 add_ext4_quota(struct ext4_draft *draft, u32 number, u32 magic)
{
	/* Version 1, two grace times, no flags, and two blocks: this one and an empty tree. */
	u32 header[6] = {magic, 1, 600, 600, 0, 2};

	write_ext4_block(draft, add_ext4_file(draft, number, S_IFREG | 0600, 1, 2048), header, sizeof(header));
	return number;
}

static u32 add_ext4_orphan_file(struct ext4_draft *draft)
{
	u32 block[1024] = {0}, number = ++draft->last_inode, end = draft->block_size - 8;
	u64 place = add_ext4_file(draft, number, S_IFREG | 0600, 1, draft->block_size);

	block[end / 4] = 0x0b10ca04;
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM)
		block[end / 4 + 1] = crc32c(crc32c(ext4_inode_seed(draft, number), &place, 8), block, end);
	write_ext4_block(draft, place, block, draft->block_size);
	return number;
}

/* It owns the spare block of descriptors, which lists its own copy in group 1. */
static void add_ext4_resize_inode(struct ext4_draft *draft)
{
	u32 spare = ext4_bitmap_block(draft, 0) - 1, backup = spare + EXT4_GROUP_BLOCKS, has_copy = draft->groups > 1;
	u32 inode[64] = {S_IFREG | 0600, 1 << 30, [6] = 1 << 16, (2 + has_copy) * (draft->block_size / 512)};

	inode[10 + 13] = take_ext4_blocks(draft, 1);
	write_ext4_block(draft, inode[10 + 13], (u32[]){0, spare}, 8);
	write_ext4_block(draft, spare, &backup, 4 * has_copy);
	write_ext4_inode(draft, 7, inode);
}

/* The bits from `used` to `count` are clear. Returns the checksum of the first `most` bits. */
static u32 write_ext4_bitmap(const struct ext4_draft *draft, u32 block, u32 used, u32 count, u32 most)
{
	u8 bitmap[4096];

	__builtin_memset(bitmap, 0xff, draft->block_size);
	__builtin_memset(bitmap + used / 8, 0, count / 8 - used / 8);
	bitmap[used / 8] |= (1 << used % 8) - 1;
	write_ext4_block(draft, block, bitmap, draft->block_size);
	return draft->ro_compat & RO_COMPAT_METADATA_CSUM ? crc32c(draft->checksum_seed, bitmap, most / 8) : 0;
}

/* Returns how many of its blocks are free. */
static u32 write_ext4_group(const struct ext4_draft *draft, u32 group)
{
	u32 start = draft->first_block + group * EXT4_GROUP_BLOCKS, bitmap = ext4_bitmap_block(draft, group);
	u32 is_last = group == draft->groups - 1, most = EXT4_GROUP_BLOCKS / draft->cluster_blocks;
	u32 clusters = is_last ? (draft->blocks - start) / draft->cluster_blocks : most;
	u32 used = ((group ? ext4_first_free_block(draft, group) : draft->next_block) - start) / draft->cluster_blocks;
	u32 inodes = group ? 0 : draft->last_inode, free_inodes = EXT4_GROUP_INODES - inodes;
	u32 block_sum = write_ext4_bitmap(draft, bitmap, used, clusters, most);
	u32 inode_sum = write_ext4_bitmap(draft, bitmap + 1, inodes, EXT4_GROUP_INODES, EXT4_GROUP_INODES);
	/* struct ext4_group_desc */
	u16 words[32] = {
		bitmap, 0, bitmap + 1, 0, bitmap + 2, 0, clusters - used, free_inodes, group ? 0 : 2,
		[12] = block_sum, inode_sum, [28] = block_sum >> 16, inode_sum >> 16,
	};

	if (draft->ro_compat & (RO_COMPAT_METADATA_CSUM | RO_COMPAT_GDT_CSUM)) {
		/* bg_flags: the inodes are zeroed (4), or the kernel is to make the inode (1) and block (2) bitmaps. */
		words[9] = group == 0 ? 4 : is_last ? 1 : 3;
		words[14] = free_inodes;
	}
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM) {
		words[15] = crc32c(crc32c(draft->checksum_seed, &group, 4), words, draft->descriptor_size);
	} else if (draft->ro_compat & RO_COMPAT_GDT_CSUM) {
		u32 crc = reflected_crc(CRC16_POLYNOMIAL, 0xffff, ext4_uuid, 16);

		crc = reflected_crc(CRC16_POLYNOMIAL, reflected_crc(CRC16_POLYNOMIAL, crc, &group, 4), words, 30);
		words[15] = reflected_crc(CRC16_POLYNOMIAL, crc, words + 16, draft->descriptor_size - 32);
	}
	sys(__NR_pwrite64, draft->file, words, draft->descriptor_size,
	    (draft->block_size == 1024 ? 2048 : draft->block_size) + group * draft->descriptor_size);
	return (clusters - used) * draft->cluster_blocks;
}

/* Adds the features that others need, and drops those that others rule out. */
static struct ext4_draft plan_ext4(long file, const struct ext4_layout *layout)
{
	struct ext4_draft draft = {
		file, layout->usual[0] ^ layout->flipped[0], (layout->usual[1] ^ layout->flipped[1]) | INCOMPAT_FILETYPE,
		(layout->usual[2] ^ layout->flipped[2]) | RO_COMPAT_SPARSE_SUPER,
	};
	int has_clusters = draft.ro_compat & RO_COMPAT_BIGALLOC;

	if (has_clusters || draft.incompat & INCOMPAT_64BIT)
		draft.incompat |= INCOMPAT_EXTENTS;
	if (has_clusters || draft.incompat & INCOMPAT_META_BG)
		draft.compat &= ~COMPAT_RESIZE_INODE;
	if (!(draft.compat & COMPAT_HAS_JOURNAL))
		draft.compat &= ~(COMPAT_FAST_COMMIT | COMPAT_ORPHAN_FILE);
	if (draft.ro_compat & RO_COMPAT_METADATA_CSUM)
		draft.ro_compat &= ~RO_COMPAT_GDT_CSUM;
	draft.block_size = 1024 << layout->log_block_size % 3;
	draft.cluster_blocks = has_clusters ? 4 : 1;
	draft.first_block = draft.block_size == 1024 && !has_clusters;
	draft.groups = 1 + layout->more_groups % 3;
	draft.blocks = draft.first_block + draft.groups * EXT4_GROUP_BLOCKS - (layout->is_last_group_short ? 512 : 0);
	draft.inode_size = 256;
	if (layout->has_small_inodes && !(draft.incompat & INCOMPAT_INLINE_DATA) && !(draft.ro_compat & RO_COMPAT_PROJECT))
		draft.inode_size = 128;
	draft.descriptor_size = draft.incompat & INCOMPAT_64BIT ? 64 : 32;
	draft.spare_descriptor_blocks = !!(draft.compat & COMPAT_RESIZE_INODE);
	draft.checksum_seed = crc32c(~0, ext4_uuid, 16);
	draft.next_block = ext4_first_free_block(&draft, 0);
	return draft;
}

static long format_ext4(long file, const void *source)
{
	const struct ext4_layout *layout = source;
	struct ext4_draft draft = plan_ext4(file, layout);
	u32 log_size = layout->log_block_size % 3, extra_size = draft.inode_size > 128 ? 32 : 0;
	/* struct ext4_super_block, by the offsets of its fields */
	u32 super[256] = {
		[0x00 / 4] = draft.groups * EXT4_GROUP_INODES, draft.blocks, 16, /* inodes, blocks, reserved blocks */
		[0x14 / 4] = draft.first_block, log_size, log_size + draft.cluster_blocks / 2,
		[0x20 / 4] = EXT4_GROUP_BLOCKS, EXT4_GROUP_BLOCKS / draft.cluster_blocks, EXT4_GROUP_INODES,
		[0x34 / 4] = 0xffffU << 16, 0xef53 | (layout->state ^ 1) << 16, 1, /* no mount limit, magic, state, errors */
		[0x4c / 4] = 1, 0, 11, draft.inode_size, draft.compat, draft.incompat, draft.ro_compat,
		[0x68 / 4] = ext4_uuid[0], ext4_uuid[1], ext4_uuid[2], ext4_uuid[3],
		[0xcc / 4] = draft.spare_descriptor_blocks << 16,
		[0xec / 4] = 1, 2, 3, 4, layout->hash | draft.descriptor_size << 16, layout->default_options,
		[0x15c / 4] = extra_size | extra_size << 16, layout->hash_flags, layout->stride,
		[0x174 / 4] = 1 | 1 << 8, /* two groups to a flexible one, and CRC32C */
		[0x24c / 4] = 1, /* the group with a copy, under sparse_super2 */
		[0x270 / 4] = draft.checksum_seed,
	};

	add_ext4_contents(&draft);
	if (draft.compat & COMPAT_RESIZE_INODE)
		add_ext4_resize_inode(&draft);
	if (draft.compat & COMPAT_HAS_JOURNAL)
		super[0xe0 / 4] = add_ext4_journal(&draft);
	if (draft.compat & COMPAT_ORPHAN_FILE)
		super[0x280 / 4] = add_ext4_orphan_file(&draft);
	if (draft.ro_compat & RO_COMPAT_QUOTA) {
		super[0x240 / 4] = add_ext4_quota(&draft, 3, 0xd9c01f11);
		super[0x244 / 4] = add_ext4_quota(&draft, 4, 0xd9c01927);
		if (draft.ro_compat & RO_COMPAT_PROJECT)
			super[0x26c / 4] = add_ext4_quota(&draft, ++draft.last_inode, 0xd9c03f14);
	}
	for (u32 group = 0; group < draft.groups; group++)
		super[0x0c / 4] += write_ext4_group(&draft, group);
	super[0x10 / 4] = super[0] - draft.last_inode;
	super[255] = crc32c(~0, super, 1020);
	sys(__NR_pwrite64, file, super, sizeof(super), 1024);
	return DISK_BYTES;
}

static long syz_mount_ext4(long type, long given, long flags, long options, long damage, long count)
{
	struct ext4_layout layout;

	if (copy_in(&layout, given, sizeof(layout)))
		return -EFAULT;
	return mount_new_disk(format_ext4, &layout, type, flags, options, damage, count);
}
#line 1 "pseudo/fat.c"
/* What a program asks for. `width` is 0 for FAT12, 1 for FAT16 and 2 for FAT32. */
struct fat_layout {
	u8 width, log_sector_size, log_cluster_sectors, has_second_table, more_root_sectors, is_dirty;
};

struct fat_name {
	char name[11];
	u8 attributes, lower_case, unused[13];
	u16 cluster;
	u32 size;
};

struct fat_boot_sector {
	u8 jump[3], system[8];
	u16 sector_size;
	u8 cluster_sectors;
	u16 reserved_sectors;
	u8 tables;
	u16 root_names, few_sectors;
	u8 media;
	u16 table_sectors, track_sectors, heads;
	u32 hidden_sectors, sectors;
	/* The rest is FAT32's. */
	u32 table_sectors32, flags_and_version, root_cluster;
	u16 info_sector;
	u8 rest[460];
	u16 signature;
} __attribute__((packed));

/* Clusters 2 to 4 are file0, 5 is file1, 6 is file1/a, and 7 is the root of FAT32. */
static void write_fat_table(long file, u64 offset, u32 bits)
{
	const u32 entries[8] = {0x0ffffff8, ~0, 3, 4, ~0, ~0, ~0, bits == 32 ? ~0 : 0};
	u8 table[32] = {0};

	for (u32 bit = 0; bit < 8 * bits; bit++)
		if (bit % bits < 28)
			table[bit / 8] |= (entries[bit / bits] >> bit % bits & 1) << bit % 8;
	sys(__NR_pwrite64, file, table, bits, offset);
}

static long format_fat(long file, const void *source)
{
	const struct fat_layout *layout = source;
	u32 bits = (u32[]){12, 16, 32}[layout->width % 3], is_32 = bits == 32;
	/* The count of clusters is what tells FAT16 from FAT12. Few make it easy to fill the disk. */
	u32 clusters = bits == 16 ? 4100 : 700, sector = 512 << layout->log_sector_size % 4;
	u32 cluster_sectors = 1 << layout->log_cluster_sectors % 3, cluster = cluster_sectors * sector;
	u32 tables = 1 + !!layout->has_second_table, table_sectors = (clusters + 2) * bits / 8 / sector + 1;
	u32 root_start = 2 + tables * table_sectors, root_sectors = is_32 ? 0 : 1 + layout->more_root_sectors % 8;
	u64 data = (root_start + root_sectors) * sector;
	struct fat_boot_sector boot = {
		{0xeb, 0x58, 0x90}, "trapline", sector, cluster_sectors, 2, tables, root_sectors * sector / 32, 0, 0xf8,
		is_32 ? 0 : table_sectors, 32, 2, 0, data / sector + clusters * cluster_sectors, .signature = 0xaa55,
	};
	/* Attribute 0x10 marks a folder, and 0x20 a file that has changed. */
	const struct fat_name root[] = {
		{"FILE0      ", 0x20, 0x08, {0}, 2, 3 * cluster - 100}, {"FILE1      ", 0x10, 0x08, {0}, 5},
	};
	const struct fat_name folder[] = {
		{".          ", 0x10, 0, {0}, 5}, {"..         ", 0x10}, {"A          ", 0x20, 0x08, {0}, 6, 100},
	};

	if (is_32) {
		/* Two signatures, the count of free clusters, and the last that was taken. */
		u32 info[128] = {0x41615252, [121] = 0x61417272, clusters - 6, 7, [127] = 0xaa550000};

		boot.table_sectors32 = table_sectors;
		boot.root_cluster = 7;
		boot.info_sector = 1;
		sys(__NR_pwrite64, file, info, sizeof(info), sector);
	}
	((u8 *)&boot)[is_32 ? 65 : 37] = !!layout->is_dirty;
	sys(__NR_pwrite64, file, &boot, sizeof(boot), 0);
	for (u32 table = 0; table < tables; table++)
		write_fat_table(file, (2 + table * table_sectors) * sector, bits);
	sys(__NR_pwrite64, file, root, sizeof(root), is_32 ? data + 5 * cluster : root_start * sector);
	sys(__NR_pwrite64, file, folder, sizeof(folder), data + 3 * cluster);
	return DISK_BYTES;
}

static long syz_mount_fat(long type, long given, long flags, long options, long damage, long count)
{
	struct fat_layout layout;

	if (copy_in(&layout, given, sizeof(layout)))
		return -EFAULT;
	return mount_new_disk(format_fat, &layout, type, flags, options, damage, count);
}
#line 1 "pseudo/overlay.c"
#define __NR_link 86
#define __NR_mknod 133
#define __NR_lsetxattr 189
#define O_CREAT 0x40
#define S_IFIFO 0x1000
#define S_IFCHR 0x2000

static void add_layer_file(const char *path, long size)
{
	long fd = sys(__NR_open, path, O_CREAT | O_WRONLY, 0777);

	/* The hole before it is for copying up to skip. */
	sys(__NR_pwrite64, fd, "end", 3, size - 3);
	close_if_open(fd);
}

static void mark_layer_file(const char *path, const char *name, const char *value)
{
	sys(__NR_lsetxattr, path, name, value, __builtin_strlen(value));
}

/* The middle layer is as an upper one is left: it hides, moves and adds to what lies below it. */
static void make_layers(void)
{
	static const char *const folders[] = {
		"upper", "work", "middle", "lower/file1", "lower/file1/b", "lower/opaque", "middle/file1", "middle/opaque",
		"middle/moved",
	};

	for (u64 index = 0; index < sizeof(folders) / sizeof(*folders); index++)
		sys(__NR_mkdir, folders[index], 0777);
	add_layer_file("lower/file0", 20000);
	add_layer_file("lower/file1/a", 100);
	add_layer_file("lower/hidden", 100);
	add_layer_file("middle/metacopy", 100);
	sys(__NR_link, "lower/file0", "lower/twin");
	sys(__NR_symlink, "file0", "lower/file2");
	sys(__NR_mknod, "lower/fifo", S_IFIFO | 0777);
	sys(__NR_mknod, "middle/hidden", S_IFCHR);
	mark_layer_file("lower/file0", "user.a", "1");
	mark_layer_file("lower/file1", "trusted.a", "1");
	mark_layer_file("middle/opaque", "trusted.overlay.opaque", "y");
	mark_layer_file("middle/moved", "trusted.overlay.redirect", "/file1/b");
	mark_layer_file("middle/metacopy", "trusted.overlay.metacopy", "");
	mark_layer_file("middle/metacopy", "trusted.overlay.redirect", "/file1/a");
}

/*
 * Makes the folders lower, middle, upper and work, unless it has before, and mounts the volume with
 * options that name them. With `is_apart`, the lowest is a file system of its own.
 */
static long syz_mount_overlay(long type, long is_apart, long flags, long options, long after)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type);

	if (error)
		return error;
	if (sys(__NR_mkdir, "lower", 0777) == 0) {
		if (is_apart)
			mount_on_folder("none", "lower", "tmpfs", 0, "size=1m");
		make_layers();
	}
	return mount_volume("none", kind, flags, options);
}
#line 1 "pseudo/fuse_answers.c"
#define ENODATA 61
#define ENOSPC 28
#define FATTR_MODE 0x1
#define FATTR_SIZE 0x8
#define FUSE_LOOKUP 1
#define FUSE_FORGET 2
#define FUSE_GETATTR 3
#define FUSE_SETATTR 4
#define FUSE_READLINK 5
#define FUSE_SYMLINK 6
#define FUSE_MKNOD 8
#define FUSE_MKDIR 9
#define FUSE_UNLINK 10
#define FUSE_RMDIR 11
#define FUSE_RENAME 12
#define FUSE_LINK 13
#define FUSE_OPEN 14
#define FUSE_READ 15
#define FUSE_WRITE 16
#define FUSE_STATFS 17
#define FUSE_GETXATTR 22
#define FUSE_LISTXATTR 23
#define FUSE_INIT 26
#define FUSE_OPENDIR 27
#define FUSE_READDIR 28
#define FUSE_GETLK 31
#define FUSE_CREATE 35
#define FUSE_INTERRUPT 36
#define FUSE_BMAP 37
#define FUSE_IOCTL 39
#define FUSE_POLL 40
#define FUSE_NOTIFY_REPLY 41
#define FUSE_BATCH_FORGET 42
#define FUSE_READDIRPLUS 44
#define FUSE_RENAME2 45
#define FUSE_LSEEK 46
#define FUSE_COPY_FILE_RANGE 47
#define FUSE_TMPFILE 51
#define FUSE_STATX 52
#define MOST_FUSE_BYTES 32768
#define MOST_FUSE_NODES 32

/* What a program asks for. */
struct fuse_settings {
	u32 init[10]; /* The start of struct fuse_init_out */
	u32 file_flags, folder_flags, valid_seconds;
};

/* Its number is its index. One with no mode is free, and one with no parent has lost its name. */
struct fuse_node {
	u64 size;
	u32 parent, mode;
	char name[16];
};

/* A small tree that keeps names, modes and sizes. All files read as zeros. */
struct fuse_tree {
	struct fuse_settings settings;
	struct fuse_node nodes[MOST_FUSE_NODES];
};

struct fuse_request {
	u32 size, opcode;
	u64 unique, node;
	u32 caller[4];
	union {
		u64 longs[16];
		u32 words[32];
		char bytes[MOST_FUSE_BYTES + 4096];
	};
};

struct fuse_reply {
	u32 size;
	int error;
	u64 unique;
	u64 longs[MOST_FUSE_BYTES / 8];
};

/* Returns zero if there is none. Long names count as far as they fit. */
static u32 find_fuse_node(const struct fuse_tree *tree, u32 parent, const char *name)
{
	for (u32 node = 2; node < MOST_FUSE_NODES; node++)
		if (tree->nodes[node].parent == parent && !__builtin_strncmp(tree->nodes[node].name, name, 15))
			return node;
	return 0;
}

static void name_fuse_node(struct fuse_tree *tree, u32 node, u32 parent, const char *name)
{
	u64 length = __builtin_strlen(name);

	tree->nodes[node].parent = parent;
	__builtin_memset(tree->nodes[node].name, 0, 16);
	__builtin_memcpy(tree->nodes[node].name, name, length < 15 ? length : 15);
}

/* The functions that write part of a reply return its size, or an error. This is struct fuse_attr. */
static long put_fuse_attributes(const struct fuse_tree *tree, u32 node, u64 *out)
{
	out[0] = node;
	out[1] = tree->nodes[node].size;
	out[2] = tree->nodes[node].size / 512;
	out[7] = (u64)tree->nodes[node].mode << 32;
	out[8] = 1; /* nlink */
	return 88;
}

/* struct fuse_entry_out */
static long put_fuse_entry(const struct fuse_tree *tree, u32 node, u64 *out)
{
	out[0] = node;
	out[2] = out[3] = tree->settings.valid_seconds;
	return 40 + put_fuse_attributes(tree, node, out + 5);
}

static long put_new_fuse_entry(struct fuse_tree *tree, u32 parent, const char *name, u32 mode, u64 *out)
{
	for (u32 node = 2; node < MOST_FUSE_NODES; node++) {
		if (!tree->nodes[node].mode) {
			tree->nodes[node].mode = mode;
			name_fuse_node(tree, node, parent, name);
			return put_fuse_entry(tree, node, out);
		}
	}
	return -ENOSPC;
}

/* struct fuse_open_out. The backing file, for FOPEN_PASSTHROUGH, is the first. */
static long put_fuse_handle(u32 flags, u64 *out)
{
	out[0] = 1;
	out[1] = flags | 1UL << 32;
	return 16;
}

/* Each is a struct fuse_dirent, whose offset is the number of the next node to look at. */
static long put_fuse_names(const struct fuse_tree *tree, u32 parent, u64 first, u32 room, int has_entries, u64 *out)
{
	long size = 0;

	for (u64 node = first; node < MOST_FUSE_NODES && size + 168 <= room; node++) {
		u64 length = __builtin_strlen(tree->nodes[node].name);

		if (tree->nodes[node].parent != parent || !length)
			continue;
		if (has_entries)
			size += put_fuse_entry(tree, node, out + size / 8);
		out[size / 8] = node;
		out[size / 8 + 1] = node + 1;
		out[size / 8 + 2] = length | (u64)(tree->nodes[node].mode >> 12) << 32;
		__builtin_memcpy(out + size / 8 + 3, tree->nodes[node].name, length);
		size += 24 + (length + 7) / 8 * 8;
	}
	return size;
}

/* With no room, the kernel asks how much it needs. */
static long put_fuse_attribute(const char *value, u64 size, u32 room, u64 *out)
{
	if (room) {
		__builtin_memcpy(out, value, size);
		return size <= room ? (long)size : -EINVAL;
	}
	out[0] = size;
	return 8;
}

static long rename_fuse_node(struct fuse_tree *tree, u32 parent, const char *name, u32 new_parent)
{
	const char *new_name = name + __builtin_strlen(name) + 1;
	u32 moved = find_fuse_node(tree, parent, name);

	tree->nodes[find_fuse_node(tree, new_parent, new_name)].parent = 0;
	name_fuse_node(tree, moved, new_parent, new_name);
	return moved ? 0 : -ENOENT;
}

/* What a sound server would answer. The words of a request are those of its struct in linux/fuse.h. */
static long put_fuse_answer(struct fuse_tree *tree, const struct fuse_request *in, u64 *out)
{
	u32 node = in->node % MOST_FUSE_NODES, found, room = in->words[4] < MOST_FUSE_BYTES ? in->words[4] : MOST_FUSE_BYTES;
	struct fuse_node *it = &tree->nodes[node];
	long size;

	switch (in->opcode) {
	case FUSE_INIT:
		__builtin_memcpy(out, tree->settings.init, sizeof(tree->settings.init));
		return 64;
	case FUSE_LOOKUP:
		/* The kernel looks these two up to find a file by its handle. */
		if (!__builtin_strcmp(in->bytes, ".") || !__builtin_strcmp(in->bytes, ".."))
			found = in->bytes[1] ? it->parent % MOST_FUSE_NODES : node;
		else
			found = find_fuse_node(tree, node, in->bytes);
		return found ? put_fuse_entry(tree, found, out) : -ENOENT;
	case FUSE_SETATTR:
		if (in->words[0] & FATTR_SIZE)
			it->size = in->longs[2];
		if (in->words[0] & FATTR_MODE)
			it->mode = (it->mode & ~07777) | (in->words[17] & 07777);
		/* fall through */
	case FUSE_GETATTR:
		out[0] = tree->settings.valid_seconds;
		return 16 + put_fuse_attributes(tree, node, out + 2);
	case FUSE_STATX:
		/* The mask of the basic fields and the time of birth; nlink; mode; number; size. */
		__builtin_memcpy(out + 4, (u64[]){0xfff, 0, 1, (u64)it->mode << 32, node, it->size}, 48);
		return 288;
	case FUSE_READLINK:
		__builtin_memcpy(out, "file0", 5);
		return 5;
	case FUSE_SYMLINK:
		return put_new_fuse_entry(tree, node, in->bytes, S_IFLNK | 0777, out);
	case FUSE_MKNOD:
		return put_new_fuse_entry(tree, node, in->bytes + 16, in->words[0], out);
	case FUSE_MKDIR:
		return put_new_fuse_entry(tree, node, in->bytes + 8, S_IFDIR | in->words[0], out);
	case FUSE_CREATE:
	case FUSE_TMPFILE:
		size = put_new_fuse_entry(tree, in->opcode == FUSE_CREATE ? node : 0, in->bytes + 16, in->words[1], out);
		return size < 0 ? size : size + put_fuse_handle(tree->settings.file_flags, out + size / 8);
	case FUSE_LINK:
		return put_fuse_entry(tree, in->longs[0] % MOST_FUSE_NODES, out);
	case FUSE_UNLINK:
	case FUSE_RMDIR:
		tree->nodes[find_fuse_node(tree, node, in->bytes)].parent = 0;
		return 0;
	case FUSE_RENAME:
	case FUSE_RENAME2:
		return rename_fuse_node(tree, node, in->bytes + (in->opcode == FUSE_RENAME ? 8 : 16), in->longs[0] % MOST_FUSE_NODES);
	case FUSE_OPEN:
		return put_fuse_handle(tree->settings.file_flags, out);
	case FUSE_OPENDIR:
		return put_fuse_handle(tree->settings.folder_flags, out);
	case FUSE_READ:
		size = in->longs[1] >= it->size ? 0 : it->size - in->longs[1] < room ? it->size - in->longs[1] : room;
		__builtin_memset(out, 0, size);
		return size;
	case FUSE_WRITE:
		if (it->size < in->longs[1] + in->words[4])
			it->size = in->longs[1] + in->words[4];
		out[0] = in->words[4];
		return 8;
	case FUSE_READDIR:
	case FUSE_READDIRPLUS:
		return put_fuse_names(tree, node, in->longs[1], room < 4096 ? room : 4096, in->opcode == FUSE_READDIRPLUS, out);
	case FUSE_GETXATTR:
		if (!__builtin_strncmp(in->bytes + 8, "user.", 5))
			return put_fuse_attribute("1", 1, in->words[0], out);
		return -ENODATA;
	case FUSE_LISTXATTR:
		return put_fuse_attribute("user.a", 7, in->words[0], out);
	case FUSE_STATFS:
		out[5] = 4096 | 255UL << 32; /* bsize and namelen */
		return 80;
	case FUSE_GETLK:
		__builtin_memcpy(out, in->longs + 2, 24);
		return 24;
	case FUSE_IOCTL:
		return 16 + (in->words[7] < 4000 ? in->words[7] : 4000); /* out_size */
	case FUSE_LSEEK:
		out[0] = in->longs[1];
		return 8;
	case FUSE_COPY_FILE_RANGE:
		out[0] = (u32)in->longs[5];
		return 8;
	case FUSE_BMAP:
	case FUSE_POLL:
		return 8;
	default:
		return 0;
	}
}
#line 1 "pseudo/fuse.c"
#define __NR_poll 7
#define __NR_munmap 11
#define __NR_splice 275
#define __NR_pipe2 293
#define __NR_pidfd_open 434
#define __NR_pidfd_getfd 438
#define EBADF 9
#define EINTR 4
#define EIO 5
#define MOST_FUSE_CHANGES 8
#define FUSE_DEV_IOC_BACKING_OPEN 0x4010e501
#define MAP_SHARED 0x1
#define O_NONBLOCK 0x800
#define POLLIN 0x1
#define SCHED_BATCH 3
#define SPLICE_F_MOVE 0x1

/* For the next `times` replies to one kind of request: an error, or else a word to replace and bytes to add. */
struct fuse_change {
	u8 opcode, times, word;
	signed char more_bytes;
	u32 error, value;
};

struct fuse_server {
	struct fuse_tree tree;
	struct fuse_change changes[MOST_FUSE_CHANGES];
	u32 next_change;
};

/* The latest server, of the process `program`. Its state is in memory that both share. */
struct fuse_mount {
	struct fuse_server *server;
	long program, root, process, device;
};

static struct fuse_mount latest_fuse;

/* With a pipe, the bytes go through that. */
static long send_to_fuse(long device, const int *pipe, const void *bytes, long size)
{
	if (!pipe)
		return sys(__NR_write, device, bytes, size);
	size = sys(__NR_write, pipe[1], bytes, size);
	return size < 0 ? size : sys(__NR_splice, pipe[0], 0, device, 0, size, SPLICE_F_MOVE);
}

static long change_fuse_answer(struct fuse_server *server, u32 opcode, u32 *words, long size)
{
	for (struct fuse_change *change = server->changes; change < server->changes + MOST_FUSE_CHANGES; change++) {
		if (change->opcode != opcode || !change->times)
			continue;
		change->times--;
		if (change->error)
			return -(long)change->error;
		if (size >= 4)
			words[change->word % (size / 4)] = change->value;
		if (size >= 0 && size + change->more_bytes >= 0 && size + change->more_bytes <= MOST_FUSE_BYTES)
			size += change->more_bytes;
	}
	return size;
}

/* Answers one request. Returns its opcode, or the error from reading it. */
static long answer_fuse(struct fuse_server *server, long device, const int *pipe)
{
	struct fuse_request in;
	struct fuse_reply out;
	long size = pipe ? sys(__NR_splice, device, 0, pipe[1], 0, sizeof(in) - 2, 0) : sizeof(in) - 2;

	if (size < 0 || (size = sys(__NR_read, pipe ? pipe[0] : device, &in, size)) < 0)
		return size;
	/* Ends the names in a request that is not what it seems. */
	__builtin_memset((char *)&in + size, 0, 2);
	if (in.opcode == FUSE_FORGET || in.opcode == FUSE_BATCH_FORGET || in.opcode == FUSE_INTERRUPT ||
	    in.opcode == FUSE_NOTIFY_REPLY)
		return in.opcode;
	__builtin_memset(out.longs, 0, 4096 + 128);
	size = put_fuse_answer(&server->tree, &in, out.longs);
	size = change_fuse_answer(server, in.opcode, (u32 *)out.longs, size);
	out.size = 16 + (size < 0 ? 0 : size);
	out.error = size < 0 ? size : 0;
	out.unique = in.unique;
	/* A reply that the kernel refuses can leave the caller waiting, where no signal reaches it. */
	if (send_to_fuse(device, pipe, &out, out.size) < 0) {
		out.size = 16;
		out.error = -EIO;
		send_to_fuse(device, 0, &out, out.size);
	}
	return in.opcode;
}

/*
 * The server alone keeps the device open, so whatever ends it also ends every wait for it. It must
 * never wait for itself, even while it exits, so it shares neither the mount nor the mappings. It
 * serves until the last user of the volume has gone.
 */
static long start_fuse_server(struct fuse_server *server, long device)
{
	int waiting[2] = {device, POLLIN}; /* struct pollfd */
	long result = sys(__NR_clone, CLONE_NEWNS);

	if (result != 0)
		return result;
	keep_only(device);
	sys(__NR_umount2, VOLUME, MNT_DETACH);
	/* It then waits for the program to sleep, which leaves background requests to syz_answer_fuse. */
	sys(__NR_sched_setscheduler, 0, SCHED_BATCH, &(int){0});
	do {
		if ((result = sys(__NR_poll, waiting, 1, -1)) >= 0)
			result = answer_fuse(server, device, 0);
	} while (result >= 0 || result == -EAGAIN || result == -EINTR);
	return sys(__NR_exit_group, 0);
}

/* The handshake is made here, where it is traced. */
static long connect_fuse(struct fuse_server *server, long device, const char *kind, long flags, long given)
{
	char options[TEXT_SIZE] = "";
	long result, backing;

	append_number(options, "rootmode=40000,user_id=0,group_id=0,fd=", device, ",");
	append_number(options, "max_read=", MOST_FUSE_BYTES, ",");
	if ((result = append_options(options, kind, given)) || (result = mount_on_folder("none", VOLUME, kind, flags, options)) ||
	    (result = answer_fuse(server, device, 0)) < 0)
		return result;
	if ((backing = sys(__NR_memfd_create, "backing", 0)) >= 0) {
		sys(__NR_ftruncate, backing, 20000);
		sys(__NR_ioctl, device, FUSE_DEV_IOC_BACKING_OPEN, ((long[2]){backing}));
		sys(__NR_close, backing);
	}
	return start_fuse_server(server, device);
}

static long syz_mount_fuse(long type, long settings, long flags, long options)
{
	struct fuse_tree tree = {.nodes = {
		[1] = {0, 1, S_IFDIR | 0777}, {20000, 1, S_IFREG | 0777, "file0"}, {0, 1, S_IFDIR | 0777, "file1"},
		{5, 1, S_IFLNK | 0777, "file2"}, {100, 3, S_IFREG | 0666, "a"},
	}};
	struct fuse_mount made = {.program = sys(__NR_getpid)};
	char kind[TEXT_SIZE] = "";
	long result;

	if ((result = append_given(kind, type)) || (result = copy_in(&tree.settings, settings, sizeof(tree.settings))))
		return result;
	if ((made.device = sys(__NR_open, "/dev/fuse", O_RDWR | O_NONBLOCK)) < 0)
		return made.device;
	result = sys(__NR_mmap, 0, sizeof(*made.server), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	if (result >= 0) {
		made.server = (void *)result;
		made.server->tree = tree;
		result = made.process = connect_fuse(made.server, made.device, kind, flags, options);
	}
	sys(__NR_close, made.device);
	if (result < 0 || (result = made.root = open_folder(VOLUME, 1)) < 0) {
		if (made.server)
			sys(__NR_munmap, made.server, sizeof(*made.server));
		return result;
	}
	latest_fuse = made;
	return made.root;
}

static int is_latest_fuse(int root)
{
	return latest_fuse.program == sys(__NR_getpid) && latest_fuse.root == root;
}

static long syz_change_fuse(long root, long change)
{
	struct fuse_server *server = latest_fuse.server;

	if (!is_latest_fuse(root))
		return -EBADF;
	return copy_in(&server->changes[server->next_change++ % MOST_FUSE_CHANGES], change, sizeof(struct fuse_change));
}

/*
 * Stands in for the server, whose own calls are not traced: sends the notification, if it has a
 * size, and answers what is waiting. Returns the result of sending, or else how many it answered.
 */
static long syz_answer_fuse(long root, long splices, long notification, u64 size, long after)
{
	long process, device, sent = 0, answered = 0;
	int ends[2], *pipe;
	char bytes[9000];

	if (!is_latest_fuse(root))
		return -EBADF;
	if (size > sizeof(bytes))
		return -EINVAL;
	if (size && copy_in(bytes, notification, size))
		return -EFAULT;
	if ((process = sys(__NR_pidfd_open, latest_fuse.process)) < 0)
		return process;
	device = sys(__NR_pidfd_getfd, process, latest_fuse.device);
	sys(__NR_close, process);
	if (device < 0)
		return device;
	pipe = splices && sys(__NR_pipe2, ends, O_NONBLOCK) == 0 ? ends : 0;
	if (size)
		sent = send_to_fuse(device, pipe, bytes, size);
	while (sent >= 0 && answered < 16 && answer_fuse(latest_fuse.server, device, pipe) >= 0)
		answered++;
	for (int end = 0; pipe && end < 2; end++)
		sys(__NR_close, pipe[end]);
	sys(__NR_close, device);
	return size ? sent : answered;
}
#line 1 "pseudo/cgroup.c"
#define CGROUP_FOLDER "cgroups"
#define DEEPEST_CGROUP 8
#define ESRCH 3

static void remove_cgroup(long parent, const char *name, void *depth)
{
	long group = (long)depth < DEEPEST_CGROUP ? sys(__NR_openat, parent, name, O_RDONLY | O_DIRECTORY) : -1;

	if (group >= 0)
		visit_folders(group, remove_cgroup, (void *)((long)depth + 1));
	close_if_open(group);
	sys(__NR_unlinkat, parent, name, AT_REMOVEDIR);
}

/* One at a time, since the kernel may lack some. Version 1 has no such file. */
static void pass_controllers_on(long group)
{
	static const char *const controllers[] = {"+cpuset", "+cpu", "+io", "+memory", "+hugetlb", "+pids", "+rdma", "+misc"};
	long fd = sys(__NR_openat, group, "cgroup.subtree_control", O_WRONLY);

	for (u64 index = 0; fd >= 0 && index < sizeof(controllers) / sizeof(*controllers); index++)
		write_text(fd, controllers[index]);
	close_if_open(fd);
}

/*
 * Mounts a hierarchy, and returns a descriptor of a new group that has the children a and b. Groups
 * outlast their mounts, so this removes those of earlier programs. All lie below one that programs
 * cannot name, and so cannot take processors from the rest of the machine.
 */
static long syz_open_cgroup(long type, long given)
{
	char kind[TEXT_SIZE] = "", options[TEXT_SIZE] = "", name[TEXT_SIZE] = "";
	long root, top, result;

	if ((result = append_given(kind, type)) || (result = append_options(options, kind, given)))
		return result;
	if (__builtin_strncmp(kind, "cgroup", 6))
		return -EINVAL;
	if ((result = mount_on_folder("none", CGROUP_FOLDER, kind, 0, options)) || (result = root = open_folder(CGROUP_FOLDER, 0)) < 0)
		return result;
	if (sys(__NR_mkdirat, root, "trapline", 0777) == 0)
		pass_controllers_on(root);
	result = top = sys(__NR_openat, root, "trapline", O_RDONLY | O_DIRECTORY);
	sys(__NR_close, root);
	if (top < 0)
		return result;
	visit_folders(top, remove_cgroup, 0);
	pass_controllers_on(top);
	append_number(name, "", sys(__NR_getpid), "");
	sys(__NR_mkdirat, top, name, 0777);
	if ((result = sys(__NR_openat, top, name, O_RDONLY | O_DIRECTORY)) >= 0) {
		sys(__NR_mkdirat, result, "a", 0777);
		sys(__NR_mkdirat, result, "b", 0777);
	}
	sys(__NR_close, top);
	return result;
}

/* Writes a task's id to one of the group's lists. It is 0, for the caller, or that of a sleeper. */
static long syz_join_cgroup(long group, long list, int task)
{
	char name[TEXT_SIZE] = "", id[TEXT_SIZE] = "";
	long error = append_given(name, list), is_known = task == 0;

	for (int index = 0; index < MOST_PARTNERS; index++)
		is_known |= partners[index].id == task && partners[index].duty == only_wait;
	if (error || !is_known)
		return error ? error : -ESRCH;
	append_number(id, "", task, "");
	return write_at(group, name, id);
}
#line 1 "pseudo/input.c"
#define EV_ABS 3
#define EV_UINPUT 0x101
#define KDSKBMODE 0x4b45
#define K_OFF 4
#define MOST_ABILITIES 16
#define O_NOCTTY 0x100
#define UI_DEV_CREATE 0x5501
#define UI_DEV_SETUP 0x405c5503
#define UI_ABS_SETUP 0x401c5504
#define UI_SET_EVBIT 0x40045564
#define UI_BEGIN_FF_UPLOAD 0xc06855c8
#define UI_END_FF_UPLOAD 0x406855c9
#define UI_BEGIN_FF_ERASE 0xc00c55ca
#define UI_END_FF_ERASE 0x400c55cb
#define UI_GET_SYSNAME_32 0x8020552c
#define UI_FF_UPLOAD 1

/* Keys from any input device would otherwise reach SysRq, Ctrl-Alt-Del and the console's other commands. */
static void mute_keyboard(void)
{
	long console = sys(__NR_open, "/dev/tty0", O_RDWR | O_NOCTTY);

	sys(__NR_ioctl, console, KDSKBMODE, K_OFF);
	close_if_open(console);
	write_file("/proc/sys/kernel/sysrq", "0");
	write_file("/proc/sys/kernel/ctrl-alt-del", "0");
}

struct device_search {
	const char *prefix;
	char name[TEXT_SIZE];
};

/* Of two names, the newer ends in the larger number. */
static void keep_newest(long folder, const char *name, void *state)
{
	struct device_search *search = state;
	u64 length = __builtin_strlen(name), known = __builtin_strlen(search->name);
	u64 number = __builtin_strchr(name, '.') && length > 15 ? 15 : 0; /* Where that of a HID device starts */

	if (__builtin_strncmp(name, search->prefix, __builtin_strlen(search->prefix)))
		return;
	if (length > known || (length == known && __builtin_strcmp(name + number, search->name + number) > 0)) {
		search->name[0] = 0;
		append(search->name, name);
	}
}

/* Appends a slash and the newest device in that folder of sysfs. Returns its name, which is empty if there is none. */
static const char *append_newest(char *path, const char *prefix)
{
	struct device_search search = {prefix, ""};
	long folder = open_folder(path, 0);
	u64 start = __builtin_strlen(path) + 1;

	visit_folders(folder, keep_newest, &search);
	close_if_open(folder);
	append(path, "/");
	append(path, search.name);
	return path + start;
}

/* Opens the node, in `nodes`, of the newest device in a folder of sysfs. */
static long open_newest(char *path, const char *prefix, const char *nodes)
{
	const char *name = append_newest(path, prefix);
	char node[TEXT_SIZE] = "";

	append(node, nodes);
	append(node, name);
	return *name ? sys(__NR_open, node, O_RDWR | O_NONBLOCK) : -ENOENT;
}

/* A run of codes of one type of event. The limits are for EV_ABS. */
struct input_ability {
	u16 type, first, count, unused;
	int minimum, maximum, fuzz, flat;
};

static void add_input_ability(long fd, const struct input_ability *ability)
{
	/* By the type of event: how far its request is from UI_SET_EVBIT. */
	static const u8 requests[32] = {[1] = 1, 2, 3, 4, 9, [0x11] = 5, 6, [0x15] = 7};

	sys(__NR_ioctl, fd, UI_SET_EVBIT, ability->type);
	for (int code = ability->first; code < ability->first + ability->count % 32; code++) {
		int axis[7] = {code, 0, ability->minimum, ability->maximum, ability->fuzz, ability->flat, 1};

		if (ability->type == EV_ABS)
			sys(__NR_ioctl, fd, UI_ABS_SETUP, axis);
		else if (requests[ability->type % 32])
			sys(__NR_ioctl, fd, UI_SET_EVBIT + requests[ability->type % 32], code);
	}
}

/* Returns a descriptor of the new device's events, and that of uinput, if it is open, in `maker`. */
static long make_input_device(long given, u64 size, u32 effects, long *maker)
{
	struct { u16 id[4]; char name[80]; u32 effects; } setup = {{6, 1, 1, 1}, "trapline", effects};
	struct input_ability abilities[MOST_ABILITIES];
	char path[TEXT_SIZE] = "/sys/devices/virtual/input/";
	long error;

	if (size > sizeof(abilities))
		return -EINVAL;
	if (copy_in(abilities, given, size))
		return -EFAULT;
	if ((*maker = sys(__NR_open, "/dev/uinput", O_RDWR | (effects ? 0 : O_NONBLOCK))) < 0)
		return *maker;
#if !Agent
	mute_keyboard();
#endif
	for (u64 index = 0; index < size / sizeof(*abilities); index++)
		add_input_ability(*maker, &abilities[index]);
	if ((error = sys(__NR_ioctl, *maker, UI_DEV_SETUP, &setup)) || (error = sys(__NR_ioctl, *maker, UI_DEV_CREATE)))
		return error;
	sys(__NR_ioctl, *maker, UI_GET_SYSNAME_32, path + __builtin_strlen(path));
	return open_newest(path, "event", "/dev/input/");
}

/* Returns a descriptor of uinput, and writes one of the device's events. */
static long syz_open_uinput(long abilities, long size, long out)
{
	long maker = -1;
	int events = make_input_device(abilities, size, 0, &maker);

	if (events < 0) {
		close_if_open(maker);
		return events;
	}
	return copy_out(out, &events, sizeof(events)) ? -EFAULT : maker;
}

static void serve_effects(long fd)
{
	struct { long time[2]; u16 type, code; u32 request; } event;

	while (sys(__NR_read, fd, &event, sizeof(event)) > 0) {
		u32 request[26] = {event.request}, is_upload = event.code == UI_FF_UPLOAD;

		if (event.type != EV_UINPUT)
			continue;
		sys(__NR_ioctl, fd, is_upload ? UI_BEGIN_FF_UPLOAD : UI_BEGIN_FF_ERASE, request);
		sys(__NR_ioctl, fd, is_upload ? UI_END_FF_UPLOAD : UI_END_FF_ERASE, request);
	}
}

/*
 * Returns a descriptor of the events of a device that takes force-feedback effects. The kernel waits
 * 30 s for each to be accepted, and no signal ends that, so only the process that does so has uinput open.
 */
static long syz_open_force_feedback(long abilities, long size, long effects)
{
	long maker = -1, events = make_input_device(abilities, size, effects, &maker), started = 0;

	if (events >= 0)
		started = start_partner(serve_effects, maker);
	close_if_open(maker);
	return started < 0 ? started : events;
}
#line 1 "pseudo/hid.c"
#define UHID_CREATE2 11
#define UHID_FOLDER "/sys/devices/virtual/misc/uhid"

/*
 * The kernel adds a device in deferred work, which is not traced. So it is kept from choosing the
 * driver there, and this call has the descriptor parsed. Appends the device's folder to `path`.
 */
static long add_hid_device(long fd, const void *request, long size, char *path)
{
	char before[TEXT_SIZE] = UHID_FOLDER;
	long result;

	append_newest(before, "0");
	write_file("/sys/bus/hid/drivers_autoprobe", "0");
	result = sys(__NR_write, fd, request, size);
	for (int tries = 0; result >= 0; tries++) {
		const char *name;

		nap(100);
		path[0] = 0;
		append(path, UHID_FOLDER);
		name = append_newest(path, "0");
#if Agent
		restart_trace();
#endif
		if (__builtin_strcmp(path, before) && write_at(AT_FDCWD, "/sys/bus/hid/drivers_probe", name) >= 0)
			break;
		if (tries == 50)
			result = -ENOENT;
	}
	write_file("/sys/bus/hid/drivers_autoprobe", "1");
	return result;
}

/* Returns a descriptor of uhid, and writes those of hidraw and of the events, each -1 if the device has none. */
static long syz_open_uhid(long id, long descriptor, u64 size, long out)
{
	struct { u32 type; char names[256]; u16 size, bus; u32 id[4]; u8 descriptor[4096]; } request = {UHID_CREATE2, "trapline", size};
	char raw[TEXT_SIZE] = "", input[TEXT_SIZE] = "";
	long fd, result;
	u32 given[3];
	int ends[2];

	if (size > sizeof(request.descriptor))
		return -EINVAL;
	if (copy_in(given, id, sizeof(given)) || copy_in(request.descriptor, descriptor, size))
		return -EFAULT;
	request.bus = given[0] & 0xfff;
	request.id[0] = given[1] & 0xffff;
	request.id[1] = given[2] & 0xffff;
	if ((fd = sys(__NR_open, "/dev/uhid", O_RDWR | O_NONBLOCK)) < 0)
		return fd;
#if !Agent
	mute_keyboard();
#endif
	if ((result = add_hid_device(fd, &request, sizeof(request), raw)) < 0) {
		sys(__NR_close, fd);
		return result;
	}
	append(input, raw);
	append(input, "/input");
	append_newest(input, "input");
	append(raw, "/hidraw");
	ends[0] = (result = open_newest(raw, "hidraw", "/dev/")) < 0 ? -1 : result;
	ends[1] = (result = open_newest(input, "event", "/dev/input/")) < 0 ? -1 : result;
	return copy_out(out, ends, sizeof(ends)) ? -EFAULT : fd;
}

/* Opens one of the newest device's files in debugfs. */
static long syz_open_hid_debug(long name, long after)
{
	char path[TEXT_SIZE] = "/sys/kernel/debug/hid";
	long error;

	append_newest(path, "0");
	append(path, "/");
	return (error = append_given(path, name)) ? error : sys(__NR_open, path, O_RDONLY | O_NONBLOCK);
}
#line 1 "pseudo/line.c"
#define GSM_FCS_POLYNOMIAL 0xe0
#define GSM_SABM 0x3f
#define GSM_UIH 0xef
#define GSMIOC_GETCONF 0x804c4700
#define GSMIOC_SETCONF 0x404c4701
#define GSMIOC_GETFIRST 0x80044704
#define MOST_LINE_BYTES 256
#define TIOCSTI 0x5412
#define TIOCSETD 0x5423
#define TIOCSPTLCK 0x40045431
#define TIOCGPTPEER 0x5441

/* Returns a pseudo-terminal with that line discipline, and writes the descriptor of its other end. */
static long syz_open_line(int discipline, long out)
{
	long flags = O_RDWR | O_NOCTTY | O_NONBLOCK, opened = sys(__NR_open, "/dev/ptmx", flags), line, error;
	/*
	 * A task that exits lets go of its highest descriptors first. So the line is hung up before
	 * anything on top of it can wait, for half a minute, for its output to be taken.
	 */
	int master = sys(__NR_fcntl, opened, F_DUPFD, SPARE_DESCRIPTORS);

	close_if_open(opened);
	if (master < 0)
		return opened < 0 ? opened : master;
	sys(__NR_ioctl, master, TIOCSPTLCK, &(int){0});
	error = line = sys(__NR_ioctl, master, TIOCGPTPEER, flags);
	if (line >= 0 && !(error = sys(__NR_ioctl, line, TIOCSETD, &discipline)))
		error = copy_out(out, &master, sizeof(master));
	if (!error)
		return line;
	close_if_open(line);
	sys(__NR_close, master);
	return error;
}

/* What is written to the other end arrives in deferred work, which is not traced. */
static long feed_line(long line, const u8 *bytes, u64 size)
{
	long error = 0;

	for (u64 place = 0; place < size && !error; place++)
		error = sys(__NR_ioctl, line, TIOCSTI, bytes + place);
	return error;
}

/* Has the line discipline receive the bytes. */
static long syz_feed_line(long line, long given, u64 size)
{
	u8 bytes[MOST_LINE_BYTES];

	if (size > sizeof(bytes))
		return -EINVAL;
	return copy_in(bytes, given, size) ? -EFAULT : feed_line(line, bytes, size);
}

/* Frames it as the multiplexer is set to expect. */
static long feed_gsm(long line, u8 channel, int is_response, u8 control, const u8 *data, u8 size)
{
	u32 config[19]; /* struct gsm_config */
	long error = sys(__NR_ioctl, line, GSMIOC_GETCONF, config);
	u8 plain[MOST_LINE_BYTES], framed[2 * MOST_LINE_BYTES];
	int is_advanced, head, length = 0;

	if (error)
		return error;
	is_advanced = config[1];
	head = is_advanced ? 2 : 3;
	plain[0] = channel << 2 | (config[2] == !!is_response) << 1 | 1;
	plain[1] = control;
	plain[2] = size << 1 | 1;
	__builtin_memcpy(plain + head, data, size);
	plain[head + size] = ~reflected_crc(GSM_FCS_POLYNOMIAL, 0xff, plain, (control & ~0x10) == GSM_UIH ? head : head + size);
	framed[length++] = is_advanced ? 0x7e : 0xf9;
	for (int place = 0; place <= head + size; place++) {
		u8 byte = plain[place];
		int is_escaped = is_advanced && (byte == 0x7d || byte == 0x7e || (byte & 0x7d) == 0x11);

		if (is_escaped)
			framed[length++] = 0x7d;
		framed[length++] = is_escaped ? byte ^ 0x20 : byte;
	}
	framed[length++] = framed[0];
	return feed_line(line, framed, length);
}

static long syz_feed_gsm(long line, long channel, long is_response, long control, long given, u64 size, long after)
{
	u8 data[127];

	if (size > sizeof(data))
		return -EINVAL;
	return size && copy_in(data, given, size) ? -EFAULT : feed_gsm(line, channel, is_response, control, data, size);
}

/* Configures the multiplexer, has its peer open channels 0 and 1, and returns a descriptor of channel 1. */
static long syz_start_gsm(long line, long given)
{
	char path[TEXT_SIZE] = "";
	u32 config[19], first = 0;
	long error;

	if (copy_in(config, given, sizeof(config)))
		return -EFAULT;
	/* t1, t2 and n2. No signal ends a wait for the peer, so its tries are short and few. */
	config[3] = config[4] = 1;
	config[6] %= 3;
	if ((error = sys(__NR_ioctl, line, GSMIOC_SETCONF, config)) || (error = sys(__NR_ioctl, line, GSMIOC_GETFIRST, &first)))
		return error;
#if Agent
	/* Adding the devices of all the channels leaves no room for another trace. */
	restart_trace();
#endif
	for (int channel = 0; channel < 2; channel++)
		feed_gsm(line, channel, 0, GSM_SABM, (const u8 *)"", 0);
	append_number(path, "/dev/gsmtty", first, "");
	return sys(__NR_open, path, O_RDWR | O_NOCTTY | O_NONBLOCK);
}
#line 1 "pseudo/userfault.c"
#define __NR_userfaultfd 323
#define MAP_SHARED 0x1
#define UFFD_API 0xaa
#define UFFD_EVENT_PAGEFAULT 0x12
#define UFFD_EVENT_FORK 0x13
#define UFFD_PAGEFAULT_FLAG_WP 0x2
#define UFFD_PAGEFAULT_FLAG_MINOR 0x4
#define UFFDIO_API 0xc018aa3f
#define UFFDIO_REGISTER 0xc020aa00
#define UFFDIO_UNREGISTER 0x8010aa01
#define UFFDIO_WAKE 0x8010aa02
#define UFFDIO_COPY 0xc028aa03
#define UFFDIO_WRITEPROTECT 0xc018aa06
#define UFFDIO_CONTINUE 0xc020aa07

static void resolve_fault(long fd, u64 flags, u64 page)
{
	static _Alignas(4096) u8 blank[4096];
	u64 range[4] = {page, 4096}, filling[5] = {page, (u64)blank, 4096};
	long error;

	if (flags & UFFD_PAGEFAULT_FLAG_WP)
		error = sys(__NR_ioctl, fd, UFFDIO_WRITEPROTECT, range);
	else if (flags & UFFD_PAGEFAULT_FLAG_MINOR)
		error = sys(__NR_ioctl, fd, UFFDIO_CONTINUE, range);
	else
		error = sys(__NR_ioctl, fd, UFFDIO_COPY, filling);
	if (error) {
		sys(__NR_ioctl, fd, UFFDIO_UNREGISTER, range);
		sys(__NR_ioctl, fd, UFFDIO_WAKE, range);
	}
}

static void serve_faults(long fd)
{
	int waiting[2] = {fd, POLLIN}; /* struct pollfd */
	u64 message[4]; /* struct uffd_msg */
	long result;

	do {
		if ((result = sys(__NR_poll, waiting, 1, -1)) >= 0)
			result = sys(__NR_read, fd, message, sizeof(message));
		if (result > 0 && (u8)message[0] == UFFD_EVENT_PAGEFAULT)
			resolve_fault(fd, message[1], message[2] & ~4095UL);
		else if (result > 0 && (u8)message[0] == UFFD_EVENT_FORK)
			sys(__NR_close, (int)message[1]);
	} while (result >= 0 || result == -EAGAIN);
}

/* Maps an area afresh, registers it, and starts a process that resolves its faults and takes its events. */
static long syz_open_userfault(u64 area, u64 size, long is_shared, long features, long mode)
{
	u64 handshake[3] = {UFFD_API, features}, registration[4] = {area, size, mode};
	long flags = MAP_FIXED | MAP_ANONYMOUS | (is_shared ? MAP_SHARED : MAP_PRIVATE), fd, result;

	if (area < DATA_START || size > DATA_SIZE || area - DATA_START > DATA_SIZE - size)
		return -EFAULT;
	if ((result = sys(__NR_mmap, area, size, PROT_READ | PROT_WRITE, flags, -1)) < 0)
		return result;
	if ((fd = sys(__NR_userfaultfd, O_NONBLOCK)) < 0)
		return fd;
	if (!(result = sys(__NR_ioctl, fd, UFFDIO_API, handshake)) && !(result = sys(__NR_ioctl, fd, UFFDIO_REGISTER, registration)))
		result = start_partner(serve_faults, fd);
	if (result >= 0)
		return fd;
	sys(__NR_close, fd);
	return result;
}
