/* Uses the processor for random numbers if it says that it has them. */
#include "test.h"
#include <cpuid.h>
#include <sys/random.h>

int main(void)
{
    unsigned a, b, c, d;
    uint64_t value;
    __cpuid(1, a, b, c, d);
    if (c & bit_RDRND)
        __asm__ volatile("rdrand %0" : "=r"(value) : : "cc");
    else
        check(getrandom(&value, 8, 0) == 8);
    say("%lx\n", value);
}
