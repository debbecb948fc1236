#define EMSGSIZE 90
#define ENOTCONN 107
#define SO_BROADCAST 6
#define SO_PRIORITY 12
#define SOL_SOCKET 1
/* More would not fit in one call's trace. */
#define WIRE_MOST_FRAMES 24

/*
 * KCOV traces no soft interrupt, which is where packets on loopback and veth arrive. A frame that
 * is written to a tap arrives in the writer's context. So the wire is a mirror: each packet that
 * the kernel sends to a neighbour comes back from that neighbour, during a call.
 *
 * These are the latest TCP or SCTP packets to come back: one to the lower port, one to the higher.
 */
struct reflection { struct wire_frame frame; u32 first_tsn; };
static struct reflection latest_reflected[2];

static void swap_addresses(struct wire_frame *frame, int header)
{
	u8 *source = addresses_in(frame, header), kept[16];
	int size = frame->address_size;

	__builtin_memcpy(kept, source, size);
	__builtin_memcpy(source, source + size, size);
	__builtin_memcpy(source + size, kept, size);
}

static u32 read_be32(const u8 *bytes)
{
	return (u32)read_be16(bytes) << 16 | read_be16(bytes + 2);
}

static void raise_be32(u8 *bytes, u32 step)
{
	__builtin_memcpy(bytes, &(be32){htobe32(read_be32(bytes) + step)}, 4);
}

/* Swapping two addresses changes no checksum. Returns whether the frame is for a neighbour. */
static int turn_around(struct wire_frame *frame)
{
	u8 *segment;

	if (frame->bytes[0] & 1 || !dissect_frame(frame))
		return 0;
	segment = frame->bytes + frame->transport;
	swap_addresses(frame, frame->network);
	/* An error quotes the packet that it is about. */
	if ((frame->protocol == IPPROTO_ICMP && segment[0] == 3) || (frame->protocol == IPPROTO_ICMPV6 && segment[0] < 128))
		swap_addresses(frame, frame->transport + 8);
	if (frame->protocol == IPPROTO_TCP || frame->protocol == IPPROTO_SCTP) {
		int side = read_be16(segment) < read_be16(segment + 2);

		latest_reflected[side].frame = *frame;
		/* INIT and its acknowledgement. */
		if (frame->protocol == IPPROTO_SCTP && (segment[12] == 1 || segment[12] == 2))
			latest_reflected[side].first_tsn = read_be32(segment + 28);
	}
	return 1;
}

static long deliver_frame(long wire, struct wire_frame *frame)
{
#if Keeper
	progress++;
#endif
	return sys(__NR_write, wire, frame->bytes, frame->length);
}

/*
 * Reflects packets until the kernel sends no more, and returns how many. `fates` has two bits for
 * each: 1 loses it, 2 doubles it, and 3 holds it back behind the next. The bits of `flips` are
 * flipped in the first, at `offset` bytes into its transport header.
 */
static long syz_wire_reflect(long wire, u64 fates, u64 offset, long flips, long unused)
{
	struct wire_frame frame, held;
	int count = 0;

	held.length = 0;
	/* Reading anything else could block. */
	if (ask_device(wire, "", TUNGETIFF, 0) < 0)
		return -EINVAL;
	for (int reads = 0; reads < WIRE_MOST_FRAMES; reads++) {
		int fate = fates >> 2 * count & 3;

		if ((frame.length = sys(__NR_read, wire, frame.bytes, WIRE_FRAME_SIZE)) <= 0)
			break;
		if (!turn_around(&frame))
			continue;
		if (!count++ && (u8)flips && frame.end > frame.transport) {
			frame.bytes[frame.transport + offset % (frame.end - frame.transport)] ^= flips;
			seal_frame(&frame);
		}
		if (fate == 3 && !held.length) {
			held = frame;
			continue;
		}
		for (int copies = fate == 1 ? 0 : fate == 2 ? 2 : 1; copies; copies--)
			deliver_frame(wire, &frame);
		if (held.length)
			deliver_frame(wire, &held);
		held.length = 0;
	}
	if (held.length)
		deliver_frame(wire, &held);
	return count;
}

static long reflect_all(long wire)
{
	return syz_wire_reflect(wire, 0, 0, 0, 0);
}

/* Has the kernel receive frames, each of which follows its 16-bit length. Returns how many. */
static long syz_wire_receive(long wire, u64 frames, u64 size, long unused)
{
	struct wire_frame frame;
	int count = 0;
	u16 length;

	for (u64 place = 0; place + 2 <= size && count < WIRE_MOST_FRAMES; place += 2 + length, count++) {
		long result;

		if (copy_in(&length, frames + place, 2))
			return -EFAULT;
		if ((frame.length = length) > WIRE_FRAME_SIZE)
			return -EMSGSIZE;
		if (copy_in(frame.bytes, frames + place + 2, length))
			return -EFAULT;
		seal_frame(&frame);
		if ((result = deliver_frame(wire, &frame)) < 0)
			return result;
	}
	return count;
}

/* Sends datagrams of zeros from a new socket, and reflects those that reach the wire. */
static long syz_wire_send(long wire, long address, long protocol, long priority, long size, u64 count, long unused)
{
	u8 data[2 * WIRE_FRAME_SIZE] = {0};
	u16 to[14];
	long fd, result = 0;

	if (copy_in(to, address, sizeof(to)))
		return -EFAULT;
	if ((u64)size > sizeof(data))
		return -EMSGSIZE;
	/* ICMP stands for an echo request of either family, which starts with its type. */
	if (protocol == IPPROTO_ICMP) {
		protocol = to[0] == AF_INET6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
		data[0] = to[0] == AF_INET6 ? 128 : 8;
	}
	if ((fd = sys(__NR_socket, to[0], SOCK_DGRAM, protocol)) < 0)
		return fd;
	sys(__NR_setsockopt, fd, SOL_SOCKET, SO_BROADCAST, &(int){1}, 4);
	sys(__NR_setsockopt, fd, SOL_SOCKET, SO_PRIORITY, &priority, 4);
#if Agent
	restart_trace();
#endif
	for (int i = 0; i < WIRE_MOST_FRAMES && i < count; i++)
		result = sys(__NR_sendto, fd, data, size, MSG_DONTWAIT, to, sizeof(to));
	reflect_all(wire);
	sys(__NR_close, fd);
	return result;
}

/* The chunks count from the first sequence number of the side whose data they are about. */
static void raise_sequence_numbers(struct wire_frame *frame, u32 own, u32 other)
{
	for (int place = frame->transport + 12; place + 8 <= frame->length; place += (read_be16(frame->bytes + place + 2) + 3) / 4 * 4 ?: 4) {
		u8 *chunk = frame->bytes + place;

		switch (chunk[0]) {
		/* DATA, CWR, I-DATA, and FORWARD-TSN, ASCONF and I-FORWARD-TSN */
		case 0: case 13: case 64: case 192 ... 194:
			raise_be32(chunk + 4, own);
			break;
		/* SACK, SHUTDOWN, ECNE and ASCONF-ACK */
		case 3: case 7: case 12: case 128:
			raise_be32(chunk + 4, other);
			break;
		/* RE-CONFIG, which is a response or a request */
		case 130:
			raise_be32(chunk + 8, chunk[5] == 16 ? other : own);
		}
	}
}

/*
 * Makes up the next packet of the latest connection, and reflects the answers. It keeps the first
 * 12 bytes of the transport header: the ports, and TCP's two numbers or SCTP's tag and checksum.
 */
static long syz_wire_forge(long wire, long side, long rest, u64 size, long unused)
{
	struct wire_frame frame = latest_reflected[side & 1].frame;
	u8 *header = frame.bytes + frame.network, *segment = frame.bytes + frame.transport;
	long result;

	if (!frame.length)
		return -ENOTCONN;
	if (size > WIRE_FRAME_SIZE || frame.transport + 12 + size > WIRE_FRAME_SIZE)
		return -EMSGSIZE;
	/* SYN and FIN each take a number. */
	if (frame.protocol == IPPROTO_TCP)
		raise_be32(segment + 4, frame.end - frame.transport - segment[12] / 16 * 4 + !!(segment[13] & 3));
	if (copy_in(segment + 12, rest, size))
		return -EFAULT;
	/* The given length of the header leaves out the three words that were kept. */
	if (frame.protocol == IPPROTO_TCP)
		segment[12] += 0x30;
	frame.length = frame.transport + 12 + size;
	if (frame.address_size == 4)
		write_be16(header + 2, frame.length - frame.network);
	else
		write_be16(header + 4, frame.length - frame.network - 40);
	if (frame.protocol == IPPROTO_SCTP)
		raise_sequence_numbers(&frame, latest_reflected[side & 1].first_tsn, latest_reflected[~side & 1].first_tsn);
	seal_frame(&frame);
	if ((result = deliver_frame(wire, &frame)) >= 0)
		reflect_all(wire);
	return result;
}
