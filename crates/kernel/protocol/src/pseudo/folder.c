#define __NR_getdents64 217
#define __NR_openat 257
#define DT_DIR 4

/* Calls `visit` for each folder in a folder, apart from those whose names start with a dot. */
static void visit_folders(long folder, void (*visit)(long folder, const char *name, void *state), void *state)
{
	struct { u64 inode, next; u16 size; u8 type; char name[]; } *entry;
	u64 entries[128];
	long size;

	while ((size = sys(__NR_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long place = 0; place < size; place += entry->size) {
			entry = (void *)((char *)entries + place);
			if (entry->type == DT_DIR && entry->name[0] != '.')
				visit(folder, entry->name, state);
		}
	}
}

/* Writes the text at once, as the files of sysfs and its like want it. */
static long write_at(long folder, const char *name, const char *text)
{
	long fd = sys(__NR_openat, folder, name, O_WRONLY), result;

	if (fd < 0)
		return fd;
	result = sys(__NR_write, fd, text, __builtin_strlen(text));
	sys(__NR_close, fd);
	return result;
}

/* `setting` is the name of a file in the folder, an equals sign, and what to write to the file. */
static long syz_write_at(long folder, long setting, long after)
{
	char name[TEXT_SIZE] = "", *value;
	long error = append_given(name, setting);

	if (error)
		return error;
	if (!(value = __builtin_strchr(name, '=')))
		return -EINVAL;
	*value++ = 0;
	/* SIGKILL does not end a task that the freezer of cgroup v1 holds. */
	if (__builtin_strstr(value, "FROZEN"))
		return -EPERM;
	return write_at(folder, name, value);
}

/* Returns the size of the file's first page. */
static long syz_read_at(long folder, long given, long after)
{
	char name[TEXT_SIZE] = "", text[4096];
	long result = append_given(name, given), fd;

	if (result || (result = fd = sys(__NR_openat, folder, name, O_RDONLY)) < 0)
		return result;
	result = sys(__NR_read, fd, text, sizeof(text));
	sys(__NR_close, fd);
	return result;
}
