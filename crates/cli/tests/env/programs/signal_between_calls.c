/* Signals arrive while the program computes and makes the odd call. */
#include "test.h"

static volatile int ticks;

static void tick(int signal) { ticks++; }

int main(void)
{
    unsigned long rounds = 0, sum = 0;
    signal(SIGALRM, tick);
    ualarm(1000, 1000);
    for (; ticks < 20; rounds++) {
        for (int at = 0; at < 10000; at++)
            sum = sum * 31 + ticks;
        getppid();
    }
    ualarm(0, 0);
    say("%lu %lx\n", rounds, sum);
}
