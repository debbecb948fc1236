/* A thread is signalled and cancelled, and another outlives the first. */
#include "test.h"

static pthread_t first;
static volatile pid_t signalled;

static void note(int signal) { signalled = gettid(); }

static void *sleep_on(void *unused)
{
    while (pause() == -1)
        continue;
    return NULL;
}

static void *outlive(void *unused)
{
    check(pthread_join(first, NULL) == 0);
    say("last %d\n", gettid());
    exit(0);
}

int main(void)
{
    pthread_t thread;
    void *result;
    signal(SIGUSR1, note);
    pthread_create(&thread, NULL, sleep_on, NULL);
    pthread_kill(thread, SIGUSR1);
    while (!signalled)
        usleep(1000);
    check(signalled != gettid() && pthread_cancel(thread) == 0);
    check(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    first = pthread_self();
    pthread_create(&thread, NULL, sleep_on, NULL);
    pthread_create(&thread, NULL, outlive, NULL);
    pthread_exit(NULL);
}
