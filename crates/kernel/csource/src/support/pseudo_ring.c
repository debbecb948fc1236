#if Pseudo
/* struct io_uring_params. The members from sq_tail on are offsets in the rings' mapping. */
struct ring_params {
	u32 sq_entries, cq_entries, flags, unused_1[8];
	u32 sq_tail, unused_2[4], sq_array, unused_3[3];
	u32 cq_head, cq_tail, unused_4[3], cq_start, unused_5[4];
};

/* The latest rings, for the calls that name one only by its address. */
static long rings_made;
static long ring_addresses[16];
static struct ring_params known_rings[16];

static long map_ring(long fd, long size, long offset)
{
	long address = sys(__NR_mmap, 0L, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, offset);

	return address < 0 ? 0 : address;
}

static long syz_io_uring_setup(long entries, long given, long ring_out, long sqes_out)
{
	struct ring_params params;
	long fd = sys(__NR_io_uring_setup, entries, given), sq_end, cq_end, ring, sqes;

	if (fd < 0)
		return fd;
	if (!transfer((long)&params, given, sizeof(params)))
		return -EFAULT;
	sq_end = params.sq_array + 4L * params.sq_entries;
	cq_end = params.cq_start + (params.flags & IORING_SETUP_CQE32 ? 32L : 16L) * params.cq_entries;
	ring = map_ring(fd, sq_end > cq_end ? sq_end : cq_end, 0);
	sqes = map_ring(fd, (params.flags & IORING_SETUP_SQE128 ? 128L : 64L) * params.sq_entries, IORING_OFF_SQES);
	ring_addresses[rings_made % 16] = ring;
	known_rings[rings_made++ % 16] = params;
	return transfer(ring_out, (long)&ring, 8) && transfer(sqes_out, (long)&sqes, 8) ? fd : -EFAULT;
}

static long syz_io_uring_setup_with_params(long entries, long given, long params_out, long ring_out, long sqes_out)
{
	if (!transfer(params_out, (long)&given, 8))
		return -EFAULT;
	return syz_io_uring_setup(entries, given, ring_out, sqes_out);
}

static long params_of_ring(long ring)
{
	for (long i = rings_made - 1; i >= 0 && i >= rings_made - 16; i--)
		if (ring_addresses[i % 16] == ring)
			return (long)&known_rings[i % 16];
	return 0;
}

/* Queues one entry, for io_uring_enter to submit. */
static long syz_io_uring_submit_with_params(long given, long ring, long sqes, long entry)
{
	struct ring_params params;
	u32 tail, index;
	long size;

	if (!transfer((long)&params, given, sizeof(params)) || !transfer((long)&tail, ring + params.sq_tail, 4))
		return -EFAULT;
	size = params.flags & IORING_SETUP_SQE128 ? 128 : 64;
	index = tail++ & (params.sq_entries - 1);
	if (!transfer(sqes + index * size, entry, size))
		return -EFAULT;
	if (params.sq_array && !transfer(ring + params.sq_array + 4L * index, (long)&index, 4))
		return -EFAULT;
	return transfer(ring + params.sq_tail, (long)&tail, 4) ? 0 : -EFAULT;
}

static long syz_io_uring_submit(long ring, long sqes, long entry)
{
	return syz_io_uring_submit_with_params(params_of_ring(ring), ring, sqes, entry);
}

/* Takes one completion, and returns its result if its user_data marks that as a descriptor. */
static long syz_io_uring_complete_with_params(long given, long ring)
{
	struct ring_params params;
	struct { u64 user_data; int result; } entry;
	u32 head, tail;
	long size;

	if (!transfer((long)&params, given, sizeof(params)) ||
	    !transfer((long)&head, ring + params.cq_head, 4) || !transfer((long)&tail, ring + params.cq_tail, 4))
		return -EFAULT;
	if (head == tail)
		return -EAGAIN;
	size = params.flags & IORING_SETUP_CQE32 ? 32 : 16;
	if (!transfer((long)&entry, ring + params.cq_start + (head++ & (params.cq_entries - 1)) * size, 12) ||
	    !transfer(ring + params.cq_head, (long)&head, 4))
		return -EFAULT;
	return entry.user_data == 0x12345 || entry.user_data == 0x23456 ? entry.result : -ENOMSG;
}

static long syz_io_uring_complete(long ring)
{
	return syz_io_uring_complete_with_params(params_of_ring(ring), ring);
}

/* Overwrites the word of the ring whose offset stands at `field` in the parameters. */
static long syz_io_uring_modify_offsets(long given, long ring, long field, long value)
{
	u32 offset;

	return transfer((long)&offset, given + (u32)field, 4) && transfer(ring + offset, (long)&value, 4) ? 0 : -EFAULT;
}

#endif
