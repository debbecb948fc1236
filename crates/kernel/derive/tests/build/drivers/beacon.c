/* A generic netlink family with one policy for all operations, and others named only in code. */
#include <kernel.h>

#define BEACON_NAME "beacon"

enum { BEACON_CMD_ADD = 1, BEACON_CMD_ROUTE, BEACON_CMD_LIST };
enum { BEACON_A_LEVEL = 1, BEACON_A_FLAGS, BEACON_A_WINDOW, BEACON_A_AREA, BEACON_A_HOPS, BEACON_A_KEY, BEACON_A_END };
enum { AREA_A_RADIUS = 1 };
enum { HOP_A_KIND = 1, HOP_A_END };

struct window {
	u16 start, width;
};

static const struct nla_policy area_policy[] = { [AREA_A_RADIUS] = { .type = NLA_U16 } };
static const struct nla_policy hop_policy[HOP_A_END] = { [HOP_A_KIND] = { NLA_U32 } };

static const struct nla_policy beacon_policy[BEACON_A_END] = {
	[BEACON_A_LEVEL] = NLA_POLICY_RANGE(NLA_U8, 2, 9),
	[BEACON_A_FLAGS] = NLA_POLICY_MASK(NLA_U32, 0x14),
	[BEACON_A_WINDOW] = { .len = sizeof(struct window) },
	[BEACON_A_AREA] = NLA_POLICY_NESTED(area_policy),
	[BEACON_A_HOPS] = { .type = NLA_NESTED },
	[BEACON_A_KEY] = { .type = NLA_BINARY, .len = 64 },
};

static int beacon_add(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr **attrs = info->attrs;
	const struct window *window;

	if (!attrs[BEACON_A_LEVEL] || !attrs[BEACON_A_WINDOW])
		return -EINVAL;
	window = nla_data(attrs[BEACON_A_WINDOW]);
	if (window->width > 40)
		return -EINVAL;
	if (attrs[BEACON_A_FLAGS]) {
		if (!attrs[BEACON_A_AREA])
			return -EINVAL;
	}
	if (attrs[BEACON_A_KEY] && nla_len(attrs[BEACON_A_KEY]) != 24)
		return -EINVAL;
	return 0;
}

static int add_hop(const struct nlattr *hop)
{
	struct nlattr *tb[HOP_A_END];
	int err = nla_parse_nested(tb, HOP_A_END - 1, hop, hop_policy, NULL);

	if (err)
		return err;
	if (!tb[HOP_A_KIND])
		return -EINVAL;
	switch (nla_get_u32(tb[HOP_A_KIND])) {
	case 3:
		return 0;
	case 70:
		return 1;
	}
	return -EINVAL;
}

static int beacon_route(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr *hop;
	int rest = 1, err = 0;

	nla_for_each_nested(hop, info->attrs[BEACON_A_HOPS], rest)
		err = add_hop(hop);
	return err;
}

static int beacon_list(struct sk_buff *skb, struct netlink_callback *callback)
{
	return 0;
}

static const struct genl_small_ops beacon_ops[] = {
	{ .cmd = BEACON_CMD_ADD, .doit = beacon_add },
	{ .cmd = BEACON_CMD_ROUTE, .doit = beacon_route },
	{ .cmd = BEACON_CMD_LIST, .dumpit = beacon_list },
};

static struct genl_family beacon_family = {
	.name = BEACON_NAME,
	.version = 3,
	.maxattr = BEACON_A_END - 1,
	.policy = beacon_policy,
	.small_ops = beacon_ops,
	.n_small_ops = ARRAY_SIZE(beacon_ops),
};

int beacon_init(void)
{
	return genl_register_family(&beacon_family);
}
