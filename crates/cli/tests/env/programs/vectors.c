/* Vectored I/O, and copies that never enter the program. */
#include "test.h"
#include <sys/sendfile.h>
#include <sys/uio.h>

int main(void)
{
    struct iovec parts[] = {{scratch, 3}, {NULL, 0}, {scratch + 100, 200}};
    int fd = open("input", O_RDONLY);
    off_t offset = 2;
    fills(readv(fd, parts, 3));
    fills(preadv(fd, parts, 3, 1));
    parts[2].iov_len = 2;
    check(writev(1, parts, 3) == 5);
    check(sendfile(1, fd, &offset, 4) == 4);
    say("%ld\n", offset);
}
