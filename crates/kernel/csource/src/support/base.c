typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef unsigned short be16;
typedef unsigned int be32;
typedef unsigned long be64;

#define htobe16(value) __builtin_bswap16(value)
#define htobe32(value) __builtin_bswap32(value)
#define htobe64(value) __builtin_bswap64(value)
#define be16toh(value) __builtin_bswap16(value)
#define be32toh(value) __builtin_bswap32(value)
#define be64toh(value) __builtin_bswap64(value)

long syscall(long number, ...);
int clone(int (*start)(void *), void *stack, int flags, void *argument, ...);
int dprintf(int fd, const char *format, ...);

static void quit(int status)
{
	syscall(__NR_exit_group, status);
	__builtin_trap();
}

static void nap(long microseconds)
{
	long time[2] = {microseconds / 1000000, microseconds % 1000000 * 1000};

	syscall(__NR_nanosleep, time, 0);
}

/* Writes a number so that it ends just before `end`, and returns its start. */
static char *digits(char *end, u64 value, int base)
{
	do
		*--end = "0123456789abcdef"[value % base];
	while (value /= base);
	return end;
}

static long write_text(int fd, const char *text)
{
	return syscall(__NR_write, fd, text, __builtin_strlen(text));
}

static void write_file(const char *path, const char *text)
{
	int fd = syscall(__NR_open, path, O_WRONLY);

	write_text(fd, text);
	syscall(__NR_close, fd);
}
