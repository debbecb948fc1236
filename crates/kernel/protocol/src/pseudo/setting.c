#define O_NONBLOCK 0x800

/*
 * The path and the text come in one struct, so that a description can pair each file with its
 * values. The last argument is for a step.
 */
static long syz_write_setting(long setting, long after __attribute__((unused)))
{
	struct { u64 path, text, size; } given;
	char path[TEXT_SIZE] = "", text[TEXT_SIZE];
	long fd, result;

	if (copy_in(&given, setting, sizeof(given)))
		return -EFAULT;
	if (given.size > TEXT_SIZE)
		given.size = TEXT_SIZE;
	if ((result = append_given(path, given.path)) || (result = copy_in(text, given.text, given.size)))
		return result;
	if ((fd = sys(__NR_open, path, O_WRONLY | O_NONBLOCK)) < 0)
		return fd;
	result = sys(__NR_write, fd, text, given.size);
	sys(__NR_close, fd);
	return result;
}

/* Returns how many bytes there were, up to a few pages. */
static long syz_read_setting(long name, long after __attribute__((unused)))
{
	char path[TEXT_SIZE] = "", text[TEXT_SIZE];
	long fd, total = 0, result = append_given(path, name);

	if (result)
		return result;
	if ((fd = sys(__NR_open, path, O_RDONLY | O_NONBLOCK)) < 0)
		return fd;
	while (total < 8 * TEXT_SIZE && (result = sys(__NR_read, fd, text, sizeof(text))) > 0)
		total += result;
	sys(__NR_close, fd);
	return total ? total : result;
}
