/* One command for everything, whose field `op` says what the other fields mean. */
#include <kernel.h>

enum { MUX_MAKE, MUX_FEED, MUX_TUNE };

struct mux_request {
	u32 op;
	u32 value;
	u64 extra;
};

#define MUX_DO _IOWR('m', 1, struct mux_request)

static struct idr pipes;

static bool is_pitch(u32 pitch)
{
	return pitch >= 20 && pitch <= 90;
}

static long mux_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct mux_request request;
	char food[24];

	if (cmd != MUX_DO)
		return -ENOTTY;
	if (copy_from_user(&request, (void __user *)arg, sizeof(request)))
		return -EFAULT;
	if (request.op == MUX_MAKE) {
		request.value = idr_alloc(&pipes, kzalloc(8, 0), 0, 0, 0);
		return copy_to_user((void __user *)arg, &request, sizeof(request));
	} else if (request.op == MUX_FEED) {
		if (!idr_find(&pipes, request.value))
			return -ENOENT;
		return copy_from_user(food, u64_to_user_ptr(request.extra), sizeof(food));
	} else if (request.op == MUX_TUNE) {
		if (!is_pitch(request.value))
			return -EINVAL;
		return 0;
	}
	return -EINVAL;
}

const struct file_operations mux_fops = { .unlocked_ioctl = mux_ioctl };
