#define CGROUP_FOLDER "cgroups"
#define DEEPEST_CGROUP 8
#define ESRCH 3

static void remove_cgroup(long parent, const char *name, void *depth)
{
	long group = (long)depth < DEEPEST_CGROUP ? sys(__NR_openat, parent, name, O_RDONLY | O_DIRECTORY) : -1;

	if (group >= 0)
		visit_folders(group, remove_cgroup, (void *)((long)depth + 1));
	close_if_open(group);
	sys(__NR_unlinkat, parent, name, AT_REMOVEDIR);
}

/* One at a time, since the kernel may lack some. Version 1 has no such file. */
static void pass_controllers_on(long group)
{
	static const char *const controllers[] = {"+cpuset", "+cpu", "+io", "+memory", "+hugetlb", "+pids", "+rdma", "+misc"};
	long fd = sys(__NR_openat, group, "cgroup.subtree_control", O_WRONLY);

	for (u64 index = 0; fd >= 0 && index < sizeof(controllers) / sizeof(*controllers); index++)
		write_text(fd, controllers[index]);
	close_if_open(fd);
}

/*
 * Mounts a hierarchy, and returns a descriptor of a new group that has the children a and b. Groups
 * outlast their mounts, so this removes those of earlier programs. All lie below one that programs
 * cannot name, and so cannot take processors from the rest of the machine.
 */
static long syz_open_cgroup(long type, long given)
{
	char kind[TEXT_SIZE] = "", options[TEXT_SIZE] = "", name[TEXT_SIZE] = "";
	long root, top, result;

	if ((result = append_given(kind, type)) || (result = append_options(options, kind, given)))
		return result;
	if (__builtin_strncmp(kind, "cgroup", 6))
		return -EINVAL;
	if ((result = mount_on_folder("none", CGROUP_FOLDER, kind, 0, options)) || (result = root = open_folder(CGROUP_FOLDER, 0)) < 0)
		return result;
	if (sys(__NR_mkdirat, root, "trapline", 0777) == 0)
		pass_controllers_on(root);
	result = top = sys(__NR_openat, root, "trapline", O_RDONLY | O_DIRECTORY);
	sys(__NR_close, root);
	if (top < 0)
		return result;
	visit_folders(top, remove_cgroup, 0);
	pass_controllers_on(top);
	append_number(name, "", sys(__NR_getpid), "");
	sys(__NR_mkdirat, top, name, 0777);
	if ((result = sys(__NR_openat, top, name, O_RDONLY | O_DIRECTORY)) >= 0) {
		sys(__NR_mkdirat, result, "a", 0777);
		sys(__NR_mkdirat, result, "b", 0777);
	}
	sys(__NR_close, top);
	return result;
}

/* Writes a task's id to one of the group's lists. It is 0, for the caller, or that of a sleeper. */
static long syz_join_cgroup(long group, long list, int task)
{
	char name[TEXT_SIZE] = "", id[TEXT_SIZE] = "";
	long error = append_given(name, list), is_known = task == 0;

	for (int index = 0; index < MOST_PARTNERS; index++)
		is_known |= partners[index].id == task && partners[index].duty == only_wait;
	if (error || !is_known)
		return error ? error : -ESRCH;
	append_number(id, "", task, "");
	return write_at(group, name, id);
}
