#define CRC32C_POLYNOMIAL 0x82f63b78

/* The kind of CRC that takes the lowest bit first. */
static u32 reflected_crc(u32 polynomial, u32 crc, const void *bytes, u64 size)
{
	for (u64 place = 0; place < size; place++) {
		crc ^= ((const u8 *)bytes)[place];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (polynomial & -(crc & 1));
	}
	return crc;
}

static u32 crc32c(u32 crc, const void *bytes, u64 size)
{
	return reflected_crc(CRC32C_POLYNOMIAL, crc, bytes, size);
}
