/* Reaches its sources by roundabout ways, and moves hostile bytes. */
#include "test.h"

int main(void)
{
    int ends[2], listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {AF_UNIX, "socket"};
    check(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    check(connect(client, (void *)&address, sizeof address) == 0 && write(client, "hi", 2) == 2);
    check(read(accept(listener, NULL, NULL), OUT, 9) == 2);
    check(pipe(ends) == 0 && write(ends[1], "abc", 3) == 3 && read(fcntl(ends[0], F_DUPFD, 20), OUT, 9) == 3);
    check(mkdir("folder", 0700) == 0 && chdir("folder") == 0);
    check(write(creat("\033[2J\xff", 0600), "\033]0;title\a\xc2\x9b", 12) == 12);
    int fd = openat(open("..", O_RDONLY), "./input", O_RDONLY);
    check(mmap(NULL, 12, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    check(read(open("/dev/stdin", O_RDONLY), OUT, 5) == 5);
    say("done\n");
}
