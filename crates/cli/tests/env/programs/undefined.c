/* Echoes its input, and misbehaves as its first byte says. With an argument it always does so once. */
#include "test.h"

#define apart __attribute__((noinline))

static volatile int large = 0x7fffffff, sink;

static apart void add(void) { sink = large + 1; }

static apart void shift(void) { sink = 1 << large; }

static apart void peek(int at)
{
    volatile char *volatile block = malloc(8);
    sink = block[at];
}

static apart void poke(int at)
{
    volatile char *volatile block = malloc(8);
    block[at] = 1;
}

int main(int argc, char **argv)
{
    char text[200] = "";
    check(read(0, text, sizeof text - 1) >= 0);
    if (argc > 1)
        argv[1][0] == 's' ? shift() : peek(8);
    for (int line = 0; line < 100; line++)
        say("%80s\n", "a long log");
    dprintf(2, "%s\n", text);
    if (text[0] == 'a')
        add();
    if (text[0] == 'p')
        poke(8);
    return 0;
}
