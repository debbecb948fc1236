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
