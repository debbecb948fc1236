/* Helpers that copy for all commands, a salted handle, round sizes, and records with a header. */
#include <kernel.h>

#define PARCEL_NEW 0x7001
#define PARCEL_SIZE 0x7002

#pragma pack(push, 1)
struct parcel_size {
	u8 kind;
	u32 shelf, rows, bytes;
};
#pragma pack(pop)

struct header { u16 type, length; };
struct placing { u32 shelf, weight; };

static void *shelves[8];
static u32 salt;
static char note[16];

bool is_power_of_2(unsigned long);
void *memcpy(void *, const void *, size_t);

static int fetch(void *to, unsigned long from, size_t size)
{
	return copy_from_user(to, (void __user *)from, size) ? -EFAULT : 0;
}

static int answer(unsigned long to, const void *from, size_t size)
{
	return copy_to_user((void __user *)to, from, size) ? -EFAULT : 0;
}

static bool is_unknown(u32 handle)
{
	return !shelves[(handle ^ salt) % 8];
}

static long parcel_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct parcel_size size;
	u32 free = 0, handle;
	long ret = -ENOTTY;

	switch (cmd) {
	case PARCEL_NEW:
		while (shelves[free])
			free++;
		shelves[free] = file;
		handle = free ^ salt;
		ret = answer(arg, &handle, sizeof(handle));
		break;
	case PARCEL_SIZE:
		ret = fetch(&size, arg, sizeof(size));
		if (ret)
			break;
		if (is_unknown(size.shelf) || size.rows < 4 || size.rows > 20 || !is_power_of_2(size.rows))
			ret = -EINVAL;
		else if (!size.bytes || size.bytes % 32 || size.bytes > 128)
			ret = -EINVAL;
		break;
	}
	return ret;
}

static ssize_t parcel_write(struct file *file, const char __user *buf, size_t count, loff_t *at)
{
	struct header *header = memdup_user(buf, count);
	const struct placing *placing;

	switch (header->type) {
	case 1:
		placing = (const void *)(header + 1);
		if (is_unknown(placing->shelf) || placing->weight > 7)
			return -EINVAL;
		break;
	case 2:
		if (header->length > sizeof(note))
			return -EINVAL;
		memcpy(note, (char *)header + sizeof(*header), header->length);
		break;
	}
	return count;
}

const struct file_operations parcel_fops = { .write = parcel_write, .unlocked_ioctl = parcel_ioctl };
