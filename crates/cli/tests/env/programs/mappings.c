/* Private and shared mappings of a file, which changes under them. */
#include "test.h"

int main(void)
{
    int fd = open("input", O_RDWR);
    char *private = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    char *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    private[0] = 'P';
    shared[1] = 'S';
    say("%s%s", private, shared);
    fills(read(fd, OUT, 100));
    check(pwrite(fd, "W", 1, 2) == 1);
    say("%s", shared);
    check(madvise(private, 4096, MADV_DONTNEED) == 0);
    say("%s", private);
}
