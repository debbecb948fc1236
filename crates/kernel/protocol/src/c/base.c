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

static long raw_syscall(long number, long arg1, long arg2, long arg3, long arg4, long arg5, long arg6)
{
	register long r10 asm("r10") = arg4, r8 asm("r8") = arg5, r9 asm("r9") = arg6;

	asm volatile("syscall" : "+a"(number)
		     : "D"(arg1), "S"(arg2), "d"(arg3), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory", "cc");
	return number;
}

#define sys_padded(number, a, b, c, d, e, f, ...) \
	raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* As syscall(), but an error comes back negated, and arguments that are left out are zero. */
#define sys(...) sys_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

#if Agent
#define syscall sys
#else
long syscall(long number, ...);
int clone(int (*start)(void *), void *stack, int flags, void *argument, ...);
int dprintf(int fd, const char *format, ...);
#endif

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
