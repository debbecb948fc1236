/* Forks from a second thread, and starts a thread in the child. */
#include "test.h"

static void *report(void *name)
{
    say("%s %d\n", (char *)name, gettid());
    return NULL;
}

static void *split(void *unused)
{
    pthread_t thread;
    pid_t child = fork();
    if (child == 0) {
        pthread_create(&thread, NULL, report, "child");
        _exit(pthread_join(thread, NULL));
    }
    check(status_of(child) == 0);
    return report("parent");
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, split, NULL);
    return pthread_join(thread, NULL);
}
