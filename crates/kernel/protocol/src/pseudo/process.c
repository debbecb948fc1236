#define __NR_pidfd_open 434
#define __NR_clone3 435
#define E2BIG 7

/* The child has memory of its own, and exits at once. */
static long syz_clone(long flags, u64 stack, u64 size, long parent_id, long child_id, long tls)
{
	return sys_forking(__NR_clone, flags & ~CLONE_VM, (stack + size) & ~15L, parent_id, child_id, tls);
}

static long syz_clone3(long given, u64 size)
{
	u64 words[32] = {0};

	if (size > sizeof(words))
		return -E2BIG;
	if (copy_in(words, given, size))
		return -EFAULT;
	words[0] &= ~(u64)CLONE_VM;
	return sys_forking(__NR_clone3, (long)words, size, 0, 0, 0);
}

/* Process 1 watches the calls, which must not be able to take its descriptors. */
static long syz_pidfd_open(long process, long flags)
{
	return (int)process == 1 ? -EPERM : sys(__NR_pidfd_open, process, flags);
}
