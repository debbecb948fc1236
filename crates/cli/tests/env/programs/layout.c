/* Where everything lies, as the heap and the stack grow. */
#include "test.h"
#include <sys/auxv.h>

static int descend(int depth)
{
    volatile char frame[4096] = {depth};
    return depth ? descend(depth - 1) + frame[0] : 0;
}

int main(int argc, char **argv)
{
    char *large = malloc(1 << 20);
    large[5] = 5;
    large = realloc(large, 64 << 20);
    say("%p %p %p %p %p %p %d\n", &argc, argv[0], main, puts, malloc(1), large, large[5]);
    say("%p %lx %d\n", sbrk(1 << 20), getauxval(AT_BASE), descend(1000));
    say("%s\n", getenv("MARK"));
}
