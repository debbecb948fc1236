/* Tries io_uring, and falls back on read. */
#include "test.h"

int main(void)
{
    check(syscall(SYS_io_uring_setup, 4, scratch) == -1 && errno == ENOSYS);
    fills(read(open("input", O_RDONLY), OUT, 100));
}
