/* A timer interrupts a sleep, and then a read that starts again. */
#include "test.h"
#include <setjmp.h>

static int ends[2];
static sigjmp_buf escape;

static void feed(int signal) { check(write(ends[1], "x", 1) == 1); }
static void leave(int signal) { siglongjmp(escape, 1); }
static void nothing(int signal) {}

static void soon(void (*handler)(int), int flags)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    ualarm(20000, 20000);
}

int main(void)
{
    struct timespec left = {0};
    check(pipe(ends) == 0);
    soon(nothing, 0);
    check(nanosleep(&(struct timespec){60, 0}, &left) == -1 && errno == EINTR);
    soon(feed, SA_RESTART);
    check(read(ends[0], OUT, 1) == 1);
    if (!sigsetjmp(escape, 1)) {
        soon(leave, SA_RESETHAND);
        for (;;)
            pause();
    }
    signal(SIGALRM, SIG_IGN);
    say("%ld %ld\n", left.tv_sec, left.tv_nsec);
}
