// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/finch: a loadable module with code to reach, code to miss and two bugs. */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>

static int answer;
module_param(answer, int, 0);

static noinline long finch_reached(void)
{
	return READ_ONCE(answer); /* reached */
}

/* In a section of its own. */
static noinline __section(".text.rare") long finch_rare(void)
{
	return READ_ONCE(answer) + 1; /* rare */
}

static __always_inline void finch_check(unsigned long value)
{
	WARN_ON(value == 7); /* warns */
}

static noinline long finch_missed(unsigned long value)
{
	finch_check(value); /* missed */
	return 0;
}

static DEFINE_MUTEX(finch_seed);
static DEFINE_MUTEX(finch_water);

static noinline long finch_lock_both(struct mutex *first, struct mutex *second)
{
	mutex_lock(first);
	mutex_lock(second); /* locks */
	mutex_unlock(second);
	mutex_unlock(first);
	return 0;
}

static long finch_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	/* A fuzzer strays outside the described commands, so the rest need the parameter. */
	if (cmd > 0xf102 && !READ_ONCE(answer))
		return -EPERM;

	switch (cmd) {
	case 0xf101:
		return finch_reached();
	case 0xf102:
		return finch_rare();
	case 0xf103:
		return finch_missed(arg);
	case 0xf104:
		finch_lock_both(&finch_seed, &finch_water);
		return finch_lock_both(&finch_water, &finch_seed);
	}
	return -ENOTTY;
}

static const struct file_operations finch_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = finch_ioctl,
};

static struct miscdevice finch_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "finch",
	.fops = &finch_fops,
};
module_misc_device(finch_device);

MODULE_DESCRIPTION("A module for trapline's tests");
MODULE_LICENSE("Dual MIT/GPL");
