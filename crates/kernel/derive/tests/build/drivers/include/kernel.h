/* As much of a kernel as the drivers beside this need to compile. They are never run. */
#ifndef KERNEL_H
#define KERNEL_H

typedef unsigned char u8, bool;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64, size_t;
typedef long ssize_t, loff_t;

#define NULL ((void *)0)
#define __user
#define __packed __attribute__((packed))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define u64_to_user_ptr(x) ((void *)(x))
#define get_user(x, pointer) copy_from_user(&(x), pointer, sizeof(x))
#define put_user(x, pointer) ({ typeof(*(pointer)) value = (x); copy_to_user(pointer, &value, sizeof(value)); })
#define min(a, b) ((a) < (b) ? (a) : (b))
#define struct_size(p, member, count) (sizeof(*(p)) + sizeof((p)->member[0]) * (count))
#define list_for_each_entry(each, head, member) for (each = (void *)(head)->next; each; each = (void *)each->member.next)

enum { false, true };
enum { ENOENT = 2, ENOMEM = 12, EACCES, EFAULT, EINVAL = 22, ENOTTY = 25, ENOSPC = 28 };

#define _IOC(direction, type, number, size) ((unsigned)(direction) << 30 | (unsigned)(size) << 16 | (type) << 8 | (number))
#define _IO(type, number) _IOC(0, type, number, 0)
#define _IOW(type, number, argument) _IOC(1, type, number, sizeof(argument))
#define _IOR(type, number, argument) _IOC(2, type, number, sizeof(argument))
#define _IOWR(type, number, argument) _IOC(3, type, number, sizeof(argument))
#define _IOC_NR(command) ((command) & 0xff)
#define _IOC_TYPE(command) ((command) >> 8 & 0xff)
#define _IOC_SIZE(command) ((command) >> 16 & 0x3fff)

struct list_head { struct list_head *next, *prev; };
struct idr { void *root; };
struct device;

struct file {
	const struct file_operations *f_op;
	void *private_data;
};

struct file_operations {
	void *owner;
	ssize_t (*write)(struct file *, const char __user *, size_t, loff_t *);
	long (*unlocked_ioctl)(struct file *, unsigned int, unsigned long);
};

struct miscdevice {
	int minor;
	const char *name;
	const struct file_operations *fops;
};

struct device_attribute {
	struct attribute { const char *name; } attr;
	ssize_t (*store)(struct device *, struct device_attribute *, const char *, size_t);
};

#define DEVICE_ATTR_WO(_name) \
	struct device_attribute dev_attr_##_name = { .attr = { .name = #_name }, .store = _name##_store }

unsigned long copy_from_user(void *, const void __user *, unsigned long);
unsigned long copy_to_user(void __user *, const void *, unsigned long);
void *memdup_user(const void __user *, size_t);
void *kzalloc(size_t, int);
void kfree(const void *);
int idr_alloc(struct idr *, void *, int, int, int);
void *idr_find(struct idr *, unsigned long);
void list_add(struct list_head *, struct list_head *);
u64 get_random_u64(void);
struct file *fget(unsigned int);
int anon_inode_getfd(const char *, const struct file_operations *, void *, int);
struct file *anon_inode_getfile(const char *, const struct file_operations *, void *, int);
int get_unused_fd_flags(unsigned);
void fd_install(unsigned int, struct file *);
int misc_register(struct miscdevice *);
int strcmp(const char *, const char *);
int strncmp(const char *, const char *, size_t);
int sscanf(const char *, const char *, ...);
bool sysfs_streq(const char *, const char *);
int kstrtouint(const char *, unsigned int, unsigned int *);

enum {
	NLA_UNSPEC, NLA_U8, NLA_U16, NLA_U32, NLA_U64, NLA_STRING, NLA_FLAG, NLA_MSECS, NLA_NESTED,
	NLA_NESTED_ARRAY, NLA_NUL_STRING, NLA_BINARY,
};
enum { NLA_VALIDATE_RANGE = 1, NLA_VALIDATE_MASK = 5 };

struct nlattr { u16 nla_len, nla_type; };
struct sk_buff;
struct netlink_callback;

struct nla_policy {
	u8 type, validation_type;
	u16 len;
	union {
		u32 mask;
		const struct nla_policy *nested_policy;
		struct { short min, max; };
	};
};

#define NLA_POLICY_RANGE(kind, low, high) \
	{ .type = kind, .validation_type = NLA_VALIDATE_RANGE, .min = low, .max = high }
#define NLA_POLICY_MASK(kind, bits) { .type = kind, .validation_type = NLA_VALIDATE_MASK, .mask = bits }
#define NLA_POLICY_NESTED(policy) { .type = NLA_NESTED, .nested_policy = policy, .len = ARRAY_SIZE(policy) - 1 }
#define nla_for_each_nested(each, nest, rest) for (each = nla_data(nest); rest > 0; each++, rest--)

struct genl_info { struct nlattr **attrs; };

struct genl_small_ops {
	int (*doit)(struct sk_buff *, struct genl_info *);
	int (*dumpit)(struct sk_buff *, struct netlink_callback *);
	u8 cmd;
};

struct genl_family {
	unsigned int hdrsize;
	char name[16];
	unsigned int version, maxattr;
	u8 netnsok : 1;
	u8 n_small_ops;
	const struct nla_policy *policy;
	const struct genl_small_ops *small_ops;
};

void *nla_data(const struct nlattr *);
int nla_len(const struct nlattr *);
u32 nla_get_u32(const struct nlattr *);
int nla_parse_nested(struct nlattr **, int, const struct nlattr *, const struct nla_policy *, void *);
int genl_register_family(struct genl_family *);

#endif
