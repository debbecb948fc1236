#define __NR_pwrite64 18
#define EFBIG 27

/* A zlib stream (RFC 1950 and 1951) on its way into a file. */
struct inflation {
	long from, end, file, written, error;
	int byte, bits_left;
	u8 window[32768];
};

static int take_bits(struct inflation *it, int count)
{
	int value = 0;

	for (int i = 0; i < count && !it->error; i++) {
		if (!it->bits_left) {
			if (it->from == it->end)
				it->error = -EINVAL;
			else if (copy_in(&it->byte, it->from++, 1))
				it->error = -EFAULT;
			it->bits_left = 8;
		}
		value |= (it->byte >> (8 - it->bits_left--) & 1) << i;
	}
	return value;
}

/* Codes count upwards: the shorter first, and those of one length in the order of their symbols. */
struct codebook {
	u16 counts[16], symbols[288];
};

static struct codebook make_codebook(const u8 *lengths, int symbols)
{
	struct codebook book = {{0}};

	for (int length = 1, placed = 0; length < 16; length++) {
		for (int symbol = 0; symbol < symbols; symbol++) {
			if (lengths[symbol] == length) {
				book.symbols[placed++] = symbol;
				book.counts[length]++;
			}
		}
	}
	return book;
}

static int take_symbol(struct inflation *it, const struct codebook *book)
{
	for (int length = 1, rank = 0, shorter = 0; length < 16; length++) {
		rank = 2 * rank + take_bits(it, 1);
		if (rank < book->counts[length])
			return book->symbols[shorter + rank];
		rank -= book->counts[length];
		shorter += book->counts[length];
	}
	it->error = -EINVAL;
	return 0;
}

/* Writes the last bytes that were made. Zeros are left as a hole. */
static void store_page(struct inflation *it, long size)
{
	static const u8 zeros[4096];
	long start = it->written - size, result = 0;

	if (__builtin_memcmp(it->window + start % 32768, zeros, size))
		result = sys(__NR_pwrite64, it->file, it->window + start % 32768, size, start);
	if (result < 0 || it->written > MOST_IMAGE_BYTES)
		it->error = result < 0 ? result : -EFBIG;
#if Keeper
	progress++;
#endif
}

static void make_byte(struct inflation *it, int byte)
{
	it->window[it->written++ % 32768] = byte;
	if (it->written % 4096 == 0)
		store_page(it, 4096);
}

/* The source may overlap what is being made, so this needs a copy that goes byte by byte. */
static void repeat_bytes(struct inflation *it, int distance, int length)
{
	while (length) {
		long to = it->written % 32768, from = (to - distance) & 32767, size = length;

		size = size < 4096 - to % 4096 ? size : 4096 - to % 4096;
		size = size < 32768 - from ? size : 32768 - from;
		transfer((long)&it->window[to], (long)&it->window[from], size);
		length -= size;
		if ((it->written += size) % 4096 == 0)
			store_page(it, 4096);
	}
}

/* Reads how long the codes of a block's `total` symbols are. */
static void take_lengths(struct inflation *it, u8 *lengths, int total)
{
	static const u8 order[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
	u8 own_lengths[19] = {0};
	struct codebook book;

	for (int i = 0, count = 4 + take_bits(it, 4); i < count; i++)
		own_lengths[order[i]] = take_bits(it, 3);
	book = make_codebook(own_lengths, 19);
	for (int done = 0; done < total && !it->error;) {
		int symbol = take_symbol(it, &book);
		int length = symbol < 16 ? symbol : symbol == 16 && done ? lengths[done - 1] : 0;
		int times = symbol < 16 ? 1 : symbol < 18 ? 3 + take_bits(it, symbol - 14) : 11 + take_bits(it, 7);

		while (times-- && done < total)
			lengths[done++] = length;
	}
}

/* Lengths and distances: each `group` symbols after the first two groups take one more bit. */
static int take_span(struct inflation *it, int symbol, int group)
{
	int extra = symbol < group ? 0 : symbol / group - 1;

	return symbol < group ? symbol : ((group + symbol % group) << extra) + take_bits(it, extra);
}

static void inflate_block(struct inflation *it, int is_fixed)
{
	int literals = is_fixed ? 288 : 257 + take_bits(it, 5);
	int distances = is_fixed ? 32 : 1 + take_bits(it, 5);
	struct codebook literal_book, distance_book;
	u8 lengths[320];

	for (int i = 0; i < 320; i++)
		lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
	if (!is_fixed)
		take_lengths(it, lengths, literals + distances);
	literal_book = make_codebook(lengths, literals);
	distance_book = make_codebook(lengths + literals, distances);
	for (int symbol; !it->error && (symbol = take_symbol(it, &literal_book)) != 256;) {
		if (symbol < 256) {
			make_byte(it, symbol);
		} else {
			int length = symbol == 285 ? 258 : 3 + take_span(it, symbol - 257, 4);

			repeat_bytes(it, 1 + take_span(it, take_symbol(it, &distance_book), 2), length);
		}
	}
}

/* Returns the length of what the stream holds, or an error. */
static long inflate_to_file(long from, long size, long file)
{
	struct inflation it = {from, from + size, file};

	if (size && (take_bits(&it, 16) & 15) != 8 && !it.error)
		return -EINVAL;
	for (int is_last = !size; !is_last && !it.error;) {
		int type;

		is_last = take_bits(&it, 1);
		type = take_bits(&it, 2);
		if (type == 0) {
			int length;

			it.bits_left = 0;
			length = take_bits(&it, 16);
			if ((take_bits(&it, 16) ^ length) != 0xffff)
				it.error = -EINVAL;
			while (length-- && !it.error)
				make_byte(&it, take_bits(&it, 8));
		} else if (type == 3) {
			it.error = -EINVAL;
		} else {
			inflate_block(&it, type == 1);
		}
	}
	store_page(&it, it.written % 4096);
	return it.error ? it.error : it.written;
}
