#define __NR_sendto 44
#define __NR_recvfrom 45
#define AF_NETLINK 16
#define CTRL_CMD_GETFAMILY 3
#define CTRL_ATTR_FAMILY_ID 1
#define CTRL_ATTR_FAMILY_NAME 2
#define EPROTO 71
#define GENL_ID_CTRL 16
#define MSG_DONTWAIT 0x40
#define NETLINK_GENERIC 16
#define NLM_F_REQUEST 0x1
#define NLMSG_ERROR 2
#define SOCK_RAW 3

struct netlink_message {
	u32 length;
	u16 type, flags;
	u32 sequence, port;
	u8 body[240];
};

/* The sequence number tells the answer from those that the calls have left unread. */
static void netlink_start(struct netlink_message *message, int type, const void *fixed, int size)
{
	*message = (struct netlink_message){16 + size, type, NLM_F_REQUEST, 0x70617274};
	__builtin_memcpy(message->body, fixed, size);
}

/* Returns 0, or an error if the attribute does not fit. */
static long netlink_add(struct netlink_message *message, int type, const void *value, u32 size)
{
	u8 *end = message->body + message->length - 16;

	if (message->length + 4L + size > sizeof(*message))
		return -ENAMETOOLONG;
	__builtin_memcpy(end, (u16[]){4 + size, type}, 4);
	__builtin_memcpy(end + 4, value, size);
	message->length += (4 + size + 3) & ~3;
	return 0;
}

/* The kernel has handled the message once this returns. */
static long netlink_send(long fd, struct netlink_message *message, int flags)
{
	message->flags |= flags;
	return sys(__NR_sendto, fd, message, message->length, MSG_DONTWAIT);
}

static long ask_family(long fd, const char *name)
{
	struct netlink_message message;
	long result;

	netlink_start(&message, GENL_ID_CTRL, (u8[4]){CTRL_CMD_GETFAMILY, 1}, 4);
	if ((result = netlink_add(&message, CTRL_ATTR_FAMILY_NAME, name, __builtin_strlen(name) + 1)) ||
	    (result = netlink_send(fd, &message, 0)) < 0)
		return result;
	for (int unread = 0; unread < 16; unread++) {
		/* The number comes early in the answer, and the rest is cut off. */
		struct { u32 length; u16 type, flags; u32 sequence, port; u16 body[120]; } answer = {0};
		short error;

		if ((result = sys(__NR_recvfrom, fd, &answer, sizeof(answer), MSG_DONTWAIT)) < 0)
			return result;
		if (answer.sequence != message.sequence)
			continue;
		error = answer.body[0];
		if (answer.type == NLMSG_ERROR)
			return error < 0 && error > -4096 ? error : -EPROTO;
		/* After the generic header come attributes: a length, a type and a padded value. */
		for (int i = 2; i + 2 < 120 && answer.body[i]; i += (answer.body[i] + 3) / 4 * 2)
			if (answer.body[i + 1] == CTRL_ATTR_FAMILY_ID)
				return answer.body[i + 2];
		break;
	}
	return -EPROTO;
}
