#define __NR_lseek 8
#define __NR_pread64 17
#define BLKFLSBUF 0x1261
/* Far larger than the file systems on it, so that they can grow. Blank parts take no memory. */
#define DISK_BYTES 0x8000000
/* The program's last disk: its file in memory, and its loop device. */
#define DISK_FILE 50
#define DISK_DEVICE 51
#define DISK_PATH "/proc/self/fd/51"
/* No description names these devices, so no call writes to one while it is mounted. */
#define FIRST_DISK_LOOP 200
#define LOOP_CTL_ADD 0x4c80
#define MOST_DAMAGE 16
#define MOST_SCANNED_PAGES 256
#define O_EXCL 0x80
#define SEEK_DATA 3

/* Changes up to four bytes, in one of the 16-byte rows of a disk that are not blank. */
struct damage {
	u32 row, value;
	u8 column, width, is_added, unused;
};

/* Returns how many rows are not blank, and for each of `rows` that is among them its offset. */
static u32 find_rows(long file, const u32 *rows, long *offsets, u64 count)
{
	u64 page[512];
	u32 found = 0;
	long place = 0;

	for (int pages = 0; pages < MOST_SCANNED_PAGES; pages++, place += sizeof(page)) {
		if ((place = sys(__NR_lseek, file, place, SEEK_DATA)) < 0 ||
		    sys(__NR_pread64, file, page, sizeof(page), place) != sizeof(page))
			break;
		for (int word = 0; word < 512; word += 2) {
			if (page[word] == page[word + 1] && (page[word] == 0 || page[word] == ~0UL))
				continue;
			for (u64 index = 0; index < count; index++)
				if (rows[index] == found)
					offsets[index] = place + 8 * word;
			found++;
		}
	}
	return found;
}

static long damage_disk(long file, long given, u64 count)
{
	struct damage damage[MOST_DAMAGE];
	long offsets[MOST_DAMAGE] = {0};
	u32 rows[MOST_DAMAGE] = {0}, total;

	if (count > MOST_DAMAGE)
		return -EINVAL;
	if (count && copy_in(damage, given, count * sizeof(*damage)))
		return -EFAULT;
	if (!count || !(total = find_rows(file, rows, offsets, 0)))
		return 0;
	for (u64 index = 0; index < count; index++)
		rows[index] = damage[index].row % total;
	find_rows(file, rows, offsets, count);
	for (u64 index = 0; index < count; index++) {
		long place = offsets[index] + damage[index].column % 16, width = (damage[index].width + 3) % 4 + 1;
		u32 value = 0;

		if (damage[index].is_added)
			sys(__NR_pread64, file, &value, width, place);
		value += damage[index].value;
		sys(__NR_pwrite64, file, &value, width, place);
	}
	return 0;
}

static long attach_disk(long file)
{
	long control = sys(__NR_open, "/dev/loop-control", O_RDWR), device = control;

	if (control < 0)
		return control;
	for (int number = FIRST_DISK_LOOP; number < FIRST_DISK_LOOP + 8; number++) {
		char path[TEXT_SIZE] = "";

		append_number(path, "/dev/loop", number, "");
		sys(__NR_ioctl, control, LOOP_CTL_ADD, number);
		if ((device = bind_loop(path, file, 0)) >= 0)
			break;
	}
	sys(__NR_close, control);
	if (device < 0)
		return device;
	sys(__NR_dup2, file, DISK_FILE);
	sys(__NR_dup2, device, DISK_DEVICE);
	return sys(__NR_close, device);
}

/* Has `format` write a file system, damages that, and mounts it as a volume. */
static long mount_new_disk(long (*format)(long, const void *), const void *layout, long type, long flags,
			   long options, long damage, long count)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type), file;

	if (error)
		return error;
	if ((file = make_image_file(format, layout)) < 0)
		return file;
	if (!(error = damage_disk(file, damage, count)))
		error = attach_disk(file);
	sys(__NR_close, file);
	return error ? error : mount_volume(DISK_PATH, kind, flags, options);
}

/* Mounts the last disk again, with all that was written to it, after damaging it. */
static long syz_mount_disk_again(long type, long flags, long options, long damage, long count, long after)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type), alone;

	if (error)
		return error;
	/* This fails while it is mounted. No file system need live through changes behind its back. */
	if ((alone = sys(__NR_open, DISK_PATH, O_RDONLY | O_EXCL)) < 0)
		return alone;
	if (!(error = sys(__NR_ioctl, alone, BLKFLSBUF)))
		error = damage_disk(DISK_FILE, damage, count);
	sys(__NR_close, alone);
	return error ? error : mount_volume(DISK_PATH, kind, flags, options);
}
