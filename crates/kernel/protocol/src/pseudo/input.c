#define EV_ABS 3
#define EV_UINPUT 0x101
#define KDSKBMODE 0x4b45
#define K_OFF 4
#define MOST_ABILITIES 16
#define O_NOCTTY 0x100
#define UI_DEV_CREATE 0x5501
#define UI_DEV_SETUP 0x405c5503
#define UI_ABS_SETUP 0x401c5504
#define UI_SET_EVBIT 0x40045564
#define UI_BEGIN_FF_UPLOAD 0xc06855c8
#define UI_END_FF_UPLOAD 0x406855c9
#define UI_BEGIN_FF_ERASE 0xc00c55ca
#define UI_END_FF_ERASE 0x400c55cb
#define UI_GET_SYSNAME_32 0x8020552c
#define UI_FF_UPLOAD 1

/* Keys from any input device would otherwise reach SysRq, Ctrl-Alt-Del and the console's other commands. */
static void mute_keyboard(void)
{
	long console = sys(__NR_open, "/dev/tty0", O_RDWR | O_NOCTTY);

	sys(__NR_ioctl, console, KDSKBMODE, K_OFF);
	close_if_open(console);
	write_file("/proc/sys/kernel/sysrq", "0");
	write_file("/proc/sys/kernel/ctrl-alt-del", "0");
}

struct device_search {
	const char *prefix;
	char name[TEXT_SIZE];
};

/* Of two names, the newer ends in the larger number. */
static void keep_newest(long folder, const char *name, void *state)
{
	struct device_search *search = state;
	u64 length = __builtin_strlen(name), known = __builtin_strlen(search->name);
	u64 number = __builtin_strchr(name, '.') && length > 15 ? 15 : 0; /* Where that of a HID device starts */

	if (__builtin_strncmp(name, search->prefix, __builtin_strlen(search->prefix)))
		return;
	if (length > known || (length == known && __builtin_strcmp(name + number, search->name + number) > 0)) {
		search->name[0] = 0;
		append(search->name, name);
	}
}

/* Appends a slash and the newest device in that folder of sysfs. Returns its name, which is empty if there is none. */
static const char *append_newest(char *path, const char *prefix)
{
	struct device_search search = {prefix, ""};
	long folder = open_folder(path, 0);
	u64 start = __builtin_strlen(path) + 1;

	visit_folders(folder, keep_newest, &search);
	close_if_open(folder);
	append(path, "/");
	append(path, search.name);
	return path + start;
}

/* Opens the node, in `nodes`, of the newest device in a folder of sysfs. */
static long open_newest(char *path, const char *prefix, const char *nodes)
{
	const char *name = append_newest(path, prefix);
	char node[TEXT_SIZE] = "";

	append(node, nodes);
	append(node, name);
	return *name ? sys(__NR_open, node, O_RDWR | O_NONBLOCK) : -ENOENT;
}

/* A run of codes of one type of event. The limits are for EV_ABS. */
struct input_ability {
	u16 type, first, count, unused;
	int minimum, maximum, fuzz, flat;
};

static void add_input_ability(long fd, const struct input_ability *ability)
{
	/* By the type of event: how far its request is from UI_SET_EVBIT. */
	static const u8 requests[32] = {[1] = 1, 2, 3, 4, 9, [0x11] = 5, 6, [0x15] = 7};

	sys(__NR_ioctl, fd, UI_SET_EVBIT, ability->type);
	for (int code = ability->first; code < ability->first + ability->count % 32; code++) {
		int axis[7] = {code, 0, ability->minimum, ability->maximum, ability->fuzz, ability->flat, 1};

		if (ability->type == EV_ABS)
			sys(__NR_ioctl, fd, UI_ABS_SETUP, axis);
		else if (requests[ability->type % 32])
			sys(__NR_ioctl, fd, UI_SET_EVBIT + requests[ability->type % 32], code);
	}
}

/* Returns a descriptor of the new device's events, and that of uinput, if it is open, in `maker`. */
static long make_input_device(long given, u64 size, u32 effects, long *maker)
{
	struct { u16 id[4]; char name[80]; u32 effects; } setup = {{6, 1, 1, 1}, "trapline", effects};
	struct input_ability abilities[MOST_ABILITIES];
	char path[TEXT_SIZE] = "/sys/devices/virtual/input/";
	long error;

	if (size > sizeof(abilities))
		return -EINVAL;
	if (copy_in(abilities, given, size))
		return -EFAULT;
	if ((*maker = sys(__NR_open, "/dev/uinput", O_RDWR | (effects ? 0 : O_NONBLOCK))) < 0)
		return *maker;
#if !Agent
	mute_keyboard();
#endif
	for (u64 index = 0; index < size / sizeof(*abilities); index++)
		add_input_ability(*maker, &abilities[index]);
	if ((error = sys(__NR_ioctl, *maker, UI_DEV_SETUP, &setup)) || (error = sys(__NR_ioctl, *maker, UI_DEV_CREATE)))
		return error;
	sys(__NR_ioctl, *maker, UI_GET_SYSNAME_32, path + __builtin_strlen(path));
	return open_newest(path, "event", "/dev/input/");
}

/* Returns a descriptor of uinput, and writes one of the device's events. */
static long syz_open_uinput(long abilities, long size, long out)
{
	long maker = -1;
	int events = make_input_device(abilities, size, 0, &maker);

	if (events < 0) {
		close_if_open(maker);
		return events;
	}
	return copy_out(out, &events, sizeof(events)) ? -EFAULT : maker;
}

static void serve_effects(long fd)
{
	struct { long time[2]; u16 type, code; u32 request; } event;

	while (sys(__NR_read, fd, &event, sizeof(event)) > 0) {
		u32 request[26] = {event.request}, is_upload = event.code == UI_FF_UPLOAD;

		if (event.type != EV_UINPUT)
			continue;
		sys(__NR_ioctl, fd, is_upload ? UI_BEGIN_FF_UPLOAD : UI_BEGIN_FF_ERASE, request);
		sys(__NR_ioctl, fd, is_upload ? UI_END_FF_UPLOAD : UI_END_FF_ERASE, request);
	}
}

/*
 * Returns a descriptor of the events of a device that takes force-feedback effects. The kernel waits
 * 30 s for each to be accepted, and no signal ends that, so only the process that does so has uinput open.
 */
static long syz_open_force_feedback(long abilities, long size, long effects)
{
	long maker = -1, events = make_input_device(abilities, size, effects, &maker), started = 0;

	if (events >= 0)
		started = start_partner(serve_effects, maker);
	close_if_open(maker);
	return started < 0 ? started : events;
}
