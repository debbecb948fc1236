/* A hundred thousand messages. */
#include "test.h"

int main(void)
{
    int fd = open("input", O_RDONLY);
    for (int count = 0; count < 100000; count++)
        check(pread(fd, OUT, 5, 0) == 5);
    say("done\n");
}
