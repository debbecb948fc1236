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
