/* Closes every descriptor that it does not know, as daemons do. */
#include "test.h"

int main(void)
{
    for (int fd = 3; fd < 1100; fd++)
        close(fd);
    closefrom(3);
    check(open("input", O_RDONLY) == 3);
    fills(read(3, OUT, 100));
}
