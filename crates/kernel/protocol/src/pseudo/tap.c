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
