#if Pseudo
struct netlink_message {
	u32 length;
	u16 type, flags;
	u32 sequence, port;
	u8 body[240];
};

static void netlink_start(struct netlink_message *message, int type, const void *fixed, int size)
{
	*message = (struct netlink_message){16 + size, type, NLM_F_REQUEST, 0x70617274};
	__builtin_memcpy(message->body, fixed, size);
}

static void netlink_add(struct netlink_message *message, int type, const void *value, int size)
{
	u8 *end = message->body + message->length - 16;

	__builtin_memcpy(end, (u16[]){4 + size, type}, 4);
	__builtin_memcpy(end + 4, value, size);
	message->length += (4 + size + 3) & ~3;
}

static long netlink_send(long fd, struct netlink_message *message, int flags)
{
	message->flags |= flags;
	return sys(__NR_sendto, fd, message, (long)message->length, MSG_DONTWAIT, 0L, 0L);
}

static long ask_family(long fd, const char *name)
{
	struct netlink_message message;
	u16 answer[128];
	long result;

	if (__builtin_strlen(name) >= sizeof(message.body) - 8)
		return -ENAMETOOLONG;
	netlink_start(&message, GENL_ID_CTRL, (u8[4]){CTRL_CMD_GETFAMILY, 1}, 4);
	netlink_add(&message, CTRL_ATTR_FAMILY_NAME, name, __builtin_strlen(name) + 1);
	if ((result = netlink_send(fd, &message, 0)) < 0)
		return result;
	/* The socket may hold answers that the calls have left unread. */
	for (int unread = 0; unread < 16; unread++) {
		__builtin_memset(answer, 0, sizeof(answer));
		if ((result = sys(__NR_recvfrom, fd, answer, sizeof(answer), MSG_DONTWAIT, 0L, 0L)) < 0)
			return result;
		if (__builtin_memcmp(&answer[4], &message.sequence, 4))
			continue;
		if (answer[2] == NLMSG_ERROR)
			return (short)answer[8];
		for (int i = 10; i < 126 && answer[i]; i += (answer[i] + 3) / 4 * 2)
			if (answer[i + 1] == CTRL_ATTR_FAMILY_ID)
				return answer[i + 2];
		break;
	}
	return -EPROTO;
}

/* Asks through the given socket, or through one of its own if that is negative. */
static long syz_genetlink_get_family_id(long family, long given)
{
	char name[1024] = "";
	long fd = (int)given, result = append(name, family);

	if (result || fd >= 0)
		return result ? result : ask_family(fd, name);
	if ((fd = sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_GENERIC)) < 0)
		return fd;
	result = ask_family(fd, name);
	sys(__NR_close, fd);
	return result;
}

/* Makes a socket in the machine's first network namespace, where the caller may enter that. */
static long syz_init_net_socket(long family, long type, long protocol)
{
	long home, first, socket, joined;

	switch ((int)family) {
	case AF_AX25: case AF_BLUETOOTH: case AF_IEEE802154: case AF_LLC:
	case AF_NETROM: case AF_NFC: case AF_ROSE: case AF_X25:
		break;
	case AF_NETLINK:
		if ((int)protocol == NETLINK_GENERIC || (int)protocol == NETLINK_RDMA)
			break;
		return -EPERM;
	default:
		return -EPERM;
	}
	home = sys(__NR_open, "/proc/thread-self/ns/net", O_RDONLY);
	first = sys(__NR_open, "/proc/1/ns/net", O_RDONLY);
	joined = home >= 0 && sys(__NR_setns, first, CLONE_NEWNET) == 0;
	sys(__NR_close, first);
	if (!joined)
		sys(__NR_close, home);
	socket = sys(__NR_socket, family, type, protocol);
	/* An injected fault can fail one try. */
	if (joined && sys(__NR_setns, home, CLONE_NEWNET) && sys(__NR_setns, home, CLONE_NEWNET))
		quit(1);
	if (joined)
		sys(__NR_close, home);
	return socket;
}

/* Returns the number that the command leaves in the request. */
static int ask_tap(long fd, long command, int value)
{
	struct { char name[16]; int value, rest[5]; } request = {"syz_tun", value};
	long error = sys(__NR_ioctl, fd, command, &request);

#if Keeper
	progress++;
#endif
	return error < 0 ? error : request.value;
}

/* The device's own address ends in 0xaa, and that of its peer in 0xbb. */
static void address_tap(long routes, int index, int family, int prefix, u8 *address, int size)
{
	struct netlink_message message;
	int flags = family == AF_INET6 ? IFA_F_NODAD : 0;

	address[size - 1] = 0xaa;
	netlink_start(&message, RTM_NEWADDR, (int[]){family | prefix << 8 | flags << 16, index}, 8);
	netlink_add(&message, IFA_LOCAL, address, size);
	netlink_send(routes, &message, NLM_F_CREATE);
	address[size - 1] = 0xbb;
	netlink_start(&message, RTM_NEWNEIGH, (int[]){family, index, NUD_PERMANENT}, 12);
	netlink_add(&message, NDA_DST, address, size);
	netlink_add(&message, NDA_LLADDR, "\xaa\xaa\xaa\xaa\xaa\xbb", 6);
	netlink_send(routes, &message, NLM_F_CREATE);
}

/* Set once the calls have learnt numbers that the checksums in their frames do not cover. */
static int has_extracted;

/* The calls play the peer on an Ethernet link, whose other end is only this descriptor. */
static void attach_tap(void)
{
	long tap = sys(__NR_open, "/dev/net/tun", O_RDWR | O_NONBLOCK);
	long routes = sys(__NR_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	int attached = ask_tap(tap, TUNSETIFF, IFF_TAP | IFF_NO_PI) >= 0;
	int index = ask_tap(routes, SIOCGIFINDEX, 0), turns = 1;
	struct netlink_message message;

	has_extracted = 0;
	if (attached && !(ask_tap(tap, TUNGETIFF, 0) & IFF_PERSIST)) {
		write_file("/proc/sys/net/ipv6/conf/syz_tun/accept_dad", "0");
		write_file("/proc/sys/net/ipv6/conf/syz_tun/router_solicitations", "0");
		netlink_start(&message, RTM_SETLINK, (int[]){0, index, IFF_UP, IFF_UP}, 16);
		netlink_add(&message, IFLA_ADDRESS, "\xaa\xaa\xaa\xaa\xaa\xaa", 6);
		netlink_send(routes, &message, NLM_F_CREATE);
		address_tap(routes, index, AF_INET, 24, (u8[4]){172, 20, 20}, 4);
		address_tap(routes, index, AF_INET6, 120, (u8[16]){0xfe, 0x80}, 16);
		sys(__NR_ioctl, tap, TUNSETPERSIST, 1L);
		turns = 4;
	}
	/*
	 * Deferred work routes a new IPv6 address, and sees a lost carrier come back. Frames are dropped
	 * until then. A query waits for such work, and from Linux 6.8 on does the second kind itself.
	 */
	while (attached && turns--) {
		netlink_start(&message, RTM_GETLINK, (int[]){0, index, 0, 0}, 16);
		netlink_send(routes, &message, 0);
		if (turns)
			nap(200);
	}
	for (int naps = 0; attached && naps < 50; naps++) {
		if ((ask_tap(routes, SIOCGIFFLAGS, 0) & (IFF_UP | IFF_RUNNING)) != IFF_UP)
			break;
		nap(200);
	}
	if (attached)
		sys(__NR_fcntl, tap, F_DUPFD, (long)TAP_DESCRIPTOR);
	sys(__NR_close, routes);
	sys(__NR_close, tap);
}

/* Where the TCP header starts in a frame that is no fragment and has no further headers, or 0. */
static int tcp_start(const u8 *frame, long length)
{
	int type = frame[12] << 8 | frame[13], start = 0;

	if (type == 0x800 && frame[23] == IPPROTO_TCP && !(frame[20] & 0x3f) && !frame[21])
		start = 14 + (frame[14] & 15) * 4;
	if (type == 0x86dd && frame[20] == IPPROTO_TCP)
		start = 54;
	return start + 20 <= length ? start : 0;
}

static void redo_tcp_checksum(long frame, long length)
{
	u8 headers[128] = {0};
	int start = transfer((long)headers, frame, length < 128 ? length : 128) ? tcp_start(headers, length) : 0;
	int is_four = headers[12] == 8;
	int end = is_four ? 14 + (headers[16] << 8 | headers[17]) : 54 + (headers[18] << 8 | headers[19]);
	u32 sum = IPPROTO_TCP + end - start;

	if (!start || end < start + 20 || end > length)
		return;
	zeroed(frame + start + 16, 2);
	for (int i = is_four ? 26 : 22; i < (is_four ? 34 : 54); i++)
		sum += headers[i] << (i % 2 ? 0 : 8);
	for (int i = start; i < end; i++)
		sum += fetch(frame + i, 1) << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	copy(frame + start + 16, &(be16){htobe16(~sum)}, 2);
}

static long syz_emit_ethernet(long length, long frame)
{
	if (has_extracted)
		redo_tcp_checksum(frame, (u32)length);
	return sys(__NR_write, TAP_DESCRIPTOR, frame, (long)(u32)length);
}

/* Writes the two numbers of the next TCP segment that the kernel has sent, each raised. */
static long syz_extract_tcp_res(long to, long sequence_step, long acknowledgement_step)
{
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
		return transfer(to, (long)numbers, 8) ? 0 : -EFAULT;
	}
	return -EAGAIN;
}

#endif
