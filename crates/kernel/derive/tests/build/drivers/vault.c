/* A switch, a helper for each command, handles from an idr, and pointers in integers. */
#include "vault.h"

struct box {
	u32 size, flags;
	u64 secret;
	u8 *data;
};

struct vault {
	struct idr boxes;
	struct file *notify;
};

static struct box *find_box(struct vault *vault, u32 id)
{
	return idr_find(&vault->boxes, id);
}

static long vault_create(struct vault *vault, void __user *argp)
{
	struct vault_create request;
	struct box *box;
	int ret;

	if (copy_from_user(&request, argp, sizeof(request)))
		return -EFAULT;
	if (!request.size || request.size > VAULT_MAX_BYTES)
		return -EINVAL;
	if (request.flags & ~VAULT_FLAGS || request.spare)
		return -EINVAL;
	box = kzalloc(sizeof(*box), 0);
	box->size = request.size;
	box->flags = request.flags;
	box->secret = get_random_u64();
	ret = idr_alloc(&vault->boxes, box, 1, 0, 0);
	if (ret < 0)
		goto out;
	request.box = ret;
	request.secret = box->secret;
	return copy_to_user(argp, &request, sizeof(request)) ? -EFAULT : 0;
out:
	kfree(box);
	return ret;
}

static long vault_write(struct vault *vault, const struct vault_write *request)
{
	struct box *box = find_box(vault, request->box);

	if (!box)
		return -ENOENT;
	if (box->secret != request->secret)
		return -EACCES;
	if (request->amount > box->size || request->amount > 100)
		return -EINVAL;
	return copy_from_user(box->data, u64_to_user_ptr(request->where), request->amount);
}

static long vault_run(struct vault *vault, unsigned long arg)
{
	struct vault_step *steps;
	struct vault_run run;
	long ret = 0;
	u32 i;

	if (copy_from_user(&run, (void __user *)arg, sizeof(run)))
		return -EFAULT;
	if (run.n < 2 || run.n > 8)
		return -EINVAL;
	vault->notify = fget(run.notify);
	steps = memdup_user(u64_to_user_ptr(run.steps), run.n * sizeof(*steps));
	for (i = 0; i < run.n && !ret; i++) {
		struct box *box = find_box(vault, steps[i].box);

		switch (steps[i].kind) {
		case VAULT_STEP_COPY:
		case VAULT_STEP_FILL:
			box->size--;
			break;
		case VAULT_STEP_SWAP:
			box->flags = 0;
			break;
		default:
			ret = -EINVAL;
		}
	}
	kfree(steps);
	return ret;
}

static long vault_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct vault *vault = file->private_data;
	void __user *argp = (void __user *)arg;

	switch (cmd) {
	case VAULT_CREATE:
		return vault_create(vault, argp);
	case VAULT_WRITE: {
		struct vault_write request;

		if (copy_from_user(&request, argp, sizeof(request)))
			return -EFAULT;
		return vault_write(vault, &request);
	}
	case VAULT_RUN:
		return vault_run(vault, arg);
	case VAULT_DROP:
		kfree(find_box(vault, arg));
		return 0;
#ifdef CONFIG_VAULT_UNUSED
	case VAULT_UNUSED:
		return 0;
#endif
	}
	return -ENOTTY;
}

static const struct file_operations vault_fops = {
	.unlocked_ioctl = vault_ioctl,
};

static struct miscdevice vault_device = { 255, "vault", &vault_fops };

int vault_init(void)
{
	return misc_register(&vault_device);
}
