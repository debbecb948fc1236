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

/* Device 70 gets 10.70.0.HOST/24 or fd46::HOST/64. */
static void address_device(long routes, int index, int family, int host)
{
	struct netlink_message message;
	int prefix = family == AF_INET ? 24 : 64, flags = family == AF_INET ? 0 : IFA_F_NODAD;

	netlink_start(&message, RTM_NEWADDR, (int[]){family | prefix << 8 | flags << 16, index}, 8);
	if (family == AF_INET)
		netlink_add(&message, IFA_LOCAL, (u8[4]){10, index, 0, host}, 4);
	else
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
	/* Packets are to come from host 1. IPv4 prefers its first address, and IPv6 its last. */
	address_device(routes, index, AF_INET, 1);
	if (index == NET_WIRE) {
		address_device(routes, index, AF_INET, 3);
		address_device(routes, index, AF_INET6, 3);
	}
	address_device(routes, index, AF_INET6, 1);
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
