/* A mapping of a file that grows with the file. */
#include "test.h"

int main(void)
{
    int fd = open("input", O_RDWR);
    check(pwrite(fd, "far", 3, 8192) == 3);
    char *map = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
    map = mremap(map, 4096, 5 * 4096, MREMAP_MAYMOVE);
    say("%s%s\n", map, map + 8192);
    check(pwrite(fd, "further", 7, 16384) == 7);
    say("%s\n", map + 16384);
}
