// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/lark: a driver with an old bug, for changes to be made to. */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

static int count;

static noinline long lark_old(void)
{
	WARN_ON(!READ_ONCE(count));
	return 0;
}

static long lark_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	if (cmd == 0x1a01)
		return lark_old();
	/* More commands. */
	return 0;
}

static const struct file_operations lark_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = lark_ioctl,
};

static struct miscdevice lark_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "lark",
	.fops = &lark_operations,
};
module_misc_device(lark_device);

MODULE_DESCRIPTION("A test driver");
MODULE_LICENSE("Dual MIT/GPL");
