#define __NR_link 86
#define __NR_mknod 133
#define __NR_lsetxattr 189
#define O_CREAT 0x40
#define S_IFIFO 0x1000
#define S_IFCHR 0x2000

static void add_layer_file(const char *path, long size)
{
	long fd = sys(__NR_open, path, O_CREAT | O_WRONLY, 0777);

	/* The hole before it is for copying up to skip. */
	sys(__NR_pwrite64, fd, "end", 3, size - 3);
	close_if_open(fd);
}

static void mark_layer_file(const char *path, const char *name, const char *value)
{
	sys(__NR_lsetxattr, path, name, value, __builtin_strlen(value));
}

/* The middle layer is as an upper one is left: it hides, moves and adds to what lies below it. */
static void make_layers(void)
{
	static const char *const folders[] = {
		"upper", "work", "middle", "lower/file1", "lower/file1/b", "lower/opaque", "middle/file1", "middle/opaque",
		"middle/moved",
	};

	for (u64 index = 0; index < sizeof(folders) / sizeof(*folders); index++)
		sys(__NR_mkdir, folders[index], 0777);
	add_layer_file("lower/file0", 20000);
	add_layer_file("lower/file1/a", 100);
	add_layer_file("lower/hidden", 100);
	add_layer_file("middle/metacopy", 100);
	sys(__NR_link, "lower/file0", "lower/twin");
	sys(__NR_symlink, "file0", "lower/file2");
	sys(__NR_mknod, "lower/fifo", S_IFIFO | 0777);
	sys(__NR_mknod, "middle/hidden", S_IFCHR);
	mark_layer_file("lower/file0", "user.a", "1");
	mark_layer_file("lower/file1", "trusted.a", "1");
	mark_layer_file("middle/opaque", "trusted.overlay.opaque", "y");
	mark_layer_file("middle/moved", "trusted.overlay.redirect", "/file1/b");
	mark_layer_file("middle/metacopy", "trusted.overlay.metacopy", "");
	mark_layer_file("middle/metacopy", "trusted.overlay.redirect", "/file1/a");
}

/*
 * Makes the folders lower, middle, upper and work, unless it has before, and mounts the volume with
 * options that name them. With `is_apart`, the lowest is a file system of its own.
 */
static long syz_mount_overlay(long type, long is_apart, long flags, long options, long after)
{
	char kind[TEXT_SIZE] = "";
	long error = append_given(kind, type);

	if (error)
		return error;
	if (sys(__NR_mkdir, "lower", 0777) == 0) {
		if (is_apart)
			mount_on_folder("none", "lower", "tmpfs", 0, "size=1m");
		make_layers();
	}
	return mount_volume("none", kind, flags, options);
}
