/* Waits until it is stopped. With an argument it ignores polite requests. */
#include "test.h"

static void farewell(int signal)
{
    say("signal %d\n", signal);
    _exit(0);
}

int main(int argc, char **argv)
{
    signal(SIGINT, argc > 1 ? SIG_IGN : farewell);
    signal(SIGTERM, argc > 1 ? SIG_IGN : farewell);
    say("ready\n");
    check(mkdir("ready", 0700) == 0);
    for (;;)
        pause();
}
