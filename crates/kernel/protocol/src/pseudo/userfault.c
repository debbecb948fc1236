#define __NR_userfaultfd 323
#define MAP_SHARED 0x1
#define UFFD_API 0xaa
#define UFFD_EVENT_PAGEFAULT 0x12
#define UFFD_EVENT_FORK 0x13
#define UFFD_PAGEFAULT_FLAG_WP 0x2
#define UFFD_PAGEFAULT_FLAG_MINOR 0x4
#define UFFDIO_API 0xc018aa3f
#define UFFDIO_REGISTER 0xc020aa00
#define UFFDIO_UNREGISTER 0x8010aa01
#define UFFDIO_WAKE 0x8010aa02
#define UFFDIO_COPY 0xc028aa03
#define UFFDIO_WRITEPROTECT 0xc018aa06
#define UFFDIO_CONTINUE 0xc020aa07

static void resolve_fault(long fd, u64 flags, u64 page)
{
	static _Alignas(4096) u8 blank[4096];
	u64 range[4] = {page, 4096}, filling[5] = {page, (u64)blank, 4096};
	long error;

	if (flags & UFFD_PAGEFAULT_FLAG_WP)
		error = sys(__NR_ioctl, fd, UFFDIO_WRITEPROTECT, range);
	else if (flags & UFFD_PAGEFAULT_FLAG_MINOR)
		error = sys(__NR_ioctl, fd, UFFDIO_CONTINUE, range);
	else
		error = sys(__NR_ioctl, fd, UFFDIO_COPY, filling);
	if (error) {
		sys(__NR_ioctl, fd, UFFDIO_UNREGISTER, range);
		sys(__NR_ioctl, fd, UFFDIO_WAKE, range);
	}
}

static void serve_faults(long fd)
{
	int waiting[2] = {fd, POLLIN}; /* struct pollfd */
	u64 message[4]; /* struct uffd_msg */
	long result;

	do {
		if ((result = sys(__NR_poll, waiting, 1, -1)) >= 0)
			result = sys(__NR_read, fd, message, sizeof(message));
		if (result > 0 && (u8)message[0] == UFFD_EVENT_PAGEFAULT)
			resolve_fault(fd, message[1], message[2] & ~4095UL);
		else if (result > 0 && (u8)message[0] == UFFD_EVENT_FORK)
			sys(__NR_close, (int)message[1]);
	} while (result >= 0 || result == -EAGAIN);
}

/* Maps an area afresh, registers it, and starts a process that resolves its faults and takes its events. */
static long syz_open_userfault(u64 area, u64 size, long is_shared, long features, long mode)
{
	u64 handshake[3] = {UFFD_API, features}, registration[4] = {area, size, mode};
	long flags = MAP_FIXED | MAP_ANONYMOUS | (is_shared ? MAP_SHARED : MAP_PRIVATE), fd, result;

	if (area < DATA_START || size > DATA_SIZE || area - DATA_START > DATA_SIZE - size)
		return -EFAULT;
	if ((result = sys(__NR_mmap, area, size, PROT_READ | PROT_WRITE, flags, -1)) < 0)
		return result;
	if ((fd = sys(__NR_userfaultfd, O_NONBLOCK)) < 0)
		return fd;
	if (!(result = sys(__NR_ioctl, fd, UFFDIO_API, handshake)) && !(result = sys(__NR_ioctl, fd, UFFDIO_REGISTER, registration)))
		result = start_partner(serve_faults, fd);
	if (result >= 0)
		return fd;
	sys(__NR_close, fd);
	return result;
}
