/* A fast timer interrupts threads that block, cancel other threads and fork. */
#include "test.h"

static volatile long ticks, order;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static void tick(int signal)
{
    ticks++;
}

static void *sleep_until_cancelled(void *unused)
{
    while (pause() < 0)
        ;
    return NULL;
}

static void *work(void *number)
{
    for (int round = 0; round < 100; round++) {
        char byte;
        pthread_t sleeper;
        pthread_mutex_lock(&lock);
        order = (order * 31 + (long)number + ticks) % 1000003;
        pthread_mutex_unlock(&lock);
        while (write(ends[1], "x", 1) != 1 || read(ends[0], &byte, 1) != 1)
            check(errno == EINTR);
        if (round % 50 == 0) {
            pthread_create(&sleeper, NULL, sleep_until_cancelled, NULL);
            pthread_cancel(sleeper);
            pthread_join(sleeper, NULL);
            if (fork() == 0)
                _exit(0);
        }
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[4];
    check(pipe(ends) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (long at = 0; at < 4; at++)
        pthread_create(&threads[at], NULL, work, (void *)at);
    for (int at = 0; at < 4; at++)
        pthread_join(threads[at], NULL);
    signal(SIGALRM, SIG_IGN);
    say("%ld %ld\n", ticks, order);
}
