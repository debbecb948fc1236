// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/canary: a driver with planted bugs, which shows whether a fuzzer works.
 * Anyone who can open it can crash the kernel, so it belongs in test guests only.
 *
 * Each bug has a noinline function of its own, so that each gets its own title.
 * What a bug depends on is kept in the open file, so one program is enough to
 * set it off, whatever ran before.
 *
 * Copyright the trapline contributors
 *
 * This program is free software; you can redistribute it and/or modify it under
 * the terms of the GNU General Public License, version 2, as published by the
 * Free Software Foundation. It comes with no warranty; see the file COPYING.
 */

#include <linux/atomic.h>
#include <linux/compat.h>
#include <linux/fs.h>
#include <linux/kcov.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/timex.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

#include "canary.h"

#define CANARY_BUFFER_SIZE 64
/* In no header and no description: only the comparisons below give it away. */
#define CANARY_UNLISTED _IO(CANARY_IOCTL_TYPE, 0x9d)

struct canary {
	struct work_struct work;
	/* What the work is given, and what it makes of it. The handle's type varies by release. */
	typeof(kcov_common_handle()) work_handle;
	unsigned long work_flags;
	unsigned int work_result;

	/* Should be guarded, and is not. */
	unsigned long count;

	/* Guards the fields below, so that only the planted bugs exist. */
	struct mutex lock;
	bool armed;
	int *target;
	unsigned int digits_right;
	u8 *buffer;
	bool buffer_freed;
	u8 *label;
	unsigned int luck;
};

static noinline long canary_warn(void)
{
	WARN_ON(1);
	return 0;
}

static noinline long canary_resize(unsigned long size)
{
	if (size > CANARY_MAX_SIZE)
		return -EINVAL;
	BUG_ON(size >= 160 && size < 224);
	return 0;
}

/* Arming never sets the target. */
static noinline long canary_fire(struct canary *canary)
{
	if (!canary->armed)
		return -EAGAIN;
	return READ_ONCE(*canary->target);
}

/*
 * A combination lock. Each case is code of its own, so each right digit is new
 * coverage; a table of digits would give a fuzzer nothing to follow.
 */
static noinline long canary_dial(struct canary *canary, unsigned long digit)
{
	switch (canary->digits_right) {
	case 0:
		if (digit != 3)
			break;
		canary->digits_right = 1;
		return 1;
	case 1:
		if (digit != 6)
			break;
		canary->digits_right = 2;
		return 2;
	case 2:
		if (digit != 1)
			break;
		canary->digits_right = 3;
		return 3;
	case 3:
		if (digit != 4)
			break;
		canary->digits_right = 4;
		return 4;
	case 4:
		if (digit != 2)
			break;
		panic("canary: the lock is open");
	}
	canary->digits_right = 0;
	return -EINVAL;
}

static noinline long canary_magic32(u32 value)
{
	WARN_ON(value == 0x5ca1ab1e);
	return 0;
}

static noinline long canary_magic64(const u64 __user *from)
{
	u64 value;

	if (get_user(value, from))
		return -EFAULT;
	if (value != 0x7e57ca9a27b1d5edULL)
		return 0;
	/* The value is no canonical address, so this reads nothing. */
	return READ_ONCE(*(u8 *)(unsigned long)value);
}

/* Forgets that a span may be empty. */
static noinline long canary_spread(const struct canary_item *items, u32 count)
{
	unsigned int length = items[count - 1].span.end - items[count - 1].span.start;

	return CANARY_MAX_SIZE / length;
}

static noinline long canary_submit(const struct canary_request __user *from)
{
	struct canary_item items[CANARY_MAX_ITEMS];
	struct canary_request request;
	const struct canary_item *last;

	if (copy_from_user(&request, from, sizeof(request)))
		return -EFAULT;
	if (request.count < 2 || request.count > CANARY_MAX_ITEMS)
		return -EINVAL;
	if (copy_from_user(items, u64_to_user_ptr(request.items),
			   request.count * sizeof(items[0])))
		return -EFAULT;

	last = &items[request.count - 1];
	if (!(request.flags & CANARY_FLAG_SPREAD))
		return 0;
	if (items[0].kind != CANARY_ITEM_POINT)
		return -ENOENT;
	if (last->kind != CANARY_ITEM_SPAN)
		return -EOPNOTSUPP;
	if (last->span.start == 0)
		return -ERANGE;
	return canary_spread(items, request.count);
}

static long canary_alloc(struct canary *canary)
{
	u8 *buffer;

	if (canary->buffer && !canary->buffer_freed)
		return -EEXIST;
	buffer = kzalloc(CANARY_BUFFER_SIZE, GFP_KERNEL);
	if (!buffer)
		return -ENOMEM;
	canary->buffer = buffer;
	canary->buffer_freed = false;
	return 0;
}

static long canary_free(struct canary *canary)
{
	if (!canary->buffer || canary->buffer_freed)
		return -ENOENT;
	kfree(canary->buffer);
	canary->buffer_freed = true;
	return 0;
}

/* Only reads, and drops what it read, so nothing but KASAN notices. */
static noinline long canary_peek(struct canary *canary)
{
	if (!canary->buffer)
		return -ENOENT;
	(void)READ_ONCE(canary->buffer[0]);
	return 0;
}

/* Does not free the label that it replaces, which only kmemleak notices. */
static noinline long canary_label(struct canary *canary, u8 letter)
{
	u8 *label = kmalloc(CANARY_BUFFER_SIZE, GFP_KERNEL);

	if (!label)
		return -ENOMEM;
	memset(label, letter, CANARY_BUFFER_SIZE);
	canary->label = label;
	return 0;
}

/* Takes no lock, which only KCSAN notices. The barrier keeps each step an access of its own. */
static noinline long canary_count(struct canary *canary, unsigned long steps)
{
	if (steps > CANARY_MAX_STEPS)
		return -EINVAL;
	while (steps--) {
		canary->count++;
		barrier();
	}
	return 0;
}

/* Does not check that the allocation succeeded. */
static noinline long canary_scratch(void)
{
	u8 *scratch = kmalloc(CANARY_BUFFER_SIZE, GFP_KERNEL);

	WRITE_ONCE(scratch[0], 0);
	kfree(scratch);
	return 0;
}

/* A hang costs many seconds, so both hide behind values that chance will not hit. */
static noinline long canary_sleep(u32 value)
{
	while (value == 0x0dd5ee9a) {
		set_current_state(TASK_UNINTERRUPTIBLE);
		schedule();
	}
	return 0;
}

static noinline long canary_spin(u32 value)
{
	while (value == 0x4e7e2e9d)
		cpu_relax();
	return 0;
}

/* Always runs the same blocks: the volatile accesses keep the compiler from merging them. */
static noinline long canary_lucky_path(struct canary *canary)
{
	WRITE_ONCE(canary->luck, 1);
	if (READ_ONCE(canary->luck) == 1)
		WRITE_ONCE(canary->luck, 2);
	if (READ_ONCE(canary->luck) == 2)
		WRITE_ONCE(canary->luck, 3);
	if (READ_ONCE(canary->luck) == 3)
		WRITE_ONCE(canary->luck, 4);
	return 1;
}

/*
 * get_random_u32() refills a batch now and then, which would be a second source
 * of unsteady coverage. Hashing a counter and the clock always takes one path.
 */
static noinline long canary_lucky(struct canary *canary, unsigned long percent)
{
	static const siphash_key_t key = { { 1, 2 } };
	static atomic64_t rolls;
	u32 roll = siphash_2u64(atomic64_inc_return(&rolls), rdtsc(), &key);

	if (reciprocal_scale(roll, 100) < percent)
		return canary_lucky_path(canary);
	return 0;
}

/* Runs only in a kernel thread. Each flag has a block of its own. */
static noinline void canary_deferred(struct canary *canary, unsigned long flags)
{
	if (flags & CANARY_FLAG_ORDERED)
		WRITE_ONCE(canary->work_result, 1);
	if (flags & CANARY_FLAG_SPREAD)
		WRITE_ONCE(canary->work_result, 2);
	if (flags & CANARY_FLAG_QUIET)
		WRITE_ONCE(canary->work_result, 3);
}

static void canary_work(struct work_struct *work)
{
	struct canary *canary = container_of(work, struct canary, work);

	kcov_remote_start_common(data_race(canary->work_handle));
	canary_deferred(canary, READ_ONCE(canary->work_flags));
	kcov_remote_stop();
}

static noinline long canary_defer(struct canary *canary, unsigned long flags)
{
	data_race(canary->work_handle = kcov_common_handle());
	WRITE_ONCE(canary->work_flags, flags);
	schedule_work(&canary->work);
	return 0;
}

static noinline long canary_unlisted(struct canary *canary)
{
	return READ_ONCE(canary->armed) ? 2 : 1;
}

static long canary_locked_ioctl(struct canary *canary, unsigned int cmd, unsigned long arg)
{
	switch (cmd) {
	case CANARY_ARM:
		canary->armed = true;
		return 0;
	case CANARY_FIRE:
		return canary_fire(canary);
	case CANARY_DIAL:
		return canary_dial(canary, arg);
	case CANARY_ALLOC:
		return canary_alloc(canary);
	case CANARY_FREE:
		return canary_free(canary);
	case CANARY_PEEK:
		return canary_peek(canary);
	case CANARY_LABEL:
		return canary_label(canary, arg);
	case CANARY_LUCKY:
		return canary_lucky(canary, arg);
	case CANARY_UNLISTED:
		return canary_unlisted(canary);
	}
	return -ENOTTY;
}

static long canary_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct canary *canary = file->private_data;
	long result;

	switch (cmd) {
	case CANARY_WARN:
		return canary_warn();
	case CANARY_RESIZE:
		return canary_resize(arg);
	case CANARY_MAGIC32:
		return canary_magic32(arg);
	case CANARY_MAGIC64:
		return canary_magic64((void __user *)arg);
	case CANARY_SUBMIT:
		return canary_submit((void __user *)arg);
	case CANARY_COMPAT:
		return 0;
	case CANARY_SCRATCH:
		return canary_scratch();
	case CANARY_SLEEP:
		return canary_sleep(arg);
	case CANARY_SPIN:
		return canary_spin(arg);
	case CANARY_DEFER:
		return canary_defer(canary, arg);
	case CANARY_COUNT:
		return canary_count(canary, arg);
	}

	if (mutex_lock_killable(&canary->lock))
		return -EINTR;
	result = canary_locked_ioctl(canary, cmd, arg);
	mutex_unlock(&canary->lock);
	return result;
}

#ifdef CONFIG_COMPAT
static noinline long canary_compat(void)
{
	WARN_ON(1);
	return 0;
}

static long canary_compat_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	if (cmd == CANARY_COMPAT)
		return canary_compat();
	return canary_ioctl(file, cmd, (unsigned long)compat_ptr(arg));
}
#endif

static int canary_open(struct inode *inode, struct file *file)
{
	struct canary *canary = kzalloc(sizeof(*canary), GFP_KERNEL);

	if (!canary)
		return -ENOMEM;
	mutex_init(&canary->lock);
	INIT_WORK(&canary->work, canary_work);
	file->private_data = canary;
	return 0;
}

static int canary_release(struct inode *inode, struct file *file)
{
	struct canary *canary = file->private_data;

	cancel_work_sync(&canary->work);
	canary_free(canary);
	kfree(canary->label);
	kfree(canary);
	return 0;
}

static const struct file_operations canary_fops = {
	.owner = THIS_MODULE,
	.open = canary_open,
	.release = canary_release,
	.unlocked_ioctl = canary_ioctl,
#ifdef CONFIG_COMPAT
	.compat_ioctl = canary_compat_ioctl,
#endif
};

static struct miscdevice canary_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "canary",
	.fops = &canary_fops,
	.mode = 0666,
};
builtin_misc_device(canary_device);

MODULE_DESCRIPTION("Planted bugs for testing fuzzers");
MODULE_LICENSE("GPL");
