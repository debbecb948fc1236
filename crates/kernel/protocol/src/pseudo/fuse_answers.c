#define ENODATA 61
#define ENOSPC 28
#define FATTR_MODE 0x1
#define FATTR_SIZE 0x8
#define FUSE_LOOKUP 1
#define FUSE_FORGET 2
#define FUSE_GETATTR 3
#define FUSE_SETATTR 4
#define FUSE_READLINK 5
#define FUSE_SYMLINK 6
#define FUSE_MKNOD 8
#define FUSE_MKDIR 9
#define FUSE_UNLINK 10
#define FUSE_RMDIR 11
#define FUSE_RENAME 12
#define FUSE_LINK 13
#define FUSE_OPEN 14
#define FUSE_READ 15
#define FUSE_WRITE 16
#define FUSE_STATFS 17
#define FUSE_GETXATTR 22
#define FUSE_LISTXATTR 23
#define FUSE_INIT 26
#define FUSE_OPENDIR 27
#define FUSE_READDIR 28
#define FUSE_GETLK 31
#define FUSE_CREATE 35
#define FUSE_INTERRUPT 36
#define FUSE_BMAP 37
#define FUSE_IOCTL 39
#define FUSE_POLL 40
#define FUSE_NOTIFY_REPLY 41
#define FUSE_BATCH_FORGET 42
#define FUSE_READDIRPLUS 44
#define FUSE_RENAME2 45
#define FUSE_LSEEK 46
#define FUSE_COPY_FILE_RANGE 47
#define FUSE_TMPFILE 51
#define FUSE_STATX 52
#define MOST_FUSE_BYTES 32768
#define MOST_FUSE_NODES 32

/* What a program asks for. */
struct fuse_settings {
	u32 init[10]; /* The start of struct fuse_init_out */
	u32 file_flags, folder_flags, valid_seconds;
};

/* Its number is its index. One with no mode is free, and one with no parent has lost its name. */
struct fuse_node {
	u64 size;
	u32 parent, mode;
	char name[16];
};

/* A small tree that keeps names, modes and sizes. All files read as zeros. */
struct fuse_tree {
	struct fuse_settings settings;
	struct fuse_node nodes[MOST_FUSE_NODES];
};

struct fuse_request {
	u32 size, opcode;
	u64 unique, node;
	u32 caller[4];
	union {
		u64 longs[16];
		u32 words[32];
		char bytes[MOST_FUSE_BYTES + 4096];
	};
};

struct fuse_reply {
	u32 size;
	int error;
	u64 unique;
	u64 longs[MOST_FUSE_BYTES / 8];
};

/* Returns zero if there is none. Long names count as far as they fit. */
static u32 find_fuse_node(const struct fuse_tree *tree, u32 parent, const char *name)
{
	for (u32 node = 2; node < MOST_FUSE_NODES; node++)
		if (tree->nodes[node].parent == parent && !__builtin_strncmp(tree->nodes[node].name, name, 15))
			return node;
	return 0;
}

static void name_fuse_node(struct fuse_tree *tree, u32 node, u32 parent, const char *name)
{
	u64 length = __builtin_strlen(name);

	tree->nodes[node].parent = parent;
	__builtin_memset(tree->nodes[node].name, 0, 16);
	__builtin_memcpy(tree->nodes[node].name, name, length < 15 ? length : 15);
}

/* The functions that write part of a reply return its size, or an error. This is struct fuse_attr. */
static long put_fuse_attributes(const struct fuse_tree *tree, u32 node, u64 *out)
{
	out[0] = node;
	out[1] = tree->nodes[node].size;
	out[2] = tree->nodes[node].size / 512;
	out[7] = (u64)tree->nodes[node].mode << 32;
	out[8] = 1; /* nlink */
	return 88;
}

/* struct fuse_entry_out */
static long put_fuse_entry(const struct fuse_tree *tree, u32 node, u64 *out)
{
	out[0] = node;
	out[2] = out[3] = tree->settings.valid_seconds;
	return 40 + put_fuse_attributes(tree, node, out + 5);
}

static long put_new_fuse_entry(struct fuse_tree *tree, u32 parent, const char *name, u32 mode, u64 *out)
{
	for (u32 node = 2; node < MOST_FUSE_NODES; node++) {
		if (!tree->nodes[node].mode) {
			tree->nodes[node].mode = mode;
			name_fuse_node(tree, node, parent, name);
			return put_fuse_entry(tree, node, out);
		}
	}
	return -ENOSPC;
}

/* struct fuse_open_out. The backing file, for FOPEN_PASSTHROUGH, is the first. */
static long put_fuse_handle(u32 flags, u64 *out)
{
	out[0] = 1;
	out[1] = flags | 1UL << 32;
	return 16;
}

/* Each is a struct fuse_dirent, whose offset is the number of the next node to look at. */
static long put_fuse_names(const struct fuse_tree *tree, u32 parent, u64 first, u32 room, int has_entries, u64 *out)
{
	long size = 0;

	for (u64 node = first; node < MOST_FUSE_NODES && size + 168 <= room; node++) {
		u64 length = __builtin_strlen(tree->nodes[node].name);

		if (tree->nodes[node].parent != parent || !length)
			continue;
		if (has_entries)
			size += put_fuse_entry(tree, node, out + size / 8);
		out[size / 8] = node;
		out[size / 8 + 1] = node + 1;
		out[size / 8 + 2] = length | (u64)(tree->nodes[node].mode >> 12) << 32;
		__builtin_memcpy(out + size / 8 + 3, tree->nodes[node].name, length);
		size += 24 + (length + 7) / 8 * 8;
	}
	return size;
}

/* With no room, the kernel asks how much it needs. */
static long put_fuse_attribute(const char *value, u64 size, u32 room, u64 *out)
{
	if (room) {
		__builtin_memcpy(out, value, size);
		return size <= room ? (long)size : -EINVAL;
	}
	out[0] = size;
	return 8;
}

static long rename_fuse_node(struct fuse_tree *tree, u32 parent, const char *name, u32 new_parent)
{
	const char *new_name = name + __builtin_strlen(name) + 1;
	u32 moved = find_fuse_node(tree, parent, name);

	tree->nodes[find_fuse_node(tree, new_parent, new_name)].parent = 0;
	name_fuse_node(tree, moved, new_parent, new_name);
	return moved ? 0 : -ENOENT;
}

/* What a sound server would answer. The words of a request are those of its struct in linux/fuse.h. */
static long put_fuse_answer(struct fuse_tree *tree, const struct fuse_request *in, u64 *out)
{
	u32 node = in->node % MOST_FUSE_NODES, found, room = in->words[4] < MOST_FUSE_BYTES ? in->words[4] : MOST_FUSE_BYTES;
	struct fuse_node *it = &tree->nodes[node];
	long size;

	switch (in->opcode) {
	case FUSE_INIT:
		__builtin_memcpy(out, tree->settings.init, sizeof(tree->settings.init));
		return 64;
	case FUSE_LOOKUP:
		/* The kernel looks these two up to find a file by its handle. */
		if (!__builtin_strcmp(in->bytes, ".") || !__builtin_strcmp(in->bytes, ".."))
			found = in->bytes[1] ? it->parent % MOST_FUSE_NODES : node;
		else
			found = find_fuse_node(tree, node, in->bytes);
		return found ? put_fuse_entry(tree, found, out) : -ENOENT;
	case FUSE_SETATTR:
		if (in->words[0] & FATTR_SIZE)
			it->size = in->longs[2];
		if (in->words[0] & FATTR_MODE)
			it->mode = (it->mode & ~07777) | (in->words[17] & 07777);
		/* fall through */
	case FUSE_GETATTR:
		out[0] = tree->settings.valid_seconds;
		return 16 + put_fuse_attributes(tree, node, out + 2);
	case FUSE_STATX:
		/* The mask of the basic fields and the time of birth; nlink; mode; number; size. */
		__builtin_memcpy(out + 4, (u64[]){0xfff, 0, 1, (u64)it->mode << 32, node, it->size}, 48);
		return 288;
	case FUSE_READLINK:
		__builtin_memcpy(out, "file0", 5);
		return 5;
	case FUSE_SYMLINK:
		return put_new_fuse_entry(tree, node, in->bytes, S_IFLNK | 0777, out);
	case FUSE_MKNOD:
		return put_new_fuse_entry(tree, node, in->bytes + 16, in->words[0], out);
	case FUSE_MKDIR:
		return put_new_fuse_entry(tree, node, in->bytes + 8, S_IFDIR | in->words[0], out);
	case FUSE_CREATE:
	case FUSE_TMPFILE:
		size = put_new_fuse_entry(tree, in->opcode == FUSE_CREATE ? node : 0, in->bytes + 16, in->words[1], out);
		return size < 0 ? size : size + put_fuse_handle(tree->settings.file_flags, out + size / 8);
	case FUSE_LINK:
		return put_fuse_entry(tree, in->longs[0] % MOST_FUSE_NODES, out);
	case FUSE_UNLINK:
	case FUSE_RMDIR:
		tree->nodes[find_fuse_node(tree, node, in->bytes)].parent = 0;
		return 0;
	case FUSE_RENAME:
	case FUSE_RENAME2:
		return rename_fuse_node(tree, node, in->bytes + (in->opcode == FUSE_RENAME ? 8 : 16), in->longs[0] % MOST_FUSE_NODES);
	case FUSE_OPEN:
		return put_fuse_handle(tree->settings.file_flags, out);
	case FUSE_OPENDIR:
		return put_fuse_handle(tree->settings.folder_flags, out);
	case FUSE_READ:
		size = in->longs[1] >= it->size ? 0 : it->size - in->longs[1] < room ? it->size - in->longs[1] : room;
		__builtin_memset(out, 0, size);
		return size;
	case FUSE_WRITE:
		if (it->size < in->longs[1] + in->words[4])
			it->size = in->longs[1] + in->words[4];
		out[0] = in->words[4];
		return 8;
	case FUSE_READDIR:
	case FUSE_READDIRPLUS:
		return put_fuse_names(tree, node, in->longs[1], room < 4096 ? room : 4096, in->opcode == FUSE_READDIRPLUS, out);
	case FUSE_GETXATTR:
		if (!__builtin_strncmp(in->bytes + 8, "user.", 5))
			return put_fuse_attribute("1", 1, in->words[0], out);
		return -ENODATA;
	case FUSE_LISTXATTR:
		return put_fuse_attribute("user.a", 7, in->words[0], out);
	case FUSE_STATFS:
		out[5] = 4096 | 255UL << 32; /* bsize and namelen */
		return 80;
	case FUSE_GETLK:
		__builtin_memcpy(out, in->longs + 2, 24);
		return 24;
	case FUSE_IOCTL:
		return 16 + (in->words[7] < 4000 ? in->words[7] : 4000); /* out_size */
	case FUSE_LSEEK:
		out[0] = in->longs[1];
		return 8;
	case FUSE_COPY_FILE_RANGE:
		out[0] = (u32)in->longs[5];
		return 8;
	case FUSE_BMAP:
	case FUSE_POLL:
		return 8;
	default:
		return 0;
	}
}
