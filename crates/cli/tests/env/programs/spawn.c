/* vfork, and the C library's ways to start a program. */
#include "test.h"
#include <spawn.h>

int main(void)
{
    pid_t child = vfork();
    if (child == 0) {
        execl("/bin/sh", "sh", "-c", "exit 3", NULL);
        _exit(1);
    }
    check(status_of(child) == 3 << 8);
    /* The child reports this through its parent's memory. */
    check(posix_spawn(&child, "/missing", NULL, NULL, (char *[]){"missing", NULL}, environ) == ENOENT);
    check(system("exit 4") == 4 << 8);
    fills(fread(OUT, 1, 100, popen("echo $$", "r")));
}
