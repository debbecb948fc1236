/* Prints its state, does what its input says, and prints its state again. */
#include "test.h"

#include <fenv.h>

#define PAGES 300
#define PAGE 4096

static int counter;
static __thread int own = 1;
static char *block, *fixed, *heap;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int work;

static void state(void)
{
    struct sigaction action;
    int sum = 0;
    for (int page = 0; page < PAGES; page++)
        sum += block[page * PAGE];
    sigaction(SIGUSR1, NULL, &action);
    say("%d %d %d %d %d %d %d %p\n", counter, own, sum, fixed[0], heap[0], fegetround(),
        action.sa_handler != SIG_DFL, sbrk(0));
}

static void count(int signal) { counter += signal; }

static void *helper(void *unused)
{
    pthread_mutex_lock(&lock);
    while (!work)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    own = 7;
    counter += 100;
    if (work == 2)
        _exit(own);
    return unused;
}

static void finish(pthread_t thread, int how)
{
    pthread_mutex_lock(&lock);
    work = how;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}

static char *map(void *address, size_t length, int flags)
{
    return mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

/* Grows the heap by pages that must be zeros, and fills them. */
static char *fill(int pages)
{
    char *start = sbrk(pages * PAGE);
    for (int at = 0; at < pages * PAGE; at++)
        check(start[at]++ == 0);
    return start;
}

#define on(word) if (strcmp(order, word) == 0)

int main(void)
{
    char order[64] = "";
    pthread_t waiting, started;
    memset(block = map(NULL, PAGES * PAGE, 0), 1, PAGES * PAGE);
    *(fixed = map(NULL, PAGE, 0)) = 5;
    mprotect(fixed, PAGE, PROT_READ);
    *(heap = malloc(16)) = 9;
    pthread_create(&waiting, NULL, helper, NULL);
    say("ready\n");
    check(read(0, order, sizeof order - 1) >= 0);
    state();

    on("exit") _exit(3);
    on("fault") *(volatile char *)fixed = 0;
    on("stray") counter = ((volatile char *)sbrk(0))[100 * PAGE];
    on("abort") abort();
    on("spin") for (;;) __asm__ volatile("");
    on("calls") for (;;) getppid();
    on("messages") for (;;) say("more and more\n");
    on("wait") pause();
    on("unemulated") syscall(SYS_ptrace, 0, 0, 0, 0);
    on("execute") execl("/bin/true", "true", NULL);
    on("greed") for (;;) map(NULL, 64 << 20, 0);
    on("wreck code") memset((void *)0x70000000, 0xf4, 1 << 20);
    on("wreck snapshot") block[0]++, memset((void *)0x482000000000, 0xff, 16 * PAGE);
    on("write") counter++, own++, heap[0]++, memset(block, 2, PAGES * PAGE);
    on("round") fesetround(FE_UPWARD);
    on("signal") signal(SIGUSR1, count), raise(SIGUSR1);
    on("unmap") block[PAGE]++, munmap(block, PAGES * PAGE);
    on("replace") block[0]++, map(block, 100 * PAGE, MAP_FIXED)[PAGE] = 4;
    on("discard") madvise(block, PAGE, MADV_DONTNEED), madvise(block + 100 * PAGE, 200 * PAGE, MADV_DONTNEED);
    on("unprotect") mprotect(fixed, PAGE, PROT_READ | PROT_WRITE), fixed[0]++;
    on("protect") block[0]++, mprotect(block, PAGE, PROT_READ), *(volatile char *)block = 0;
    on("move") block = mremap(block, PAGES * PAGE, 9 * PAGES * PAGE, MREMAP_MAYMOVE), block[0]++;
    on("grow") counter = *(char *)memset(sbrk(4 << 20), 1, 4 << 20);
    on("regrow") *(char *)sbrk(2 * PAGE) = 1, sbrk(-2 * PAGE), counter = 1 + ((char *)sbrk(2 * PAGE))[PAGE];
    on("fill") fill(101);
    on("fill far") fill(600), sbrk(-550 * PAGE), fill(550);
    on("fill from below") sbrk(-2 * PAGE), fill(103), sbrk(-103 * PAGE), fill(103);
    on("fill and protect") mprotect(fill(101), PAGE, PROT_READ), fill(1);
    on("fill and unmap") munmap(fill(101), PAGE);
    on("fill and map") *map(fill(99) + 100 * PAGE, PAGE, MAP_FIXED) = 1;
    on("fill and stray") fill(101), counter = ((volatile char *)sbrk(-PAGE))[-1];
    on("join") finish(waiting, 1);
    on("thread") pthread_create(&started, NULL, helper, NULL), finish(started, 1), finish(waiting, 1);
    on("exit in thread") finish(waiting, 2);
    on("fork") counter = fork() == -1 && errno == EAGAIN;
    on("sleep") {
        time_t before = time(NULL);
        sleep(3600);
        counter = (time(NULL) - before) / 1000;
    }
    state();
    return 0;
}
