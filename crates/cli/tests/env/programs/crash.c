/* Dies of a fault. */
#include "test.h"

int main(void)
{
    say("%d\n", getpid());
    *(volatile int *)8 = 0;
}
