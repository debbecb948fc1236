#define __NR_read 0
#define EAGAIN 11
#define EFAULT 14
#define EINVAL 22
#define ENAMETOOLONG 36
#define TEXT_SIZE 1024

static void close_if_open(long fd)
{
	if (fd >= 0)
		sys(__NR_close, fd);
}

/* A text has TEXT_SIZE bytes of room. What does not fit is left out. */
static void append(char *text, const char *more)
{
	u64 length = __builtin_strlen(text), size = __builtin_strlen(more) + 1;

	if (length + size <= TEXT_SIZE)
		__builtin_memcpy(text + length, more, size);
}

static void append_number(char *text, const char *before, u32 number, const char *after)
{
	char room[12] = {0};

	append(text, before);
	append(text, digits(room + 11, number, 10));
	append(text, after);
}

/* Appends a string from the calls' memory. Returns 0 or an error, which leaves the text unusable. */
static long append_given(char *text, u64 from)
{
	for (u64 length = __builtin_strlen(text), size; length < TEXT_SIZE; length += size, from += size) {
		/* The string may end just before a page that is not mapped, so no piece crosses one. */
		size = 64 - from % 64;
		if (size > TEXT_SIZE - length)
			size = TEXT_SIZE - length;
		if (copy_in(text + length, from, size))
			return -EFAULT;
		if (__builtin_memchr(text + length, 0, size))
			return 0;
	}
	return -ENAMETOOLONG;
}
