/* Reads the files that the build names in FILES, and takes no notice of its arguments. */
#include "test.h"

int main(void)
{
    const char *files[] = {FILES};
    for (size_t at = 0; at < sizeof files / sizeof *files; at++)
        check(read(open(files[at], O_RDONLY), scratch, sizeof scratch) > 0);
    return 0;
}
