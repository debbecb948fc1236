/* Commands without types, numbers from a counter and a list, records to write, and text. */
#include <kernel.h>

#define LEDGER_NEW 0x4c01
#define LEDGER_POST 0x4c02
#define LEDGER_LIMIT 0x4c03
#define LEDGER_SHOW 0x4c04
#define LEDGER_IMPORT 0x4c05

struct posting {
	u32 account;
	u32 bytes;
};

struct limit {
	u32 mode;
	u32 ceiling;
};

struct import {
	u32 total;
	u32 magic;
};

struct entry {
	u32 magic;
	u32 account;
};

struct account {
	struct list_head link;
	u32 number;
};

struct ledger {
	struct list_head accounts;
	u32 next, mode, ceiling;
	u8 note[32];
};

static struct account *lookup(struct ledger *ledger, u32 number)
{
	struct account *account;

	list_for_each_entry(account, &ledger->accounts, link) {
		if (account->number == number)
			return account;
	}
	return NULL;
}

static struct account *make(struct ledger *ledger)
{
	struct account *account = kzalloc(sizeof(*account), 0);

	account->number = 0x1000 + ledger->next++;
	list_add(&account->link, &ledger->accounts);
	return account;
}

static long new_account(struct ledger *ledger, unsigned long arg)
{
	return make(ledger)->number;
}

static long post(struct ledger *ledger, unsigned long arg)
{
	struct posting posting;

	if (copy_from_user(&posting, (void __user *)arg, sizeof(posting)))
		return -EFAULT;
	if (!lookup(ledger, posting.account) || posting.bytes > sizeof(ledger->note))
		return -EINVAL;
	if (ledger->mode == 0x5a)
		return -EACCES;
	return copy_from_user(ledger->note, (void __user *)(arg + sizeof(posting)), posting.bytes);
}

static long set_limit(struct ledger *ledger, unsigned long arg)
{
	struct limit __user *user = (struct limit __user *)arg;
	u32 mode, ceiling;

	if (get_user(mode, &user->mode) || get_user(ceiling, &user->ceiling))
		return -EFAULT;
	if (ceiling == ledger->ceiling)
		return -EINVAL;
	ledger->mode = mode;
	ledger->ceiling = ceiling;
	return 0;
}

static long show(struct ledger *ledger, unsigned long arg)
{
	struct limit limit = { .mode = ledger->mode, .ceiling = ledger->ceiling };

	return copy_to_user((void __user *)arg, &limit, sizeof(limit));
}

static long import(struct ledger *ledger, unsigned long arg)
{
	struct import head;

	if (copy_from_user(&head, (void __user *)arg, sizeof(head)))
		return -EFAULT;
	if (head.magic != 0x1ed9e4 || head.total > 200)
		return -EINVAL;
	kfree(memdup_user((void __user *)arg, head.total));
	return 0;
}

static const struct {
	unsigned int cmd;
	long (*run)(struct ledger *, unsigned long);
} commands[] = {
	{ LEDGER_NEW, new_account },
	{ LEDGER_POST, post },
	{ LEDGER_LIMIT, set_limit },
	{ LEDGER_SHOW, show },
	{ LEDGER_IMPORT, import },
};

static long ledger_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].cmd == cmd)
			return commands[i].run(file->private_data, arg);
	return -ENOTTY;
}

static ssize_t ledger_write(struct file *file, const char __user *buf, size_t count, loff_t *at)
{
	struct entry entry;

	if (count != sizeof(entry) || copy_from_user(&entry, buf, count))
		return -EINVAL;
	if (entry.magic != 0xe27 || !lookup(file->private_data, entry.account))
		return -EINVAL;
	return count;
}

const struct file_operations ledger_fops = { .write = ledger_write, .unlocked_ioctl = ledger_ioctl };

static const char *const paces[] = { "slow", "fast" };
static unsigned int pace, depth;

static ssize_t control_store(struct device *dev, struct device_attribute *attr, const char *buf, size_t count)
{
	unsigned int i, from, to;

	for (i = 0; i < ARRAY_SIZE(paces); i++)
		if (sysfs_streq(buf, paces[i]))
			pace = i;
	if (!strncmp(buf, "depth=", 6)) {
		if (kstrtouint(buf + 6, 10, &i) || i > 9)
			return -EINVAL;
		depth = i;
	} else if (sscanf(buf, "move %u %x", &from, &to) != 2) {
		return -EINVAL;
	}
	return count;
}

DEVICE_ATTR_WO(control);
