#define __NR_poll 7
#define __NR_splice 275
#define __NR_pipe2 293
#define __NR_pidfd_open 434
#define __NR_pidfd_getfd 438
#define EBADF 9
#define EINTR 4
#define EIO 5
#define MOST_FUSE_CHANGES 8
#define FUSE_DEV_IOC_BACKING_OPEN 0x4010e501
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
	long program, root;
};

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
 * Only this process keeps the device open, so whatever ends it also ends every wait for it. It has
 * no part in the mount, and serves until the last user of that has gone.
 */
static void serve_fuse(struct partner *partner)
{
	struct fuse_server server = *(struct fuse_server *)partner->state;
	int waiting[2] = {partner->fd, POLLIN}; /* struct pollfd */
	long result;

	partner->state = &server;
	sys(__NR_prctl, PR_SET_PDEATHSIG, 0);
	sys(__NR_umount2, VOLUME, MNT_DETACH);
	/* It then waits for the program to sleep, which leaves background requests to syz_answer_fuse. */
	sys(__NR_sched_setscheduler, 0, SCHED_BATCH, &(int){0});
	report_ready(partner);
	do {
		if ((result = sys(__NR_poll, waiting, 1, -1)) >= 0)
			result = answer_fuse(&server, partner->fd, 0);
	} while (result >= 0 || result == -EAGAIN || result == -EINTR);
}

/* The live server whose volume this program has open as `root`, if any. */
static struct partner *find_fuse_server(int root)
{
	long program = sys(__NR_getpid);

	for (struct partner *partner = partners; partner < partners + MOST_PARTNERS; partner++) {
		const struct fuse_server *server = partner->state;

		if (partner->id > 0 && partner->is_ready && partner->duty == serve_fuse && server->program == program &&
		    server->root == root)
			return partner;
	}
	return 0;
}

/* Mounts the volume, and starts its server. The handshake is made here, where it is traced. */
static long syz_mount_fuse(long type, long settings, long flags, long given)
{
	struct fuse_server server = {.program = sys(__NR_getpid), .root = -1, .tree.nodes = {
		[1] = {0, 1, S_IFDIR | 0777}, {20000, 1, S_IFREG | 0777, "file0"}, {0, 1, S_IFDIR | 0777, "file1"},
		{5, 1, S_IFLNK | 0777, "file2"}, {100, 3, S_IFREG | 0666, "a"},
	}};
	char kind[TEXT_SIZE] = "", options[TEXT_SIZE] = "";
	long device, result, backing;
	struct partner *partner;

	if (copy_in(&server.tree.settings, settings, sizeof(server.tree.settings)))
		return -EFAULT;
	if ((result = append_given(kind, type)) || (result = device = sys(__NR_open, "/dev/fuse", O_RDWR | O_NONBLOCK)) < 0)
		return result;
	append_number(options, "rootmode=40000,user_id=0,group_id=0,fd=", device, ",");
	append_number(options, "max_read=", MOST_FUSE_BYTES, ",");
	if (!(result = append_options(options, kind, given)) && !(result = mount_on_folder("none", VOLUME, kind, flags, options)))
		result = answer_fuse(&server, device, 0);
	if (result >= 0 && (backing = sys(__NR_memfd_create, "backing", 0)) >= 0) {
		sys(__NR_ftruncate, backing, 20000);
		sys(__NR_ioctl, device, FUSE_DEV_IOC_BACKING_OPEN, ((long[2]){backing}));
		sys(__NR_close, backing);
	}
	if (result >= 0)
		result = start_partner(serve_fuse, device, &server, CLONE_NEWNS);
	sys(__NR_close, device);
	if (result < 0)
		return result;
	partner = find_fuse_server(-1);
	if ((result = open_folder(VOLUME, 1)) >= 0 && partner)
		((struct fuse_server *)partner->state)->root = result;
	return result;
}

static long syz_change_fuse(long root, long change)
{
	struct partner *partner = find_fuse_server(root);
	struct fuse_server *server;

	if (!partner)
		return -EBADF;
	server = partner->state;
	return copy_in(&server->changes[server->next_change++ % MOST_FUSE_CHANGES], change, sizeof(struct fuse_change));
}

/*
 * Stands in for the server, whose own calls are not traced: sends the notification, if it has a
 * size, and answers what is waiting. Returns the result of sending, or else how many it answered.
 */
static long syz_answer_fuse(long root, long splices, long notification, u64 size, long after)
{
	struct partner *partner = find_fuse_server(root);
	long process, device, sent = 0, answered = 0;
	int ends[2], *pipe;
	char bytes[9000];

	if (!partner)
		return -EBADF;
	if (size > sizeof(bytes))
		return -EINVAL;
	if (size && copy_in(bytes, notification, size))
		return -EFAULT;
	if ((process = sys(__NR_pidfd_open, partner->id)) < 0)
		return process;
	device = sys(__NR_pidfd_getfd, process, partner->fd);
	sys(__NR_close, process);
	if (device < 0)
		return device;
	pipe = splices && sys(__NR_pipe2, ends, O_NONBLOCK) == 0 ? ends : 0;
	if (size)
		sent = send_to_fuse(device, pipe, bytes, size);
	while (sent >= 0 && answered < 16 && answer_fuse(partner->state, device, pipe) >= 0)
		answered++;
	for (int end = 0; pipe && end < 2; end++)
		sys(__NR_close, pipe[end]);
	sys(__NR_close, device);
	return size ? sent : answered;
}
