/* What the programs with planted bugs share. */
#include "test.h"

#define apart __attribute__((noinline, noipa))

static int *volatile nowhere;

/* Reads a small file as a string, without its last newline. */
static inline char *slurp(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY);
    check(fd >= 0);
    ssize_t length = read(fd, text, size - 1);
    check(length >= 0 && close(fd) == 0);
    text[length > 0 && text[length - 1] == '\n' ? length - 1 : length] = 0;
    return text;
}
