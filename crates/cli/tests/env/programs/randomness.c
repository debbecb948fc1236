/* Each way to get random bytes from the kernel. */
#include "test.h"
#include <sys/auxv.h>
#include <sys/random.h>

int main(void)
{
    fills(getrandom(OUT, 33, 0));
    fills(read(open("/dev/urandom", O_RDONLY), OUT, 33));
    digest("AT_RANDOM", (void *)getauxval(AT_RANDOM), 16);
    say("%u %d\n", arc4random(), getpid());
}
