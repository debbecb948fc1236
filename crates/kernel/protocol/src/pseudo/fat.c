/* What a program asks for. `width` is 0 for FAT12, 1 for FAT16 and 2 for FAT32. */
struct fat_layout {
	u8 width, log_sector_size, log_cluster_sectors, has_second_table, more_root_sectors, is_dirty;
};

struct fat_name {
	char name[11];
	u8 attributes, lower_case, unused[13];
	u16 cluster;
	u32 size;
};

struct fat_boot_sector {
	u8 jump[3], system[8];
	u16 sector_size;
	u8 cluster_sectors;
	u16 reserved_sectors;
	u8 tables;
	u16 root_names, few_sectors;
	u8 media;
	u16 table_sectors, track_sectors, heads;
	u32 hidden_sectors, sectors;
	/* The rest is FAT32's. */
	u32 table_sectors32, flags_and_version, root_cluster;
	u16 info_sector;
	u8 rest[460];
	u16 signature;
} __attribute__((packed));

/* Clusters 2 to 4 are file0, 5 is file1, 6 is file1/a, and 7 is the root of FAT32. */
static void write_fat_table(long file, u64 offset, u32 bits)
{
	const u32 entries[8] = {0x0ffffff8, ~0, 3, 4, ~0, ~0, ~0, bits == 32 ? ~0 : 0};
	u8 table[32] = {0};

	for (u32 bit = 0; bit < 8 * bits; bit++)
		if (bit % bits < 28)
			table[bit / 8] |= (entries[bit / bits] >> bit % bits & 1) << bit % 8;
	sys(__NR_pwrite64, file, table, bits, offset);
}

static long format_fat(long file, const void *source)
{
	const struct fat_layout *layout = source;
	u32 bits = (u32[]){12, 16, 32}[layout->width % 3], is_32 = bits == 32;
	/* The count of clusters is what tells FAT16 from FAT12. Few make it easy to fill the disk. */
	u32 clusters = bits == 16 ? 4100 : 700, sector = 512 << layout->log_sector_size % 4;
	u32 cluster_sectors = 1 << layout->log_cluster_sectors % 3, cluster = cluster_sectors * sector;
	u32 tables = 1 + !!layout->has_second_table, table_sectors = (clusters + 2) * bits / 8 / sector + 1;
	u32 root_start = 2 + tables * table_sectors, root_sectors = is_32 ? 0 : 1 + layout->more_root_sectors % 8;
	u64 data = (root_start + root_sectors) * sector;
	struct fat_boot_sector boot = {
		{0xeb, 0x58, 0x90}, "trapline", sector, cluster_sectors, 2, tables, root_sectors * sector / 32, 0, 0xf8,
		is_32 ? 0 : table_sectors, 32, 2, 0, data / sector + clusters * cluster_sectors, .signature = 0xaa55,
	};
	/* Attribute 0x10 marks a folder, and 0x20 a file that has changed. */
	const struct fat_name root[] = {
		{"FILE0      ", 0x20, 0x08, {0}, 2, 3 * cluster - 100}, {"FILE1      ", 0x10, 0x08, {0}, 5},
	};
	const struct fat_name folder[] = {
		{".          ", 0x10, 0, {0}, 5}, {"..         ", 0x10}, {"A          ", 0x20, 0x08, {0}, 6, 100},
	};

	if (is_32) {
		/* Two signatures, the count of free clusters, and the last that was taken. */
		u32 info[128] = {0x41615252, [121] = 0x61417272, clusters - 6, 7, [127] = 0xaa550000};

		boot.table_sectors32 = table_sectors;
		boot.root_cluster = 7;
		boot.info_sector = 1;
		sys(__NR_pwrite64, file, info, sizeof(info), sector);
	}
	((u8 *)&boot)[is_32 ? 65 : 37] = !!layout->is_dirty;
	sys(__NR_pwrite64, file, &boot, sizeof(boot), 0);
	for (u32 table = 0; table < tables; table++)
		write_fat_table(file, (2 + table * table_sectors) * sector, bits);
	sys(__NR_pwrite64, file, root, sizeof(root), is_32 ? data + 5 * cluster : root_start * sector);
	sys(__NR_pwrite64, file, folder, sizeof(folder), data + 3 * cluster);
	return DISK_BYTES;
}

static long syz_mount_fat(long type, long given, long flags, long options, long damage, long count)
{
	struct fat_layout layout;

	if (copy_in(&layout, given, sizeof(layout)))
		return -EFAULT;
	return mount_new_disk(format_fat, &layout, type, flags, options, damage, count);
}
