#include <kernel.h>

#define VAULT_SEALED (1 << 0)
#define VAULT_SHARED (1 << 3)
#define VAULT_FLAGS (VAULT_SEALED | VAULT_SHARED)
#define VAULT_MAX_BYTES 512

enum vault_step_kind { VAULT_STEP_COPY = 1, VAULT_STEP_FILL, VAULT_STEP_SWAP = 7 };

struct vault_create {
	u32 size;
	u32 flags;
	u32 box;
	u32 spare;
	u64 secret;
};

struct vault_write {
	u32 box;
	u16 amount;
	u64 secret;
	u64 where;
};

struct vault_step {
	u8 kind;
	u32 box;
} __packed;

struct vault_run {
	u64 steps;
	u32 n;
	int notify;
};

#define VAULT_IOC(number, type) _IOWR('v', 0x10 + (number), type)
#define VAULT_CREATE VAULT_IOC(0, struct vault_create)
#define VAULT_WRITE _IOW('v', 1, struct vault_write)
#define VAULT_RUN _IOW('v', 2, struct vault_run)
#define VAULT_DROP _IO('v', 3)
#define VAULT_UNUSED _IO('v', 4)
