#define ETH_P_8021Q 0x8100
#define ETH_P_8021AD 0x88a8
#define IPPROTO_HOPOPTS 0
#define IPPROTO_ICMP 1
#define IPPROTO_IGMP 2
#define IPPROTO_UDP 17
#define IPPROTO_DCCP 33
#define IPPROTO_ROUTING 43
#define IPPROTO_ICMPV6 58
#define IPPROTO_DSTOPTS 60
#define IPPROTO_SCTP 132
#define IPPROTO_UDPLITE 136
#define WIRE_FRAME_SIZE 2048

/* The places are offsets into the bytes, which have room for headers that claim more than is there. */
struct wire_frame {
	int length, network, transport, end, protocol, address_size;
	u8 bytes[WIRE_FRAME_SIZE + 128];
};

static void write_be16(u8 *bytes, int value)
{
	bytes[0] = value >> 8;
	bytes[1] = value;
}

/* Finds the headers. Returns whether the frame holds a whole IP packet. A fragment gets no protocol. */
static int dissect_frame(struct wire_frame *frame)
{
	int place = 14;
	u8 *ip;

	while (place < 22 && (read_be16(frame->bytes + place - 2) == ETH_P_8021Q || read_be16(frame->bytes + place - 2) == ETH_P_8021AD))
		place += 4;
	frame->network = place;
	ip = frame->bytes + place;
	if (frame->length < place + 20)
		return 0;
	if (read_be16(ip - 2) == ETH_P_IP) {
		frame->address_size = 4;
		frame->protocol = read_be16(ip + 6) & 0x3fff ? -1 : ip[9];
		frame->transport = place + (ip[0] & 15) * 4;
		frame->end = place + read_be16(ip + 2);
	} else if (read_be16(ip - 2) == ETH_P_IPV6) {
		frame->address_size = 16;
		frame->protocol = ip[6];
		frame->end = place + 40 + read_be16(ip + 4);
		for (place += 40; place + 8 <= frame->length; place += 8 + 8 * frame->bytes[place + 1]) {
			if (frame->protocol != IPPROTO_HOPOPTS && frame->protocol != IPPROTO_ROUTING && frame->protocol != IPPROTO_DSTOPTS)
				break;
			frame->protocol = frame->bytes[place];
		}
		frame->transport = place;
	} else {
		return 0;
	}
	return frame->transport <= frame->end && frame->end <= frame->length;
}

/* The source address, which the destination follows. `header` is where an IP header starts. */
static u8 *addresses_in(struct wire_frame *frame, int header)
{
	return frame->bytes + header + (frame->address_size == 4 ? 12 : 8);
}

/* Works out the checksums of an IP packet, so that no change to it is lost on them. */
static void seal_frame(struct wire_frame *frame)
{
	u8 *header, *segment;
	int size, place;
	u32 sum;

	if (!dissect_frame(frame))
		return;
	header = frame->bytes + frame->network;
	segment = frame->bytes + frame->transport;
	size = frame->end - frame->transport;
	if (frame->address_size == 4) {
		write_be16(header + 10, 0);
		write_be16(header + 10, be16toh(checksum_of(sum_be16(header, segment - header))));
	}
	sum = frame->protocol + size + sum_be16(addresses_in(frame, frame->network), 2 * frame->address_size);
	switch (frame->protocol) {
	case IPPROTO_SCTP:
		__builtin_memset(segment + 8, 0, 4);
		__builtin_memcpy(segment + 8, &(u32){~crc32c(~0, segment, size)}, 4);
		return;
	case IPPROTO_ICMP ... IPPROTO_IGMP:
		sum = 0;
		place = 2;
		break;
	case IPPROTO_ICMPV6:
		place = 2;
		break;
	case IPPROTO_UDP:
	case IPPROTO_UDPLITE:
	case IPPROTO_DCCP:
		place = 6;
		break;
	case IPPROTO_TCP:
		place = 16;
		break;
	default:
		return;
	}
	write_be16(segment + place, 0);
	write_be16(segment + place, be16toh(checksum_of(sum + sum_be16(segment, size))));
}
