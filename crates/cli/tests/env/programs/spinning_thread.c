/* A thread waits for another without making a call. */
#include "test.h"

static volatile int ready;

static void *prepare(void *unused)
{
    usleep(1000);
    ready = 1;
    return NULL;
}

int main(void)
{
    pthread_t thread;
    unsigned long rounds = 0;
    pthread_create(&thread, NULL, prepare, NULL);
    while (!ready)
        rounds++;
    say("%lu\n", rounds);
}
