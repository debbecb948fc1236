/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface of /dev/canary. The values that set off its bugs are not here. */
#ifndef _TRAPLINE_CANARY_H
#define _TRAPLINE_CANARY_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CANARY_MAX_SIZE		255
#define CANARY_MAX_DIGIT	7
#define CANARY_MAX_ITEMS	4
#define CANARY_MAX_STEPS	2048

#define CANARY_FLAG_ORDERED	0x1
#define CANARY_FLAG_SPREAD	0x2
#define CANARY_FLAG_QUIET	0x4

#define CANARY_ITEM_SKIP	0
#define CANARY_ITEM_POINT	1
#define CANARY_ITEM_SPAN	2

struct canary_span {
	__u16 start;
	__u16 end;
};

struct canary_item {
	__u32 kind;
	struct canary_span span;
};

struct canary_request {
	__u32 flags;
	__u32 count;
	/* The address of @count struct canary_item. */
	__aligned_u64 items;
};

#define CANARY_IOCTL_TYPE	0xcb

#define CANARY_WARN	_IO(CANARY_IOCTL_TYPE, 1)
#define CANARY_RESIZE	_IO(CANARY_IOCTL_TYPE, 2)
#define CANARY_ARM	_IO(CANARY_IOCTL_TYPE, 3)
#define CANARY_FIRE	_IO(CANARY_IOCTL_TYPE, 4)
#define CANARY_DIAL	_IO(CANARY_IOCTL_TYPE, 5)
#define CANARY_MAGIC32	_IO(CANARY_IOCTL_TYPE, 6)
#define CANARY_MAGIC64	_IOW(CANARY_IOCTL_TYPE, 7, __u64)
#define CANARY_SUBMIT	_IOW(CANARY_IOCTL_TYPE, 8, struct canary_request)
#define CANARY_COMPAT	_IO(CANARY_IOCTL_TYPE, 9)
#define CANARY_ALLOC	_IO(CANARY_IOCTL_TYPE, 10)
#define CANARY_FREE	_IO(CANARY_IOCTL_TYPE, 11)
#define CANARY_PEEK	_IO(CANARY_IOCTL_TYPE, 12)
#define CANARY_SCRATCH	_IO(CANARY_IOCTL_TYPE, 13)
#define CANARY_SLEEP	_IO(CANARY_IOCTL_TYPE, 14)
#define CANARY_SPIN	_IO(CANARY_IOCTL_TYPE, 15)
/* Takes an extra path in the given percentage of calls, and then returns 1. */
#define CANARY_LUCKY	_IO(CANARY_IOCTL_TYPE, 16)
/* Hands its flags to a workqueue that is annotated for remote coverage. */
#define CANARY_DEFER	_IO(CANARY_IOCTL_TYPE, 17)
#define CANARY_LABEL	_IO(CANARY_IOCTL_TYPE, 18)
#define CANARY_COUNT	_IO(CANARY_IOCTL_TYPE, 19)

#endif
