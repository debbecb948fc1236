/* Makes a call through the 32-bit entry. */
#include "test.h"

int main(void)
{
    int result = 20; /* getpid */
    __asm__ volatile("int $0x80" : "+a"(result));
    say("%d\n", result);
}
