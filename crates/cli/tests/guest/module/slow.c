// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/slow: commands that take five seconds, and are no hangs. */

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/jiffies.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

static long slow_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	unsigned long end = jiffies + 5 * HZ;

	if (cmd == 0xf301)
		msleep(5000);
	if (cmd == 0xf302)
		mdelay(5000);
	while (cmd == 0xf303 && time_before(jiffies, end))
		cpu_relax();
	return 0;
}

static const struct file_operations slow_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = slow_ioctl,
};

static struct miscdevice slow_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "slow",
	.fops = &slow_fops,
};
module_misc_device(slow_device);

MODULE_DESCRIPTION("A module for trapline's tests");
MODULE_LICENSE("Dual MIT/GPL");
