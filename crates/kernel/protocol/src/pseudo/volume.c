#define __NR_pwrite64 18
#define __NR_fchdir 81
#define __NR_mkdirat 258
#define __NR_mknodat 259
#define __NR_unlinkat 263
#define __NR_linkat 265
#define __NR_fallocate 285
#define __NR_statx 332
#define AT_FDCWD (-100)
#define AT_REMOVEDIR 0x200
#define AT_EMPTY_PATH 0x1000
#define AT_STATX_DONT_SYNC 0x4000
#define MOST_REPEATS 512
#define S_IFDIR 0x4000
#define S_IFREG 0x8000
#define S_IFLNK 0xa000
#define TRACED_REPEATS 4
/* Where a volume is mounted. Each starts with a file file0, a folder file1 with a file a, and a link file2. */
#define VOLUME "volume"

/* Makes it the working folder, so that every call on a name lands in it. Returns a descriptor of it. */
static long mount_volume(const char *source, const char *kind, long flags, long given)
{
	char options[TEXT_SIZE] = "";
	long error = append_options(options, kind, given);

	if (error || (error = mount_on_folder(source, VOLUME, kind, flags, options)))
		return error;
	return open_folder(VOLUME, 1);
}

/* Zero if the descriptor is not open. */
static u64 device_of(long fd)
{
	u64 status[32] = {0}; /* struct statx */

	sys(__NR_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, status);
	return status[17];
}

/* Closes what is open in the volume, leaves it and unmounts it. */
static long syz_unmount_volume(long root, long after)
{
	u64 device = device_of(root);
	long error;

	if ((error = sys(__NR_fchdir, root)) || (error = sys(__NR_chdir, "..")))
		return error;
	for (int fd = 3; fd < 32; fd++)
		if (device_of(fd) == device)
			sys(__NR_close, fd);
#if Agent
	restart_trace();
#endif
	return sys(__NR_umount2, VOLUME, 0);
}

/* The traces of all the repeats would not fit, so those of the last few are kept. */
static void begin_repeat(u64 left)
{
#if Agent
	if (left >= TRACED_REPEATS)
		restart_trace();
#endif
#if Keeper
	progress++;
#endif
}

/* For each of `count` numbered names: makes a file (0), a folder (1) or a link to file0 (2), or removes it (3). */
static long syz_fill_folder(long folder, u64 how, u64 count, u64 length)
{
	long result = 0;

	if (how > 3 || count > MOST_REPEATS || length > 255)
		return -EINVAL;
	for (u64 index = 0; index < count && (result >= 0 || how == 3); index++) {
		char name[TEXT_SIZE] = "";

		append_number(name, "n", index, "");
		for (u64 place = __builtin_strlen(name); place < length; place++)
			name[place] = 'x';
		begin_repeat(count - index);
		if (how == 0)
			result = sys(__NR_mknodat, folder, name, S_IFREG | 0777);
		else if (how == 1)
			result = sys(__NR_mkdirat, folder, name, 0777);
		else if (how == 2)
			result = sys(__NR_linkat, AT_FDCWD, "file0", folder, name);
		else if ((result = sys(__NR_unlinkat, folder, name)) < 0)
			result = sys(__NR_unlinkat, folder, name, AT_REMOVEDIR);
	}
	return result;
}

/* Writes `count` pieces that lie `stride` apart, or with a mode other than -1 passes them to fallocate. */
static long syz_fill_file(long fd, int mode, u64 count, u64 start, u64 stride, u64 length)
{
	char piece[4096] = "piece";
	long result = 0;

	if (count > MOST_REPEATS || length > sizeof(piece))
		return -EINVAL;
	for (u64 index = 0; index < count && result >= 0; index++, start += stride) {
		begin_repeat(count - index);
		if (mode == -1)
			result = sys(__NR_pwrite64, fd, piece, length, start);
		else
			result = sys(__NR_fallocate, fd, mode, start, length);
	}
	return result;
}
