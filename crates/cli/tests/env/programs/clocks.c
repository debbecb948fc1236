/* The clocks that the vDSO serves, and the time-stamp counter. */
#include "test.h"
#include <sched.h>
#include <x86intrin.h>

int main(void)
{
    unsigned processor;
    fills(clock_gettime(CLOCK_REALTIME, OUT));
    fills(clock_gettime(CLOCK_MONOTONIC, OUT));
    fills(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, OUT));
    fills(gettimeofday(OUT, NULL));
    say("%ld %d\n", time(NULL), sched_getcpu());
    unsigned long long first = __rdtsc(), second = __rdtscp(&processor);
    check(second > first);
    say("%llu %llu %u\n", first, second, processor);
}
