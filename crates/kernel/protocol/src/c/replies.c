#define __NR_sendto 44
#define __NR_recvfrom 45
#define __NR_getsockname 51
#define __NR_setsockopt 54
#define __NR_getsockopt 55
#define AF_NETLINK 16
#define ENOBUFS 105
#define MSG_PEEK 0x2
#define MSG_TRUNC 0x20
#define MSG_DONTWAIT 0x40
#define NETLINK_EXT_ACK 11
#define NLM_F_MULTI 0x2
#define NLM_F_CAPPED 0x100
#define NLM_F_ACK_TLVS 0x200
#define NLMSG_NOOP 1
#define NLMSG_ERROR 2
#define NLMSG_DONE 3
#define NLMSGERR_ATTR_MSG 1
#define NLMSGERR_ATTR_OFFS 2
#define NLMSGERR_ATTR_MISS_TYPE 5
#define NLMSGERR_ATTR_MISS_NEST 6
#define SO_DOMAIN 39
#define SOL_SOCKET 1
#define SOL_NETLINK 270
/* Bounds the reading of a long dump. */
#define MOST_REPLIES 64

struct netlink_header {
	u32 length;
	u16 type, flags;
	u32 sequence, port;
};

struct netlink_address {
	u16 family, padding;
	u32 port, groups;
};

struct netlink_reply {
	struct netlink_address sender;
	long size;
	union {
		struct netlink_header header;
		u8 bytes[32 << 10];
	};
};

#if Agent
/* The layout is that of `mailbox::rejection`. */
struct netlink_rejection {
	u64 error, length, type, bad_offset, missing_type, missing_nest;
	char message[96];
};

/* `at` is where the error number lies, and `end` is the end of its message. */
static void note_rejection(struct netlink_rejection *noted, const struct netlink_header *header,
			   const u8 *at, const u8 *end)
{
	noted->error = -*(int *)at;
	at += 4;
	if (header->type == NLMSG_ERROR && at + 16 <= end) {
		const struct netlink_header *request = (const void *)at;

		noted->length = request->length;
		noted->type = request->type;
		at += header->flags & NLM_F_CAPPED ? 16 : (request->length + 3L) & ~3L;
	}
	while (header->flags & NLM_F_ACK_TLVS && at + 4 < end) {
		u32 size = *(u16 *)at, type = *(u16 *)(at + 2), number = *(u32 *)(at + 4);

		if (size < 4 || at + size > end)
			break;
		if (type == NLMSGERR_ATTR_MSG)
			for (u32 i = 0; i < size - 4 && i < sizeof(noted->message); i++)
				noted->message[i] = at[4 + i];
		else if (type == NLMSGERR_ATTR_OFFS)
			noted->bad_offset = number;
		else if (type == NLMSGERR_ATTR_MISS_TYPE)
			noted->missing_type = number;
		else if (type == NLMSGERR_ATTR_MISS_NEST)
			noted->missing_nest = number;
		at += (size + 3) & ~3;
	}
}

#endif
/* The first error that the kernel reports in it, negated, or 0. */
static long error_in_reply(const struct netlink_reply *reply, void *noted)
{
	const u8 *at = reply->bytes, *end = at + reply->size;

	while (reply->sender.port == 0 && at + 20 <= end) {
		const struct netlink_header *header = (const void *)at;
		const u8 *next = at + ((header->length + 3L) & ~3L);
		int error = *(int *)(at + 16);

		if (header->length < 20)
			break;
		if ((header->type == NLMSG_ERROR || header->type == NLMSG_DONE) && error < 0 && error > -4096) {
#if Agent
			if (noted)
				note_rejection(noted, header, at + 16, next < end ? next : end);
#endif
			return error;
		}
		at = next;
	}
	return 0;
}

/* Whether there was one. The kernel fits the parts of a dump to the largest `room` so far. */
static int receive_reply(long fd, struct netlink_reply *reply, long room, int flags)
{
	u32 size = sizeof(reply->sender);

	/* The kernel says once that it has had to drop some. */
	for (int tries = 0; tries < 2; tries++) {
		reply->size = sys(__NR_recvfrom, fd, reply->bytes, room, flags | MSG_DONTWAIT, &reply->sender, &size);
		if (reply->size != -ENOBUFS)
			break;
	}
	return reply->size >= 0;
}

static int receive_whole_reply(long fd, struct netlink_reply *reply, int flags)
{
	if (!receive_reply(fd, reply, 0, MSG_PEEK | MSG_TRUNC))
		return 0;
	return receive_reply(fd, reply, reply->size < sizeof(reply->bytes) ? reply->size : sizeof(reply->bytes), flags);
}

/* Whether the socket took it. That needs CAP_NET_ADMIN, and a socket that is not connected. */
static int queue_reply(long fd, const void *bytes, long size)
{
	struct netlink_address own = {0};
	u32 own_size = sizeof(own);

	sys(__NR_getsockname, fd, &own, &own_size);
	own.groups = 0;
	return own.port && sys(__NR_sendto, fd, bytes, size, MSG_DONTWAIT, &own, sizeof(own)) >= 0;
}

static const struct netlink_header reply_mark[1] = {{16, NLMSG_NOOP, 0, 0x6b72616d}};

/* Only the first reply can be peeked at, so this takes each in turn and queues it again. */
static long cycle_replies(long fd, struct netlink_reply *reply, int marks, void *noted)
{
	long error = 0;

	for (int i = 0; marks && i < 4 * MOST_REPLIES && receive_whole_reply(fd, reply, 0); i++) {
		if (reply->size == 16 && reply->header.sequence == reply_mark->sequence) {
			marks--;
			continue;
		}
		if (marks == 1 && !error)
			error = error_in_reply(reply, noted);
		queue_reply(fd, reply->bytes, reply->size);
	}
	return error;
}

static long drain_replies(long fd, struct netlink_reply *reply, void *noted)
{
	long error = 0;

	for (int i = 0; i < MOST_REPLIES && receive_reply(fd, reply, 8 << 10, 0); i++)
		if (!error)
			error = error_in_reply(reply, noted);
	return error;
}

/*
 * Comes before a netlink request. With `keep`, a later call reads the replies, so they stay.
 * Returns how many marks it has put after older replies, or -1 if the new ones cannot be read.
 */
static int expect_replies(long fd, int keep)
{
	struct netlink_reply reply;
	u32 family = 0, size = 4, on = 1;

	if (keep && (sys(__NR_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &family, &size) || family != AF_NETLINK))
		return -1;
	if (sys(__NR_setsockopt, fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, 4))
		return -1;
	if (!keep)
		drain_replies(fd, &reply, 0);
	if (!keep || !receive_reply(fd, &reply, 0, MSG_PEEK))
		return 0;
	return queue_reply(fd, reply_mark, 16) ? 1 : -1;
}

/* Comes after the request. Returns the error with which the kernel rejected it, negated, or 0. */
static long read_replies(long fd, int keep, int marks, void *noted)
{
	struct netlink_reply reply;

	if (marks < 0)
		return 0;
	if (!keep)
		return drain_replies(fd, &reply, noted);
	if (!marks) {
		long error;

		if (!receive_whole_reply(fd, &reply, MSG_PEEK))
			return 0;
		/* The rest of a dump is made as it is read, and would get ahead of what was queued again. */
		if ((error = error_in_reply(&reply, noted)) || reply.header.flags & NLM_F_MULTI)
			return error;
	}
	return cycle_replies(fd, &reply, marks + queue_reply(fd, reply_mark, 16), noted);
}
