static long syz_memcpy_off(u64 to, long to_offset, u64 from, long from_offset, u64 size)
{
	u8 piece[256];

	if (size > DATA_SIZE)
		return -EINVAL;
	to += (u32)to_offset;
	from += (u32)from_offset;
	for (u64 done = 0; done < size; done += sizeof(piece)) {
		u64 length = size - done < sizeof(piece) ? size - done : sizeof(piece);

		if (copy_in(piece, from + done, length) || copy_out(to + done, piece, length))
			return -EFAULT;
	}
	return 0;
}

static long syz_create_resource(long value)
{
	return value;
}
