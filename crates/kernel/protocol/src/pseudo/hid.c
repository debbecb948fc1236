#define UHID_CREATE2 11
#define UHID_FOLDER "/sys/devices/virtual/misc/uhid"

/*
 * The kernel adds a device in deferred work, which is not traced. So it is kept from choosing the
 * driver there, and this call has the descriptor parsed. Appends the device's folder to `path`.
 */
static long add_hid_device(long fd, const void *request, long size, char *path)
{
	char before[TEXT_SIZE] = UHID_FOLDER;
	long result;

	append_newest(before, "0");
	write_file("/sys/bus/hid/drivers_autoprobe", "0");
	result = sys(__NR_write, fd, request, size);
	for (int tries = 0; result >= 0; tries++) {
		const char *name;

		nap(100);
		path[0] = 0;
		append(path, UHID_FOLDER);
		name = append_newest(path, "0");
#if Agent
		restart_trace();
#endif
		if (__builtin_strcmp(path, before) && write_at(AT_FDCWD, "/sys/bus/hid/drivers_probe", name) >= 0)
			break;
		if (tries == 50)
			result = -ENOENT;
	}
	write_file("/sys/bus/hid/drivers_autoprobe", "1");
	return result;
}

/* Returns a descriptor of uhid, and writes those of hidraw and of the events, each -1 if the device has none. */
static long syz_open_uhid(long id, long descriptor, u64 size, long out)
{
	struct { u32 type; char names[256]; u16 size, bus; u32 id[4]; u8 descriptor[4096]; } request = {UHID_CREATE2, "trapline", size};
	char raw[TEXT_SIZE] = "", input[TEXT_SIZE] = "";
	long fd, result;
	u32 given[3];
	int ends[2];

	if (size > sizeof(request.descriptor))
		return -EINVAL;
	if (copy_in(given, id, sizeof(given)) || copy_in(request.descriptor, descriptor, size))
		return -EFAULT;
	request.bus = given[0] & 0xfff;
	request.id[0] = given[1] & 0xffff;
	request.id[1] = given[2] & 0xffff;
	if ((fd = sys(__NR_open, "/dev/uhid", O_RDWR | O_NONBLOCK)) < 0)
		return fd;
#if !Agent
	mute_keyboard();
#endif
	if ((result = add_hid_device(fd, &request, sizeof(request), raw)) < 0) {
		sys(__NR_close, fd);
		return result;
	}
	append(input, raw);
	append(input, "/input");
	append_newest(input, "input");
	append(raw, "/hidraw");
	ends[0] = (result = open_newest(raw, "hidraw", "/dev/")) < 0 ? -1 : result;
	ends[1] = (result = open_newest(input, "event", "/dev/input/")) < 0 ? -1 : result;
	return copy_out(out, ends, sizeof(ends)) ? -EFAULT : fd;
}

/* Opens one of the newest device's files in debugfs. */
static long syz_open_hid_debug(long name, long after)
{
	char path[TEXT_SIZE] = "/sys/kernel/debug/hid";
	long error;

	append_newest(path, "0");
	append(path, "/");
	return (error = append_given(path, name)) ? error : sys(__NR_open, path, O_RDONLY | O_NONBLOCK);
}
