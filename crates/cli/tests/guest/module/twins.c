// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/twins: bugs that are all inlined into one function. */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

static int *nothing;

static __always_inline long twins_get(unsigned int cmd)
{
	WARN_ON(cmd == 0xf201); /* first */
	return 0;
}

static __always_inline long twins_set(unsigned int cmd)
{
	WARN_ON(cmd == 0xf202); /* second */
	return 0;
}

static __always_inline long twins_load(void)
{
	return *READ_ONCE(nothing);
}

static __always_inline long twins_store(void)
{
	*READ_ONCE(nothing) = 1;
	return 0;
}

static long twins_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	/* A fuzzer strays outside the described commands, so these need a value too. */
	if (cmd == 0xf203 && arg == 0x7a11ed01)
		return twins_load();
	if (cmd == 0xf204 && arg == 0x7a11ed01)
		return twins_store();
	return twins_get(cmd) + twins_set(cmd);
}

static const struct file_operations twins_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = twins_ioctl,
};

static struct miscdevice twins_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "twins",
	.fops = &twins_fops,
};
module_misc_device(twins_device);

MODULE_DESCRIPTION("A module for trapline's tests");
MODULE_LICENSE("Dual MIT/GPL");
