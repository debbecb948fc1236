/* A table of handlers behind one copy, handles from an array, and a file that a command makes. */
#include <kernel.h>

#define SLOTS 16

typedef struct {
	u32 line;
	char label[12];
} relay_open_t;

struct relay_tap {
	u32 line;
	int result;
};

struct relay_burst {
	u32 line;
	u32 many;
	u16 levels[];
};

enum {
	RELAY_OPEN = _IOWR('r', 0, relay_open_t),
	RELAY_TAP = _IOWR('r', 1, struct relay_tap),
	RELAY_BURST = _IOW('r', 0x40, struct relay_burst),
};
#define TAP_GAIN 0x7201
#define TAP_COUNT 0x7202

struct line {
	u32 generation;
	u32 gain;
};

static struct line *lines[SLOTS];
static u32 generations;

static struct line *line_of(u32 handle)
{
	u32 index = (handle & 0xff) - 1;

	return index < SLOTS ? lines[index] : NULL;
}

static long tap_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct line *line = file->private_data;
	u32 gain;

	if (cmd == TAP_COUNT)
		return put_user(line->gain, (u32 __user *)arg);
	if (cmd != TAP_GAIN)
		return -ENOTTY;
	if (get_user(gain, (u32 __user *)arg))
		return -EFAULT;
	if (gain >= 12)
		return -EINVAL;
	line->gain = gain;
	return 0;
}

static const struct file_operations tap_fops = { .unlocked_ioctl = tap_ioctl };

static int relay_open(void *data)
{
	relay_open_t *open = data;
	int i;

	if (strcmp(open->label, "left") && strcmp(open->label, "right"))
		return -EINVAL;
	for (i = 0; i < SLOTS; i++)
		if (!lines[i])
			break;
	if (i == SLOTS)
		return -ENOSPC;
	lines[i] = kzalloc(sizeof(struct line), 0);
	lines[i]->generation = ++generations;
	open->line = lines[i]->generation << 8 | (i + 1);
	return 0;
}

static int relay_tap(void *data)
{
	struct relay_tap *tap = data;
	int fd = get_unused_fd_flags(0);

	fd_install(fd, anon_inode_getfile("tap", &tap_fops, line_of(tap->line), 0));
	tap->result = fd;
	return 0;
}

static long relay_burst(struct relay_burst __user *user)
{
	struct relay_burst head, *burst;

	if (copy_from_user(&head, user, sizeof(head)))
		return -EFAULT;
	if (!line_of(head.line) || head.many > 5)
		return -EINVAL;
	burst = memdup_user(user, struct_size(burst, levels, head.many));
	kfree(burst);
	return 0;
}

#define HANDLER(command, function) [_IOC_NR(command)] = { command, function }

static const struct handler {
	unsigned int command;
	int (*function)(void *);
} handlers[] = {
	HANDLER(RELAY_OPEN, relay_open),
	HANDLER(RELAY_TAP, relay_tap),
};

static long relay_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	unsigned int nr = _IOC_NR(cmd), size = _IOC_SIZE(cmd);
	const struct handler *handler;
	char buffer[64];
	int ret;

	if (cmd == RELAY_BURST)
		return relay_burst((void __user *)arg);
	if (_IOC_TYPE(cmd) != 'r' || nr >= ARRAY_SIZE(handlers))
		return -ENOTTY;
	handler = &handlers[nr];
	if (size > sizeof(buffer) || copy_from_user(buffer, (void __user *)arg, size))
		return -EFAULT;
	ret = handler->function(buffer);
	if (!ret && copy_to_user((void __user *)arg, buffer, size))
		ret = -EFAULT;
	return ret;
}

const struct file_operations relay_fops = { .unlocked_ioctl = relay_ioctl };
