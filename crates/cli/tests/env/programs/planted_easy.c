/* Fails on nearly any change to its input's first byte, in the way that its argument names. */
#include "planted.h"

static apart void give_up(void)
{
    abort();
}

static apart void spin(void)
{
    for (;;)
        __asm__ volatile("");
}

static apart void stumble(void)
{
    *nowhere = 1;
}

static apart void overrun(void)
{
    volatile char *volatile block = malloc(16);
    block[16] = 1;
}

int main(int argc, char **argv)
{
    char text[64] = "h";
    check(argc == 2 && read(0, text, sizeof text - 1) >= 0);
    say("got %s\n", text);
    if (text[0] == 'h')
        return 0;
    switch (argv[1][0]) {
    case 'a': give_up(); break;
    case 'c': stumble(); break;
    case 'h': spin(); break;
    case 'o': overrun(); break;
    case 'u': syscall(SYS_acct, NULL); break;
    }
    return 1;
}
