// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A driver that nobody has described: queues behind handles, a netlink family that exists only in
 * the first network, and settings in sysfs. Each WARN stands for a bug, and does no harm.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/xarray.h>
#include <net/genetlink.h>

#define STORK_ORDERED	0x1
#define STORK_LOSSY	0x2
#define STORK_STAMPED	0x10
#define STORK_MAGIC	0x73746f72

struct stork_create {
	__u32 depth;
	__u32 flags;
	__u32 queue;
	__u32 reserved;
};

struct stork_configure {
	__u32 queue;
	__u16 mode;
	__u16 priority;
	__u32 magic;
	__u32 pad;
};

struct stork_transfer {
	__u32 queue;
	__u32 amount;
	__u64 where;
};

struct stork_link {
	__u32 from;
	__u32 to;
};

#define STORK_VERSION	_IOR('w', 0, __u32)
#define STORK_CREATE	_IOWR('w', 1, struct stork_create)
#define STORK_CONFIGURE	_IOW('w', 2, struct stork_configure)
#define STORK_START	_IOW('w', 3, __u32)
#define STORK_PUT	_IOW('w', 4, struct stork_transfer)
#define STORK_GET	_IOW('w', 5, struct stork_transfer)
#define STORK_LINK	_IOW('w', 6, struct stork_link)
#define STORK_DESTROY	_IOW('w', 7, __u32)

enum stork_state { STORK_NEW, STORK_READY, STORK_RUNNING };

struct stork_queue {
	enum stork_state state;
	u32 depth, flags, mode, used, peer;
	u8 data[64];
};

static DEFINE_MUTEX(stork_lock);
/* No two queues ever have the same handle, so no fixed number serves as one. */
static u32 stork_next_handle = 0x5000;
static unsigned int stork_limit = 16;
static bool stork_strict;

static noinline void stork_drained_while_running(void)
{
	WARN_ON(1);
}

static noinline void stork_tuned_twice(void)
{
	WARN_ON(1);
}

static long stork_create(struct xarray *queues, struct stork_create __user *user)
{
	struct stork_create arg;
	struct stork_queue *queue;

	if (copy_from_user(&arg, user, sizeof(arg)))
		return -EFAULT;
	if (arg.reserved || arg.flags & ~(STORK_ORDERED | STORK_LOSSY | STORK_STAMPED))
		return -EINVAL;
	if (!arg.depth || arg.depth > 64)
		return -ERANGE;
	queue = kzalloc(sizeof(*queue), GFP_KERNEL | __GFP_NOFAIL);
	queue->depth = arg.depth;
	queue->flags = arg.flags;
	arg.queue = stork_next_handle += 7;
	xa_store(queues, arg.queue, queue, GFP_KERNEL | __GFP_NOFAIL);
	return copy_to_user(user, &arg, sizeof(arg)) ? -EFAULT : 0;
}

static long stork_configure(struct xarray *queues, void __user *user)
{
	struct stork_configure arg;
	struct stork_queue *queue;

	if (copy_from_user(&arg, user, sizeof(arg)))
		return -EFAULT;
	if (arg.pad || arg.magic != STORK_MAGIC)
		return -EINVAL;
	queue = xa_load(queues, arg.queue);
	if (!queue)
		return -ENOENT;
	if (queue->state == STORK_RUNNING)
		return -EBUSY;
	if (arg.mode > 3 || arg.priority > 100)
		return -EINVAL;
	if (arg.mode == 3 && !(queue->flags & STORK_STAMPED))
		return -EOPNOTSUPP;
	queue->mode = arg.mode;
	queue->state = STORK_READY;
	return 0;
}

static long stork_transfer(struct xarray *queues, void __user *user, bool put)
{
	struct stork_transfer arg;
	struct stork_queue *queue;

	if (copy_from_user(&arg, user, sizeof(arg)))
		return -EFAULT;
	queue = xa_load(queues, arg.queue);
	if (!queue)
		return -ENOENT;
	if (queue->state != STORK_RUNNING)
		return -EPIPE;
	if (!arg.amount || arg.amount > sizeof(queue->data))
		return -EMSGSIZE;
	if (put) {
		if (queue->used + arg.amount > queue->depth) {
			if (!(queue->flags & STORK_LOSSY))
				return -ENOSPC;
			queue->used = 0;
		}
		if (copy_from_user(queue->data, u64_to_user_ptr(arg.where), arg.amount))
			return -EFAULT;
		queue->used += arg.amount;
		return 0;
	}
	if (arg.amount > queue->used)
		return -EAGAIN;
	if (copy_to_user(u64_to_user_ptr(arg.where), queue->data, arg.amount))
		return -EFAULT;
	queue->used -= arg.amount;
	if (queue->mode == 2 && !queue->used)
		stork_drained_while_running();
	return 0;
}

static long stork_link(struct xarray *queues, void __user *user)
{
	struct stork_queue *from, *to;
	struct stork_link arg;

	if (copy_from_user(&arg, user, sizeof(arg)))
		return -EFAULT;
	from = xa_load(queues, arg.from);
	if (!from)
		return -ENOENT;
	to = xa_load(queues, arg.to);
	if (!to)
		return -ENOENT;
	if (from == to)
		return -ELOOP;
	if (from->peer)
		return -EEXIST;
	if (stork_strict && from->mode != to->mode)
		return -EXDEV;
	from->peer = arg.to;
	return 0;
}

static long stork_control(struct xarray *queues, u32 __user *user, bool start)
{
	struct stork_queue *queue;
	u32 handle;

	if (get_user(handle, user))
		return -EFAULT;
	queue = xa_load(queues, handle);
	if (!queue)
		return -ENOENT;
	if (!start) {
		kfree(xa_erase(queues, handle));
		return 0;
	}
	if (queue->state != STORK_READY)
		return -EINVAL;
	queue->state = STORK_RUNNING;
	return 0;
}

static long stork_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = (void __user *)argument;
	struct xarray *queues = file->private_data;

	guard(mutex)(&stork_lock);
	switch (command) {
	case STORK_VERSION:
		return put_user(3, (u32 __user *)user);
	case STORK_CREATE:
		return stork_create(queues, user);
	case STORK_CONFIGURE:
		return stork_configure(queues, user);
	case STORK_START:
		return stork_control(queues, user, true);
	case STORK_DESTROY:
		return stork_control(queues, user, false);
	case STORK_PUT:
		return stork_transfer(queues, user, true);
	case STORK_GET:
		return stork_transfer(queues, user, false);
	case STORK_LINK:
		return stork_link(queues, user);
	}
	return -ENOTTY;
}

static int stork_open(struct inode *inode, struct file *file)
{
	file->private_data = kmalloc(sizeof(struct xarray), GFP_KERNEL | __GFP_NOFAIL);
	xa_init(file->private_data);
	return 0;
}

static int stork_release(struct inode *inode, struct file *file)
{
	struct stork_queue *queue;
	unsigned long handle;

	xa_for_each(file->private_data, handle, queue)
		kfree(queue);
	xa_destroy(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations stork_operations = {
	.owner = THIS_MODULE,
	.open = stork_open,
	.release = stork_release,
	.unlocked_ioctl = stork_ioctl,
};

static ssize_t limit_show(struct device *device, struct device_attribute *attribute, char *text)
{
	return sysfs_emit(text, "%u\n", stork_limit);
}

static ssize_t limit_store(struct device *device, struct device_attribute *attribute,
			   const char *text, size_t size)
{
	unsigned int limit;

	if (kstrtouint(text, 0, &limit))
		return -EINVAL;
	if (limit < 4 || limit > 1000)
		return -ERANGE;
	stork_limit = limit;
	return size;
}

static ssize_t policy_show(struct device *device, struct device_attribute *attribute, char *text)
{
	return sysfs_emit(text, "%s\n", stork_strict ? "strict" : "relaxed");
}

static ssize_t policy_store(struct device *device, struct device_attribute *attribute,
			    const char *text, size_t size)
{
	if (sysfs_streq(text, "strict"))
		stork_strict = true;
	else if (sysfs_streq(text, "relaxed"))
		stork_strict = false;
	else
		return -EINVAL;
	return size;
}

static DEVICE_ATTR_RW(limit);
static DEVICE_ATTR_RW(policy);
static struct attribute *stork_attrs[] = { &dev_attr_limit.attr, &dev_attr_policy.attr, NULL };
ATTRIBUTE_GROUPS(stork);

static struct miscdevice stork_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "stork",
	.fops = &stork_operations,
	.groups = stork_groups,
};

enum { STORK_CMD_ADD = 1, STORK_CMD_TUNE, STORK_CMD_DELETE };
enum { STORK_A_LANE = 1, STORK_A_NAME, STORK_A_RATE, STORK_A_MAX = STORK_A_RATE };
enum { STORK_RATE_LOW = 1, STORK_RATE_HIGH, STORK_RATE_MAX = STORK_RATE_HIGH };

static struct { bool present; u32 low, high; } stork_lanes[4];

static const struct nla_policy stork_rate_policy[] = {
	[STORK_RATE_LOW] = { .type = NLA_U32 },
	[STORK_RATE_HIGH] = NLA_POLICY_MAX(NLA_U32, 5000),
};

static const struct nla_policy stork_policy[] = {
	[STORK_A_LANE] = NLA_POLICY_MAX(NLA_U8, 3),
	[STORK_A_NAME] = { .type = NLA_NUL_STRING, .len = 15 },
	[STORK_A_RATE] = NLA_POLICY_NESTED(stork_rate_policy),
};

static int stork_add(struct sk_buff *request, struct genl_info *info)
{
	u8 lane;

	if (GENL_REQ_ATTR_CHECK(info, STORK_A_LANE) || GENL_REQ_ATTR_CHECK(info, STORK_A_NAME))
		return -EINVAL;
	lane = nla_get_u8(info->attrs[STORK_A_LANE]);
	if (stork_lanes[lane].present) {
		NL_SET_ERR_MSG_ATTR(info->extack, info->attrs[STORK_A_LANE], "the lane is taken");
		return -EEXIST;
	}
	stork_lanes[lane] = (typeof(stork_lanes[0])){ .present = true };
	return 0;
}

static int stork_tune(struct sk_buff *request, struct genl_info *info)
{
	struct nlattr *rate[STORK_RATE_MAX + 1], *nest = info->attrs[STORK_A_RATE];
	u32 low, high;
	u8 lane;

	if (GENL_REQ_ATTR_CHECK(info, STORK_A_LANE) || GENL_REQ_ATTR_CHECK(info, STORK_A_RATE))
		return -EINVAL;
	lane = nla_get_u8(info->attrs[STORK_A_LANE]);
	if (!stork_lanes[lane].present)
		return -ENOENT;
	nla_parse_nested(rate, STORK_RATE_MAX, nest, stork_rate_policy, info->extack);
	if (NL_REQ_ATTR_CHECK(info->extack, nest, rate, STORK_RATE_LOW) ||
	    NL_REQ_ATTR_CHECK(info->extack, nest, rate, STORK_RATE_HIGH))
		return -EINVAL;
	low = nla_get_u32(rate[STORK_RATE_LOW]);
	high = nla_get_u32(rate[STORK_RATE_HIGH]);
	if (low > high)
		return -ERANGE;
	if (stork_lanes[lane].high == 1234 && high < stork_lanes[lane].low)
		stork_tuned_twice();
	stork_lanes[lane].low = low;
	stork_lanes[lane].high = high;
	return 0;
}

static int stork_delete(struct sk_buff *request, struct genl_info *info)
{
	u8 lane;

	if (GENL_REQ_ATTR_CHECK(info, STORK_A_LANE))
		return -EINVAL;
	lane = nla_get_u8(info->attrs[STORK_A_LANE]);
	if (!stork_lanes[lane].present)
		return -ENOENT;
	stork_lanes[lane].present = false;
	return 0;
}

static const struct genl_small_ops stork_commands[] = {
	{ .cmd = STORK_CMD_ADD, .doit = stork_add },
	{ .cmd = STORK_CMD_TUNE, .doit = stork_tune },
	{ .cmd = STORK_CMD_DELETE, .doit = stork_delete },
};

static struct genl_family stork_family = {
	.name = "stork",
	.version = 1,
	.maxattr = STORK_A_MAX,
	.policy = stork_policy,
	.module = THIS_MODULE,
	.small_ops = stork_commands,
	.n_small_ops = ARRAY_SIZE(stork_commands),
};

static int __init stork_init(void)
{
	return misc_register(&stork_device) ?: genl_register_family(&stork_family);
}
module_init(stork_init);

MODULE_DESCRIPTION("A driver for trapline's tests to learn");
MODULE_LICENSE("Dual MIT/GPL");
