// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A module that nothing describes: a device, a generic netlink family and a sysfs file. */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <net/genetlink.h>

struct wren_song {
	__u32 pitch;
	__u32 reserved;
};

#define WREN_SING _IOW('w', 1, struct wren_song)

enum { WREN_ATTR_UNSPEC, WREN_ATTR_PERCH, WREN_ATTR_COUNT };
enum { WREN_CMD_UNSPEC, WREN_CMD_LAND };

static unsigned int volume;

static long wren_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct wren_song song;

	if (cmd != WREN_SING)
		return -ENOTTY;
	if (copy_from_user(&song, (void __user *)arg, sizeof(song)))
		return -EFAULT;
	if (song.reserved)
		return -EINVAL;
	return READ_ONCE(volume); /* sings */
}

static ssize_t volume_show(struct device *device, struct device_attribute *attribute, char *text)
{
	return sysfs_emit(text, "%u\n", READ_ONCE(volume));
}

static ssize_t volume_store(struct device *device, struct device_attribute *attribute,
			    const char *text, size_t size)
{
	unsigned int value;

	if (kstrtouint(text, 10, &value))
		return -EINVAL;
	WRITE_ONCE(volume, value & 0xff); /* stores */
	return size;
}
static DEVICE_ATTR_RW(volume);

static struct attribute *wren_attrs[] = {&dev_attr_volume.attr, NULL};
ATTRIBUTE_GROUPS(wren);

static int wren_land(struct sk_buff *request, struct genl_info *info)
{
	if (!info->attrs[WREN_ATTR_PERCH])
		return -EINVAL;
	WRITE_ONCE(volume, nla_get_u8(info->attrs[WREN_ATTR_PERCH])); /* lands */
	return 0;
}

static const struct nla_policy wren_policy[WREN_ATTR_COUNT] = {
	[WREN_ATTR_PERCH] = NLA_POLICY_RANGE(NLA_U8, 40, 42),
};

static const struct genl_small_ops wren_ops[] = {{.cmd = WREN_CMD_LAND, .doit = wren_land}};

/* It has no .netnsok, so it exists only in the first network namespace. */
static struct genl_family wren_family = {
	.name = "wren",
	.version = 1,
	.maxattr = WREN_ATTR_COUNT - 1,
	.policy = wren_policy,
	.small_ops = wren_ops,
	.n_small_ops = ARRAY_SIZE(wren_ops),
	.module = THIS_MODULE,
};

static const struct file_operations wren_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = wren_ioctl,
};

static struct miscdevice wren_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "wren",
	.fops = &wren_fops,
	.groups = wren_groups,
};

static int __init wren_init(void)
{
	return misc_register(&wren_device) ?: genl_register_family(&wren_family);
}
module_init(wren_init);

MODULE_DESCRIPTION("A module for trapline's tests");
MODULE_LICENSE("Dual MIT/GPL");
