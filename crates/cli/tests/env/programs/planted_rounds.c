/* Fails after twelve right steps of one loop, none of which has a block of its own. */
#include "planted.h"

static volatile int steps;

static apart void walk(const char *text)
{
    static const volatile unsigned char is_step[256] = {['+'] = 1, ['-'] = 2};
    for (int at = 0; is_step[(unsigned char)text[at]] >> at % 2 & 1; at++)
        steps++;
    nowhere = (int *)((uintptr_t)&steps * (1 - (steps + 1000) / 1012));
    *nowhere = 0;
}

int main(int count, char **arguments)
{
    char text[64];
    walk(slurp(arguments[count - 1], text, sizeof text));
    return 0;
}
