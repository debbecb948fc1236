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
