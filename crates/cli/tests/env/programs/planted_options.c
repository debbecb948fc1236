/* Has one bug behind its second argument, and one behind the variable LEVEL. */
#include "planted.h"

static volatile int base = 40000;

static apart void take_mode(const char *mode)
{
    if (strcmp(mode, "--mode=careless") == 0)
        *nowhere = 1;
}

static apart void take_level(const char *level)
{
    if (atoi(level) == base + 1234)
        *nowhere = 2;
}

int main(int count, char **arguments)
{
    char text[64];
    slurp(arguments[1], text, sizeof text);
    take_mode(arguments[count - 1]);
    take_level(getenv("LEVEL"));
    return 0;
}
