/* Reads a file byte by byte, and then the files that the build names in FILES. */
#include "test.h"

int main(int count, char **words)
{
    const char *files[] = {FILES};
    check(count == 2);
    for (int file = open(words[1], O_RDONLY); read(file, scratch, 1) == 1;)
        ;
    for (size_t at = 0; at < sizeof files / sizeof *files; at++)
        check(read(open(files[at], O_RDONLY), scratch, sizeof scratch) > 0);
    return 0;
}
