#define __NR_access 21
#define __NR_ftruncate 77
#define __NR_symlink 88
#define __NR_prlimit64 302
#define __NR_memfd_create 319
#define LO_FLAGS_AUTOCLEAR 0x4
#define LO_FLAGS_PARTSCAN 0x8
#define LOOP_CONFIGURE 0x4c0a
#define LOOP_CTL_GET_FREE 0x4c82
#define MS_RDONLY 0x1
#define O_DIRECTORY 0x10000

/* A file in memory, which may be larger than those that the calls write. `fill` returns its size. */
static long make_image_file(long (*fill)(long file, const void *source), const void *source)
{
	long raised[2] = {MOST_IMAGE_BYTES, MOST_IMAGE_BYTES}, usual[2];
	long file = sys(__NR_memfd_create, "image", 0), lifted, result;

	if (file < 0)
		return file;
	lifted = sys(__NR_prlimit64, 0, RLIMIT_FSIZE, raised, usual) == 0;
	if ((result = fill(file, source)) >= 0)
		result = sys(__NR_ftruncate, file, result);
	if (lifted)
		sys(__NR_setrlimit, RLIMIT_FSIZE, usual);
	if (result < 0)
		sys(__NR_close, file);
	return result < 0 ? result : file;
}

/* Returns a descriptor of the loop device, which clears itself when its last user has gone. */
static long bind_loop(const char *path, long file, int flags)
{
	u32 config[76] = {file, [15] = LO_FLAGS_AUTOCLEAR | flags}; /* struct loop_config: fd and lo_flags */
	long writer = sys(__NR_open, path, O_RDWR), result;

	if (writer < 0)
		return writer;
#if Agent
	restart_trace();
#endif
	/* Many kernels mount no device that is open for writing. */
	if ((result = sys(__NR_ioctl, writer, LOOP_CONFIGURE, config)) >= 0)
		result = sys(__NR_open, path, O_RDONLY);
	sys(__NR_close, writer);
	return result;
}

static long inflate_image(long file, const void *source)
{
	const long *address_and_size = source;

	return inflate_to_file(address_and_size[0], address_and_size[1], file);
}

/* Returns a descriptor of a loop device, and its path. */
static long attach_image(long image, long size, int flags, char *path)
{
	long file = make_image_file(inflate_image, (long[]){image, size}), control, result;

	if (file < 0)
		return file;
	result = control = sys(__NR_open, "/dev/loop-control", O_RDWR);
	if (result >= 0)
		result = sys(__NR_ioctl, control, LOOP_CTL_GET_FREE);
	if (result >= 0) {
		append_number(path, "/dev/loop", result, "");
		result = bind_loop(path, file, flags);
	}
	close_if_open(control);
	sys(__NR_close, file);
	return result;
}

/* Appends the options that a file system must have, and then the given ones, if any. */
static long append_options(char *options, const char *kind, long given)
{
	long error;

	/* An image can itself ask for a panic at the first error, which would be no bug. */
	if (!__builtin_strcmp(kind, "ext2") || !__builtin_strcmp(kind, "ext3") || !__builtin_strcmp(kind, "ext4"))
		append(options, "errors=continue,");
	/* XFS refuses a second file system with the same identifier. */
	if (!__builtin_strcmp(kind, "xfs"))
		append(options, "nouuid,");
	if (given && (error = append_given(options, given)))
		return error;
	return __builtin_strstr(options, "=panic") ? -EPERM : 0;
}

static long mount_on_folder(const char *source, const char *folder, const char *kind, long flags, const char *options)
{
	sys(__NR_mkdir, folder, 0777);
#if Agent
	restart_trace();
#endif
	/* It may hold a node for a device that the calls must not reach. */
	return sys(__NR_mount, source, folder, kind, flags | MS_NODEV, options);
}

static long open_folder(const char *folder, long enters)
{
	long fd = sys(__NR_open, folder, O_RDONLY | O_DIRECTORY), error;

	return fd >= 0 && enters && (error = sys(__NR_chdir, folder)) ? error : fd;
}

/* Mounts a compressed image, or nothing if its size is zero. Returns a descriptor of the folder. */
static long syz_mount_image(long type, long on, long flags, long given, long enters, long size, long image)
{
	char kind[TEXT_SIZE] = "", folder[TEXT_SIZE] = "", options[TEXT_SIZE] = "", path[TEXT_SIZE] = "";
	long device = -1, error;

	if ((error = append_given(kind, type)) || (error = append_given(folder, on)) ||
	    (error = append_options(options, kind, given)))
		return error;
	if (!__builtin_strcmp(kind, "iso9660"))
		flags |= MS_RDONLY;
	if (size && (device = attach_image(image, size, 0, path)) < 0)
		return device;
	error = mount_on_folder(size ? path : 0, folder, kind, flags, options);
	close_if_open(device);
	return error ? error : open_folder(folder, enters);
}

/* Links ./file0 and so on to the partitions that the kernel finds in a compressed image. */
static long syz_read_part_table(long size, long image)
{
	char path[TEXT_SIZE] = "";
	long device = attach_image(image, size, LO_FLAGS_PARTSCAN, path), kept;

	if (device < 0)
		return device;
	/* This copy keeps the device attached until the program ends. */
	kept = sys(__NR_fcntl, device, F_DUPFD, SPARE_DESCRIPTORS);
	for (int number = 1, links = 0; kept >= 0 && number <= 7; number++) {
		char partition[TEXT_SIZE] = "", link[TEXT_SIZE] = "";

		append(partition, path);
		append_number(partition, "p", number, "");
		append_number(link, "./file", links, "");
		if (sys(__NR_access, partition, 0) == 0) {
			sys(__NR_symlink, partition, link);
			links++;
		}
	}
	sys(__NR_close, device);
	return kept < 0 ? kept : 0;
}
