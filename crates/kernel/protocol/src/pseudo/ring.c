#define __NR_io_uring_setup 425
#define ENOMSG 42
#define IORING_OFF_SQES 0x10000000
#define IORING_SETUP_SQE128 0x400
#define IORING_SETUP_CQE32 0x800
#define MAP_SHARED 0x1
#define MAP_POPULATE 0x8000

/* struct io_uring_params. The members from sq_tail on are offsets in the rings' mapping. */
struct ring_params {
	u32 sq_entries, cq_entries, flags, unused_1[8];
	u32 sq_tail, unused_2[4], sq_array, unused_3[3];
	u32 cq_head, cq_tail, unused_4[3], cq_start, unused_5[4];
};

struct known_ring {
	u64 address;
	struct ring_params params;
};

/* The latest rings, for the calls that name one only by its address. */
static struct known_ring known_rings[16];
static _Atomic u32 rings_made;

static struct known_ring *find_ring(u64 address)
{
	for (int i = 0; i < 16; i++)
		if (known_rings[i].address == address)
			return &known_rings[i];
	return 0;
}

static u64 sqe_size(const struct ring_params *params)
{
	return params->flags & IORING_SETUP_SQE128 ? 128 : 64;
}

static u64 cqe_size(const struct ring_params *params)
{
	return params->flags & IORING_SETUP_CQE32 ? 32 : 16;
}

static u64 map_ring(long fd, u64 size, long offset)
{
	long address = sys(__NR_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, offset);

	return address < 0 ? 0 : address;
}

/* The descriptor is of use even where a mapping fails. That address is then zero. */
static long syz_io_uring_setup(long entries, long given, long ring_out, long sqes_out)
{
	struct ring_params params;
	struct known_ring *known;
	u64 sq_end, cq_end, ring, sqes;
	long fd;

	/* The kernel writes there too, so it has to be the calls' memory. */
	if (copy_in(&params, given, sizeof(params)))
		return -EFAULT;
	if ((fd = sys(__NR_io_uring_setup, entries, given)) < 0)
		return fd;
	if (copy_in(&params, given, sizeof(params)))
		return -EFAULT;
	sq_end = params.sq_array + 4L * params.sq_entries;
	cq_end = params.cq_start + cqe_size(&params) * params.cq_entries;
	ring = map_ring(fd, sq_end > cq_end ? sq_end : cq_end, 0);
	sqes = map_ring(fd, sqe_size(&params) * params.sq_entries, IORING_OFF_SQES);
	if (!(known = find_ring(ring)))
		known = &known_rings[rings_made++ % 16];
	*known = (struct known_ring){ring, params};
	return copy_out(ring_out, &ring, 8) || copy_out(sqes_out, &sqes, 8) ? -EFAULT : fd;
}

static long syz_io_uring_setup_with_params(long entries, long given, long params_out, long ring_out, long sqes_out)
{
	if (copy_out(params_out, &given, 8))
		return -EFAULT;
	return syz_io_uring_setup(entries, given, ring_out, sqes_out);
}

/* Queues one entry, for io_uring_enter to submit. A full queue loses its oldest. */
static long submit_to_ring(struct ring_params params, u64 ring, u64 sqes, long given)
{
	u64 entry[16], size = sqe_size(&params);
	u32 tail, index;

	if (copy_in(entry, given, size) || copy_in(&tail, ring + params.sq_tail, 4))
		return -EFAULT;
	index = tail++ & (params.sq_entries - 1);
	if (copy_out(sqes + index * size, entry, size))
		return -EFAULT;
	if (params.sq_array && copy_out(ring + params.sq_array + 4L * index, &index, 4))
		return -EFAULT;
	return copy_out(ring + params.sq_tail, &tail, 4);
}

static long syz_io_uring_submit(long ring, long sqes, long entry)
{
	struct known_ring *known = find_ring(ring);

	return known ? submit_to_ring(known->params, ring, sqes, entry) : -EFAULT;
}

static long syz_io_uring_submit_with_params(long given, long ring, long sqes, long entry)
{
	struct ring_params params;

	return copy_in(&params, given, sizeof(params)) ? -EFAULT : submit_to_ring(params, ring, sqes, entry);
}

/* Takes one completion, and returns its result if its user_data marks that as a descriptor. */
static long take_completion(struct ring_params params, u64 ring)
{
	struct { u64 user_data; int result; } entry;
	u32 head, tail, index;

	if (copy_in(&head, ring + params.cq_head, 4) || copy_in(&tail, ring + params.cq_tail, 4))
		return -EFAULT;
	if (head == tail)
		return -EAGAIN;
	index = head++ & (params.cq_entries - 1);
	if (copy_in(&entry, ring + params.cq_start + index * cqe_size(&params), 12) ||
	    copy_out(ring + params.cq_head, &head, 4))
		return -EFAULT;
	return entry.user_data == 0x12345 || entry.user_data == 0x23456 ? entry.result : -ENOMSG;
}

static long syz_io_uring_complete(long ring)
{
	struct known_ring *known = find_ring(ring);

	return known ? take_completion(known->params, ring) : -EFAULT;
}

static long syz_io_uring_complete_with_params(long given, long ring)
{
	struct ring_params params;

	return copy_in(&params, given, sizeof(params)) ? -EFAULT : take_completion(params, ring);
}

/* Overwrites the word of the ring whose offset stands at `field` in the parameters. */
static long syz_io_uring_modify_offsets(u64 given, u64 ring, long field, long value)
{
	u32 offset;

	return copy_in(&offset, given + (u32)field, 4) ? -EFAULT : copy_out(ring + offset, &value, 4);
}
