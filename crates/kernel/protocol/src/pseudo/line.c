#define GSM_FCS_POLYNOMIAL 0xe0
#define GSM_SABM 0x3f
#define GSM_UIH 0xef
#define GSMIOC_GETCONF 0x804c4700
#define GSMIOC_SETCONF 0x404c4701
#define GSMIOC_GETFIRST 0x80044704
#define MOST_LINE_BYTES 256
#define TIOCSTI 0x5412
#define TIOCSETD 0x5423
#define TIOCSPTLCK 0x40045431
#define TIOCGPTPEER 0x5441

/* Returns a pseudo-terminal with that line discipline, and writes the descriptor of its other end. */
static long syz_open_line(int discipline, long out)
{
	long flags = O_RDWR | O_NOCTTY | O_NONBLOCK, opened = sys(__NR_open, "/dev/ptmx", flags), line, error;
	/*
	 * A task that exits lets go of its highest descriptors first. So the line is hung up before
	 * anything on top of it can wait, for half a minute, for its output to be taken.
	 */
	int master = sys(__NR_fcntl, opened, F_DUPFD, SPARE_DESCRIPTORS);

	close_if_open(opened);
	if (master < 0)
		return opened < 0 ? opened : master;
	sys(__NR_ioctl, master, TIOCSPTLCK, &(int){0});
	error = line = sys(__NR_ioctl, master, TIOCGPTPEER, flags);
	if (line >= 0 && !(error = sys(__NR_ioctl, line, TIOCSETD, &discipline)))
		error = copy_out(out, &master, sizeof(master));
	if (!error)
		return line;
	close_if_open(line);
	sys(__NR_close, master);
	return error;
}

/* What is written to the other end arrives in deferred work, which is not traced. */
static long feed_line(long line, const u8 *bytes, u64 size)
{
	long error = 0;

	for (u64 place = 0; place < size && !error; place++)
		error = sys(__NR_ioctl, line, TIOCSTI, bytes + place);
	return error;
}

/* Has the line discipline receive the bytes. */
static long syz_feed_line(long line, long given, u64 size)
{
	u8 bytes[MOST_LINE_BYTES];

	if (size > sizeof(bytes))
		return -EINVAL;
	return copy_in(bytes, given, size) ? -EFAULT : feed_line(line, bytes, size);
}

/* Frames it as the multiplexer is set to expect. */
static long feed_gsm(long line, u8 channel, int is_response, u8 control, const u8 *data, u8 size)
{
	u32 config[19]; /* struct gsm_config */
	long error = sys(__NR_ioctl, line, GSMIOC_GETCONF, config);
	u8 plain[MOST_LINE_BYTES], framed[2 * MOST_LINE_BYTES];
	int is_advanced, head, length = 0;

	if (error)
		return error;
	is_advanced = config[1];
	head = is_advanced ? 2 : 3;
	plain[0] = channel << 2 | (config[2] == !!is_response) << 1 | 1;
	plain[1] = control;
	plain[2] = size << 1 | 1;
	__builtin_memcpy(plain + head, data, size);
	plain[head + size] = ~reflected_crc(GSM_FCS_POLYNOMIAL, 0xff, plain, (control & ~0x10) == GSM_UIH ? head : head + size);
	framed[length++] = is_advanced ? 0x7e : 0xf9;
	for (int place = 0; place <= head + size; place++) {
		u8 byte = plain[place];
		int is_escaped = is_advanced && (byte == 0x7d || byte == 0x7e || (byte & 0x7d) == 0x11);

		if (is_escaped)
			framed[length++] = 0x7d;
		framed[length++] = is_escaped ? byte ^ 0x20 : byte;
	}
	framed[length++] = framed[0];
	return feed_line(line, framed, length);
}

static long syz_feed_gsm(long line, long channel, long is_response, long control, long given, u64 size, long after)
{
	u8 data[127];

	if (size > sizeof(data))
		return -EINVAL;
	return size && copy_in(data, given, size) ? -EFAULT : feed_gsm(line, channel, is_response, control, data, size);
}

/* Configures the multiplexer, has its peer open channels 0 and 1, and returns a descriptor of channel 1. */
static long syz_start_gsm(long line, long given)
{
	char path[TEXT_SIZE] = "";
	u32 config[19], first = 0;
	long error;

	if (copy_in(config, given, sizeof(config)))
		return -EFAULT;
	/* t1, t2 and n2. No signal ends a wait for the peer, so its tries are short and few. */
	config[3] = config[4] = 1;
	config[6] %= 3;
	if ((error = sys(__NR_ioctl, line, GSMIOC_SETCONF, config)) || (error = sys(__NR_ioctl, line, GSMIOC_GETFIRST, &first)))
		return error;
#if Agent
	/* Adding the devices of all the channels leaves no room for another trace. */
	restart_trace();
#endif
	for (int channel = 0; channel < 2; channel++)
		feed_gsm(line, channel, 0, GSM_SABM, (const u8 *)"", 0);
	append_number(path, "/dev/gsmtty", first, "");
	return sys(__NR_open, path, O_RDWR | O_NOCTTY | O_NONBLOCK);
}
