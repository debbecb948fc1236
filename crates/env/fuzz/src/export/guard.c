/* A preloaded allocator that turns heap errors into crashes. Each block ends at a protected page, and
   stays protected once it is freed. The bytes that alignment leaves are checked at `free` and at exit. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Linux allows a process about 65,000 mappings, and each block takes two. */
enum { PAGE = 4096, MARGIN = 16, FILLER = 0xa5, MOST_LIVE = 20000, MOST_BLOCKS = 1 << 22 };
#define ARENA_BYTES (1UL << 40)

void *__libc_memalign(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static struct block {
    unsigned char *start;
    size_t size;
    int is_freed;
} blocks[MOST_BLOCKS];
static unsigned char *arena;
static size_t used, count, live;
static char lock;

static void fail(const char *text) {
    if (write(2, text, strlen(text))) {}
    abort();
}

static unsigned char *page_end(unsigned char *at) { return at + (-(uintptr_t)at & (PAGE - 1)); }

void *memalign(size_t alignment, size_t size) {
    alignment = alignment < MARGIN ? MARGIN : alignment;
    if (alignment > PAGE || size > ARENA_BYTES >> 8)
        return __libc_memalign(alignment, size);
    size_t padded = (size + alignment - 1) & -alignment, length = (padded + MARGIN + PAGE - 1) & -PAGE;
    unsigned char *start = NULL;
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) {}
    if (!arena)
        arena = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena != MAP_FAILED && live < MOST_LIVE && count < MOST_BLOCKS && used + length < ARENA_BYTES &&
        mprotect(arena + used, length, PROT_READ | PROT_WRITE) == 0) {
        start = arena + used + length - padded;
        memset(start - MARGIN, FILLER, MARGIN);
        memset(start + size, FILLER, padded - size);
        blocks[count] = (struct block){start, size, 0};
        used += length + PAGE, count++, live++;
    }
    __atomic_clear(&lock, __ATOMIC_RELEASE);
    return start ? start : __libc_memalign(alignment, size);
}

/* NULL for one of the C library's. */
static struct block *find(unsigned char *start) {
    if (!start || (size_t)(start - arena) >= used)
        return NULL;
    size_t low = 0, high = count;
    while (high - low > 1)
        *(blocks[(low + high) / 2].start <= start ? &low : &high) = (low + high) / 2;
    if (blocks[low].start != start || blocks[low].is_freed)
        fail("guard: double or invalid free\n");
    return &blocks[low];
}

static void check(const struct block *block) {
    unsigned char *end = block->start + block->size;
    for (unsigned char *at = block->start - MARGIN; at < page_end(end); at++) {
        at = at == block->start ? end : at;
        if (at < page_end(end) && *at != FILLER)
            fail("guard: heap overflow\n");
    }
}

void free(void *start) {
    struct block *block = find(start);
    if (!block) {
        __libc_free(start);
        return;
    }
    check(block);
    unsigned char *first = page_end(block->start - MARGIN + 1) - PAGE;
    block->is_freed = 1;
    __atomic_fetch_sub(&live, 1, __ATOMIC_RELAXED);
    mmap(first, page_end(block->start + block->size) - first, PROT_NONE,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void *malloc(size_t size) { return memalign(MARGIN, size); }

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **out, size_t alignment, size_t size) {
    return (*out = memalign(alignment, size)) ? 0 : ENOMEM;
}

void *calloc(size_t items, size_t size) {
    void *start = __builtin_mul_overflow(items, size, &size) ? NULL : memalign(MARGIN, size);
    return start ? memset(start, 0, size) : NULL;
}

void *realloc(void *old, size_t size) {
    struct block *block = find(old);
    if (old && !block)
        return __libc_realloc(old, size);
    void *start = old && !size ? NULL : malloc(size);
    if (old && (start || !size)) {
        if (start)
            memcpy(start, old, size < block->size ? size : block->size);
        free(old);
    }
    return start;
}

size_t malloc_usable_size(void *start) {
    struct block *block = find(start);
    /* glibc keeps a block's size in the word before it, with three flags. */
    return block ? block->size : start ? (((size_t *)start)[-1] & ~7UL) - MARGIN : 0;
}

__attribute__((destructor)) static void check_all(void) {
    for (size_t index = 0; index < count; index++)
        if (!blocks[index].is_freed)
            check(&blocks[index]);
}
