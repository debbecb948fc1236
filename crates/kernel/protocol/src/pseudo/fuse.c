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
