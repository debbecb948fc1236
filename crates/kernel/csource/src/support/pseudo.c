/* In the place of a system call's number: a function that returns a result or a negative error. */
#define pseudo(function) ((long)function)

/* A fault only ends the copy. Returns 0 or -EFAULT. */
static long transfer(long to, long from, long size)
{
	long end = to + size;

	copying = 1;
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	copying = 0;
	return to == end ? 0 : -EFAULT;
}

static long copy_in(void *to, long from, long size)
{
	return transfer((long)to, from, size);
}

static long copy_out(long to, const void *from, long size)
{
	return transfer(to, (long)from, size);
}

#define sys_forking(...) enter64(&(struct call){__VA_ARGS__, .forks = 1})
