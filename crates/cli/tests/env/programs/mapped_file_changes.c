/* A file's mapping shows what is written to the file, and faults past its end. */
#include "test.h"

static int fd;

static void extend(int signal)
{
    say("bus error\n");
    check(pwrite(fd, "far", 3, 4096) == 3);
}

int main(void)
{
    fd = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
    check(write(fd, "old", 3) == 3);
    const char *shared = mmap(NULL, 8192, PROT_READ, MAP_SHARED, fd, 0);
    char *private = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    *private = 'x';
    check(pwrite(fd, "new", 3, 0) == 3);
    say("%s %s\n", shared, private);
    check(madvise(private, 4096, MADV_DONTNEED) == 0);
    say("%s\n", private);
    signal(SIGBUS, extend);
    say("%s\n", shared + 4096);
}
