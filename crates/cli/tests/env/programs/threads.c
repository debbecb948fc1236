/* Threads take turns under a lock, and race without one. */
#include "test.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread unsigned long own;
static volatile unsigned long locked, raced;

static void *work(void *number)
{
    own = (unsigned long)number;
    for (int round = 0; round < 200; round++) {
        pthread_mutex_lock(&lock);
        locked = locked * 31 + own;
        if (round % 16 == 0)
            usleep(10);
        pthread_mutex_unlock(&lock);
        raced = raced * 31 + own;
        sched_yield();
    }
    return (void *)(long)gettid();
}

int main(void)
{
    pthread_t threads[4];
    void *id;
    for (long at = 0; at < 4; at++)
        check(pthread_create(&threads[at], NULL, work, (void *)at) == 0);
    for (int at = 0; at < 4; at++) {
        check(pthread_join(threads[at], &id) == 0);
        say("%p\n", id);
    }
    say("%lx %lx\n", locked, raced);
}
