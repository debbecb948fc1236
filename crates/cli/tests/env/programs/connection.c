/* Both ends of a TCP connection, in two processes. */
#include "test.h"

int main(void)
{
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM, &address);
    check(listen(listener, 1) == 0);
    pid_t child = fork();
    if (child == 0) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        check(connect(fd, (void *)&address, sizeof address) == 0 && write(fd, "ping", 4) == 4);
        _exit(read(fd, OUT, 100));
    }
    int fd = accept(listener, NULL, NULL);
    fills(read(fd, OUT, 100));
    check(write(fd, "pong!", 5) == 5);
    fills(getpeername(fd, OUT, &(socklen_t){100}));
    say("%x\nport %d\n", status_of(child), ntohs(address.sin_port));
}
