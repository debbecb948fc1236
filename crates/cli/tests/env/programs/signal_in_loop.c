/* Only a signal ends a loop that makes no calls. */
#include "test.h"

static volatile int rang;

static void ring(int signal) { rang = 1; }

int main(void)
{
    unsigned long rounds = 0;
    signal(SIGALRM, ring);
    ualarm(10000, 0);
    while (!rang)
        rounds++;
    say("%lu\n", rounds);
}
