#define __NR_read 0
#define KMEMLEAK "/sys/kernel/debug/kmemleak"
#define MOST_LEAKS 32

unsigned long strtoul(const char *text, char **end, int base);

/* The text lasts until the next call. */
static char *read_whole_file(const char *path)
{
	static char text[1 << 20];
	long fd = syscall(__NR_open, path, O_RDONLY), length = 0, more;

	while ((more = syscall(__NR_read, fd, text + length, sizeof(text) - 1 - length)) > 0)
		length += more;
	syscall(__NR_close, fd);
	text[length] = 0;
	return text;
}

static u64 number_after(const char *text, const char *label)
{
	const char *found = __builtin_strstr(text, label);

	return found ? strtoul(found + __builtin_strlen(label), 0, 10) : 0;
}

/* Prints what kmemleak lists of the objects that were allocated since then, and counts them. */
static int print_leaks(u64 jiffies)
{
	char *object = read_whole_file(KMEMLEAK), *end;
	int count = 0;

	for (; object && *object && count < MOST_LEAKS; object = end ? end + 1 : 0) {
		end = __builtin_strstr(object, "\nunreferenced object ");
		if (end)
			*end = 0;
		if (number_after(object, ", jiffies ") >= jiffies) {
			dprintf(1, "BUG: memory leak\n%s\n\n", object);
			count++;
		}
	}
	return count;
}

/* Returns in a child. Once that has ended, the parent exits with 1 if it has leaked memory. */
static void watch_for_leaks(void)
{
	u64 began = number_after(read_whole_file("/proc/timer_list"), "jiffies: ");
	int control;

	mount_if_missing("debugfs", "/sys/kernel/debug", DEBUGFS_MAGIC, "");
	control = syscall(__NR_open, KMEMLEAK, O_WRONLY);
	if (write_text(control, "scan=off") < 0) {
		write_text(2, "kmemleak does not run: boot with kmemleak=on\n");
		quit(2);
	}
	syscall(__NR_close, control);
	if (syscall(__NR_fork) == 0)
		return;
	syscall(__NR_wait4, -1, 0, 0, 0);
	nap(700000);
	/* New tasks clear the child's kernel stack, which may still point to what it leaked. */
	for (int task = 0; task < 2; task++)
		if (syscall(__NR_fork) == 0)
			quit(0);
	while (syscall(__NR_wait4, -1, 0, 0, 0) > 0)
		continue;
	/* An object is listed once it is five seconds old, and two scans have seen it unchanged. */
	write_file(KMEMLEAK, "scan");
	nap(4400000);
	write_file(KMEMLEAK, "scan");
	quit(print_leaks(began) > 0);
}

static void watch_for_races(void)
{
	mount_if_missing("debugfs", "/sys/kernel/debug", DEBUGFS_MAGIC, "");
	write_file("/sys/kernel/debug/kcsan", "on");
}
