/* Dies of its own signal. */
#include "test.h"

int main(void)
{
    say("%d\n", getpid());
    abort();
}
