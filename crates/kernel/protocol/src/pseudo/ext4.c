#define CRC16_POLYNOMIAL 0xa001
#define EXT4_GROUP_BLOCKS 2048
#define EXT4_GROUP_INODES 32
/* The least that the kernel takes, and room for fast commits. */
#define EXT4_JOURNAL_BLOCKS 1100
#define COMPAT_HAS_JOURNAL 0x4
#define COMPAT_EXT_ATTR 0x8
#define COMPAT_RESIZE_INODE 0x10
#define COMPAT_FAST_COMMIT 0x400
#define COMPAT_ORPHAN_FILE 0x1000
#define INCOMPAT_FILETYPE 0x2
#define INCOMPAT_META_BG 0x10
#define INCOMPAT_EXTENTS 0x40
#define INCOMPAT_64BIT 0x80
#define INCOMPAT_INLINE_DATA 0x8000
#define RO_COMPAT_SPARSE_SUPER 0x1
#define RO_COMPAT_GDT_CSUM 0x10
#define RO_COMPAT_QUOTA 0x100
#define RO_COMPAT_BIGALLOC 0x200
#define RO_COMPAT_METADATA_CSUM 0x400
#define RO_COMPAT_PROJECT 0x2000

/* What a program asks for. The features are those of `usual` that are not in `flipped`, and the reverse. */
struct ext4_layout {
	u32 usual[3], flipped[3], default_options;
	u8 log_block_size, more_groups, is_last_group_short, has_small_inodes, hash, hash_flags, state, stride;
};

/* A file system that is being written. Blocks and inodes are handed out in order, all from group 0. */
struct ext4_draft {
	long file;
	u32 compat, incompat, ro_compat;
	u32 block_size, cluster_blocks, first_block, blocks, groups, inode_size, descriptor_size, spare_descriptor_blocks;
	u32 checksum_seed, next_block, last_inode;
};

static const u32 ext4_uuid[4] = {0x70617274, 0x656e696c, 0x34747865, 1};

/* All inodes are of generation 0. */
static u32 ext4_inode_seed(const struct ext4_draft *draft, u32 number)
{
	return crc32c(draft->checksum_seed, (u32[]){number, 0}, 8);
}

static void write_ext4_block(const struct ext4_draft *draft, u64 block, const void *bytes, u64 size)
{
	sys(__NR_pwrite64, draft->file, bytes, size, block * draft->block_size);
}

/* The group's block bitmap, which its inode bitmap and its inodes follow. Groups 0 and 1 start with a superblock. */
static u32 ext4_bitmap_block(const struct ext4_draft *draft, u32 group)
{
	u32 start = group ? draft->first_block + group * EXT4_GROUP_BLOCKS : draft->block_size == 1024;

	return group < 2 ? start + 2 + draft->spare_descriptor_blocks : start;
}

static u32 ext4_first_free_block(const struct ext4_draft *draft, u32 group)
{
	u32 end = ext4_bitmap_block(draft, group) + 2 + EXT4_GROUP_INODES * draft->inode_size / draft->block_size;

	return (end + draft->cluster_blocks - 1) & -draft->cluster_blocks;
}

static u32 take_ext4_blocks(struct ext4_draft *draft, u32 count)
{
	u32 first = draft->next_block;

	draft->next_block += (count + draft->cluster_blocks - 1) & -draft->cluster_blocks;
	return first;
}

/* Returns a new block that lists a run of blocks, or as many of them as fit. */
static u32 list_ext4_blocks(struct ext4_draft *draft, u32 first, u32 count)
{
	u32 list[1024], block = take_ext4_blocks(draft, 1), index;

	for (index = 0; index < count && index < draft->block_size / 4; index++)
		list[index] = first + index;
	write_ext4_block(draft, block, list, 4 * index);
	return block;
}

/* `map` is an inode's i_block. */
static void map_ext4_blocks(struct ext4_draft *draft, u32 *map, u32 first, u32 count)
{
	u32 per_list = draft->block_size / 4, lists;

	if (draft->incompat & INCOMPAT_EXTENTS) {
		/* A header for one extent out of four, and that extent. */
		__builtin_memcpy(map, (u32[]){0xf30a | 1 << 16, 4, 0, 0, count, first}, 24);
		return;
	}
	for (u32 index = 0; index < count && index < 12; index++)
		map[index] = first + index;
	if (count > 12)
		map[12] = list_ext4_blocks(draft, first + 12, count - 12);
	lists = draft->next_block;
	for (u32 done = 12 + per_list; done < count; done += per_list)
		list_ext4_blocks(draft, first + done, count - done);
	if (lists != draft->next_block)
		map[13] = list_ext4_blocks(draft, lists, draft->next_block - lists);
}

static void write_ext4_inode(const struct ext4_draft *draft, u32 number, u32 inode[64])
{
	u64 table = (ext4_bitmap_block(draft, 0) + 2UL) * draft->block_size;

	inode[32] = 32; /* i_extra_isize */
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM) {
		u32 checksum = crc32c(ext4_inode_seed(draft, number), inode, draft->inode_size);

		inode[31] = checksum & 0xffff;
		inode[32] |= checksum & 0xffff0000;
	}
	sys(__NR_pwrite64, draft->file, inode, draft->inode_size, table + (number - 1) * draft->inode_size);
}

/* Returns the first of its blocks, which lie in a row. */
static u32 add_ext4_file(struct ext4_draft *draft, u32 number, u32 mode, u32 links, u32 size)
{
	u32 count = (size + draft->block_size - 1) / draft->block_size, first = take_ext4_blocks(draft, count);
	u32 inode[64] = {mode, size, [6] = links << 16};

	map_ext4_blocks(draft, inode + 10, first, count);
	inode[7] = (draft->next_block - first) * (draft->block_size / 512); /* i_blocks */
	if (draft->incompat & INCOMPAT_EXTENTS)
		inode[8] = 0x80000; /* EXT4_EXTENTS_FL */
	if (mode == (S_IFREG | 0777) && draft->compat & COMPAT_EXT_ATTR) {
		/* The attribute user.a, whose value is the inode's last word. */
		__builtin_memcpy(inode + 40, (u32[]){0xea020000, 1 | 1 << 8 | 88 << 16, 0, 4, 0, 'a'}, 24);
		inode[63] = 1;
	}
	write_ext4_inode(draft, number, inode);
	return first;
}

/* `type` is 1 for a file, 2 for a folder and 7 for a link. */
struct ext4_name {
	u32 inode;
	u16 size;
	u8 length, type;
	char name[8];
};

static void add_ext4_folder(struct ext4_draft *draft, u32 links, const struct ext4_name *names, u32 count)
{
	u32 block[1024] = {0}, has_tail = draft->ro_compat & RO_COMPAT_METADATA_CSUM;
	u32 end = draft->block_size - (has_tail ? 12 : 0), used = 0, number = names[0].inode;

	for (u32 index = 0; index < count; index++) {
		struct ext4_name *entry = (void *)(block + used / 4);

		*entry = names[index];
		entry->length = __builtin_strlen(entry->name);
		entry->size = index == count - 1 ? end - used : (8 + entry->length + 3) & ~3;
		used += entry->size;
	}
	if (has_tail) {
		block[end / 4 + 1] = 12 | 0xdeU << 24;
		block[end / 4 + 2] = crc32c(ext4_inode_seed(draft, number), block, end);
	}
	write_ext4_block(draft, add_ext4_file(draft, number, S_IFDIR | 0777, links, draft->block_size), block, draft->block_size);
}

/* The root, and inodes 11 to 14. */
static void add_ext4_contents(struct ext4_draft *draft)
{
	const struct ext4_name root[] = {
		{2, 0, 0, 2, "."}, {2, 0, 0, 2, ".."}, {11, 0, 0, 1, "file0"}, {12, 0, 0, 2, "file1"}, {13, 0, 0, 7, "file2"},
	};
	const struct ext4_name folder[] = {{12, 0, 0, 2, "."}, {2, 0, 0, 2, ".."}, {14, 0, 0, 1, "a"}};
	u32 link[64] = {S_IFLNK | 0777, 5, [6] = 1 << 16}, boot_loader[64] = {0};

	add_ext4_folder(draft, 3, root, 5);
	add_ext4_folder(draft, 2, folder, 3);
	add_ext4_file(draft, 11, S_IFREG | 0777, 1, 20000);
	add_ext4_file(draft, 14, S_IFREG | 0666, 1, 100);
	__builtin_memcpy(link + 10, "file0", 5);
	write_ext4_inode(draft, 13, link);
	write_ext4_inode(draft, 5, boot_loader);
	draft->last_inode = 14;
}

/* These return the number of the inode that they add. */
static u32 add_ext4_journal(struct ext4_draft *draft)
{
	/* Magic, version 2, block size, length, first block, first transaction; users; blocks for fast commits. */
	u32 super[22] = {0xc03b3998, 4, 0, draft->block_size, EXT4_JOURNAL_BLOCKS, 1, 1, [16] = 1, [21] = 32};

	for (int index = 0; index < 22; index++)
		super[index] = htobe32(super[index]);
	write_ext4_block(draft, add_ext4_file(draft, 8, S_IFREG | 0600, 1, EXT4_JOURNAL_BLOCKS * draft->block_size), super, sizeof(super));
	return 8;
}

static u32 add_ext4_quota(struct ext4_draft *draft, u32 number, u32 magic)
{
	/* Version 1, two grace times, no flags, and two blocks: this one and an empty tree. */
	u32 header[6] = {magic, 1, 600, 600, 0, 2};

	write_ext4_block(draft, add_ext4_file(draft, number, S_IFREG | 0600, 1, 2048), header, sizeof(header));
	return number;
}

static u32 add_ext4_orphan_file(struct ext4_draft *draft)
{
	u32 block[1024] = {0}, number = ++draft->last_inode, end = draft->block_size - 8;
	u64 place = add_ext4_file(draft, number, S_IFREG | 0600, 1, draft->block_size);

	block[end / 4] = 0x0b10ca04;
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM)
		block[end / 4 + 1] = crc32c(crc32c(ext4_inode_seed(draft, number), &place, 8), block, end);
	write_ext4_block(draft, place, block, draft->block_size);
	return number;
}

/* It owns the spare block of descriptors, which lists its own copy in group 1. */
static void add_ext4_resize_inode(struct ext4_draft *draft)
{
	u32 spare = ext4_bitmap_block(draft, 0) - 1, backup = spare + EXT4_GROUP_BLOCKS, has_copy = draft->groups > 1;
	u32 inode[64] = {S_IFREG | 0600, 1 << 30, [6] = 1 << 16, (2 + has_copy) * (draft->block_size / 512)};

	inode[10 + 13] = take_ext4_blocks(draft, 1);
	write_ext4_block(draft, inode[10 + 13], (u32[]){0, spare}, 8);
	write_ext4_block(draft, spare, &backup, 4 * has_copy);
	write_ext4_inode(draft, 7, inode);
}

/* The bits from `used` to `count` are clear. Returns the checksum of the first `most` bits. */
static u32 write_ext4_bitmap(const struct ext4_draft *draft, u32 block, u32 used, u32 count, u32 most)
{
	u8 bitmap[4096];

	__builtin_memset(bitmap, 0xff, draft->block_size);
	__builtin_memset(bitmap + used / 8, 0, count / 8 - used / 8);
	bitmap[used / 8] |= (1 << used % 8) - 1;
	write_ext4_block(draft, block, bitmap, draft->block_size);
	return draft->ro_compat & RO_COMPAT_METADATA_CSUM ? crc32c(draft->checksum_seed, bitmap, most / 8) : 0;
}

/* Returns how many of its blocks are free. */
static u32 write_ext4_group(const struct ext4_draft *draft, u32 group)
{
	u32 start = draft->first_block + group * EXT4_GROUP_BLOCKS, bitmap = ext4_bitmap_block(draft, group);
	u32 is_last = group == draft->groups - 1, most = EXT4_GROUP_BLOCKS / draft->cluster_blocks;
	u32 clusters = is_last ? (draft->blocks - start) / draft->cluster_blocks : most;
	u32 used = ((group ? ext4_first_free_block(draft, group) : draft->next_block) - start) / draft->cluster_blocks;
	u32 inodes = group ? 0 : draft->last_inode, free_inodes = EXT4_GROUP_INODES - inodes;
	u32 block_sum = write_ext4_bitmap(draft, bitmap, used, clusters, most);
	u32 inode_sum = write_ext4_bitmap(draft, bitmap + 1, inodes, EXT4_GROUP_INODES, EXT4_GROUP_INODES);
	/* struct ext4_group_desc */
	u16 words[32] = {
		bitmap, 0, bitmap + 1, 0, bitmap + 2, 0, clusters - used, free_inodes, group ? 0 : 2,
		[12] = block_sum, inode_sum, [28] = block_sum >> 16, inode_sum >> 16,
	};

	if (draft->ro_compat & (RO_COMPAT_METADATA_CSUM | RO_COMPAT_GDT_CSUM)) {
		/* bg_flags: the inodes are zeroed (4), or the kernel is to make the inode (1) and block (2) bitmaps. */
		words[9] = group == 0 ? 4 : is_last ? 1 : 3;
		words[14] = free_inodes;
	}
	if (draft->ro_compat & RO_COMPAT_METADATA_CSUM) {
		words[15] = crc32c(crc32c(draft->checksum_seed, &group, 4), words, draft->descriptor_size);
	} else if (draft->ro_compat & RO_COMPAT_GDT_CSUM) {
		u32 crc = reflected_crc(CRC16_POLYNOMIAL, 0xffff, ext4_uuid, 16);

		crc = reflected_crc(CRC16_POLYNOMIAL, reflected_crc(CRC16_POLYNOMIAL, crc, &group, 4), words, 30);
		words[15] = reflected_crc(CRC16_POLYNOMIAL, crc, words + 16, draft->descriptor_size - 32);
	}
	sys(__NR_pwrite64, draft->file, words, draft->descriptor_size,
	    (draft->block_size == 1024 ? 2048 : draft->block_size) + group * draft->descriptor_size);
	return (clusters - used) * draft->cluster_blocks;
}

/* Adds the features that others need, and drops those that others rule out. */
static struct ext4_draft plan_ext4(long file, const struct ext4_layout *layout)
{
	struct ext4_draft draft = {
		file, layout->usual[0] ^ layout->flipped[0], (layout->usual[1] ^ layout->flipped[1]) | INCOMPAT_FILETYPE,
		(layout->usual[2] ^ layout->flipped[2]) | RO_COMPAT_SPARSE_SUPER,
	};
	int has_clusters = draft.ro_compat & RO_COMPAT_BIGALLOC;

	if (has_clusters || draft.incompat & INCOMPAT_64BIT)
		draft.incompat |= INCOMPAT_EXTENTS;
	if (has_clusters || draft.incompat & INCOMPAT_META_BG)
		draft.compat &= ~COMPAT_RESIZE_INODE;
	if (!(draft.compat & COMPAT_HAS_JOURNAL))
		draft.compat &= ~(COMPAT_FAST_COMMIT | COMPAT_ORPHAN_FILE);
	if (draft.ro_compat & RO_COMPAT_METADATA_CSUM)
		draft.ro_compat &= ~RO_COMPAT_GDT_CSUM;
	draft.block_size = 1024 << layout->log_block_size % 3;
	draft.cluster_blocks = has_clusters ? 4 : 1;
	draft.first_block = draft.block_size == 1024 && !has_clusters;
	draft.groups = 1 + layout->more_groups % 3;
	draft.blocks = draft.first_block + draft.groups * EXT4_GROUP_BLOCKS - (layout->is_last_group_short ? 512 : 0);
	draft.inode_size = 256;
	if (layout->has_small_inodes && !(draft.incompat & INCOMPAT_INLINE_DATA) && !(draft.ro_compat & RO_COMPAT_PROJECT))
		draft.inode_size = 128;
	draft.descriptor_size = draft.incompat & INCOMPAT_64BIT ? 64 : 32;
	draft.spare_descriptor_blocks = !!(draft.compat & COMPAT_RESIZE_INODE);
	draft.checksum_seed = crc32c(~0, ext4_uuid, 16);
	draft.next_block = ext4_first_free_block(&draft, 0);
	return draft;
}

static long format_ext4(long file, const void *source)
{
	const struct ext4_layout *layout = source;
	struct ext4_draft draft = plan_ext4(file, layout);
	u32 log_size = layout->log_block_size % 3, extra_size = draft.inode_size > 128 ? 32 : 0;
	/* struct ext4_super_block, by the offsets of its fields */
	u32 super[256] = {
		[0x00 / 4] = draft.groups * EXT4_GROUP_INODES, draft.blocks, 16, /* inodes, blocks, reserved blocks */
		[0x14 / 4] = draft.first_block, log_size, log_size + draft.cluster_blocks / 2,
		[0x20 / 4] = EXT4_GROUP_BLOCKS, EXT4_GROUP_BLOCKS / draft.cluster_blocks, EXT4_GROUP_INODES,
		[0x34 / 4] = 0xffffU << 16, 0xef53 | (layout->state ^ 1) << 16, 1, /* no mount limit, magic, state, errors */
		[0x4c / 4] = 1, 0, 11, draft.inode_size, draft.compat, draft.incompat, draft.ro_compat,
		[0x68 / 4] = ext4_uuid[0], ext4_uuid[1], ext4_uuid[2], ext4_uuid[3],
		[0xcc / 4] = draft.spare_descriptor_blocks << 16,
		[0xec / 4] = 1, 2, 3, 4, layout->hash | draft.descriptor_size << 16, layout->default_options,
		[0x15c / 4] = extra_size | extra_size << 16, layout->hash_flags, layout->stride,
		[0x174 / 4] = 1 | 1 << 8, /* two groups to a flexible one, and CRC32C */
		[0x24c / 4] = 1, /* the group with a copy, under sparse_super2 */
		[0x270 / 4] = draft.checksum_seed,
	};

	add_ext4_contents(&draft);
	if (draft.compat & COMPAT_RESIZE_INODE)
		add_ext4_resize_inode(&draft);
	if (draft.compat & COMPAT_HAS_JOURNAL)
		super[0xe0 / 4] = add_ext4_journal(&draft);
	if (draft.compat & COMPAT_ORPHAN_FILE)
		super[0x280 / 4] = add_ext4_orphan_file(&draft);
	if (draft.ro_compat & RO_COMPAT_QUOTA) {
		super[0x240 / 4] = add_ext4_quota(&draft, 3, 0xd9c01f11);
		super[0x244 / 4] = add_ext4_quota(&draft, 4, 0xd9c01927);
		if (draft.ro_compat & RO_COMPAT_PROJECT)
			super[0x26c / 4] = add_ext4_quota(&draft, ++draft.last_inode, 0xd9c03f14);
	}
	for (u32 group = 0; group < draft.groups; group++)
		super[0x0c / 4] += write_ext4_group(&draft, group);
	super[0x10 / 4] = super[0] - draft.last_inode;
	super[255] = crc32c(~0, super, 1020);
	sys(__NR_pwrite64, file, super, sizeof(super), 1024);
	return DISK_BYTES;
}

static long syz_mount_ext4(long type, long given, long flags, long options, long damage, long count)
{
	struct ext4_layout layout;

	if (copy_in(&layout, given, sizeof(layout)))
		return -EFAULT;
	return mount_new_disk(format_ext4, &layout, type, flags, options, damage, count);
}
