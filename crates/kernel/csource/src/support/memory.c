#if Mappings
/* The calls may unmap or protect their memory. A fault in it only ends the copy. */
static volatile int copying;

#endif
static long copy(long address, const void *from, long size)
{
#if Mappings
	long to = address;

	copying = 1;
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	copying = 0;
#else
	__builtin_memcpy((void *)address, from, size);
#endif
	return address;
}

/* Puts a value at an address, and yields the address. */
#define at(address, ...) \
	({ __auto_type value_ = &(__VA_ARGS__); copy(address, value_, sizeof(*value_)); })

/* Clears memory at an address, and returns the address. */
static long zeroed(long address, long size)
{
#if Mappings
	long to = address;

	copying = 1;
	asm volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
	copying = 0;
#else
	__builtin_memset((void *)address, 0, size);
#endif
	return address;
}

/* Reads a number that a call has written. */
static u64 fetch(long address, long size)
{
	u64 value = 0;

	copy((long)&value, (void *)address, size);
	return value;
}

/* Writes a number as text of a fixed width. */
static void put_digits(long address, long width, int base, u64 value)
{
	char text[24];

	__builtin_memset(text, '0', width);
	digits(text + width, value, base);
	if (base == 16)
		text[1] = 'x';
	copy(address, text, width);
}

/* Reads a number that a call has written as text, and skips what is no digit. */
static u64 fetch_digits(long address, long width, int base)
{
	u64 value = 0;

	while (width--) {
		u8 byte = fetch(address++, 1), letter = (byte | 0x20) - 'a';
		u8 digit = byte >= '0' && byte <= '9' ? byte - '0' : letter < 6 ? letter + 10 : base;

		if (digit < base)
			value = value * base + digit;
	}
	return value;
}

/* Maps the memory that the calls' pointers point into. */
static void map_data(void)
{
	syscall(__NR_mmap, DATA_START, DATA_SIZE, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1L, 0L);
#if Faults
	/* A page fault in a call would count among its allocations. */
	zeroed(DATA_START, 2 * 4096);
#endif
}
