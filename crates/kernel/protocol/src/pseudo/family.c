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
