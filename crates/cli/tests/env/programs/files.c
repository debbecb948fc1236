/* Files, folders and what is known about them. */
#include "test.h"
#include <sys/statfs.h>

int main(void)
{
    int fd = open("input", O_RDONLY), folder = open(".", O_RDONLY);
    fills(read(fd, OUT, 5));
    fills(pread(fd, OUT, 500, 3));
    fills(fstat(fd, OUT));
    fills(statx(AT_FDCWD, "input", 0, STATX_ALL, OUT));
    fills(fstatfs(fd, OUT));
    fills(syscall(SYS_getdents64, folder, OUT, 1000));
    fills(syscall(SYS_getcwd, OUT, 1000));
    check(symlink("input", "link") == 0);
    fills(readlink("link", OUT, 3));
    fills(readlink("/proc/self/exe", OUT, 1000));
    check(open("missing", O_RDONLY) == -1 && errno == ENOENT);
}
