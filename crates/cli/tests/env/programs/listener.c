/* Serves connections on a port of the kernel's choosing, which it writes to a file. It crashes when a
   client that has said hello sends a byte above 127. With an argument, a child serves each one. */
#include "planted.h"

static apart void overflow(void)
{
    *nowhere = 1;
}

static void serve(int peer)
{
    unsigned char request[128];
    int is_greeted = 0;
    for (ssize_t length; (length = read(peer, request, sizeof request)) > 0;) {
        if (is_greeted && request[0] > 127)
            overflow();
        is_greeted |= length == 5 && memcmp(request, "hello", 5) == 0;
        check(write(peer, "ok", 2) == 2);
    }
}

int main(int count, char **arguments)
{
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM, &address);
    check(listen(listener, 8) == 0);
    dprintf(creat("port", 0600), "%d\n", ntohs(address.sin_port));
    for (int turn = 0; turn < 2; turn++) {
        int peer = accept(listener, NULL, NULL);
        if (count == 1)
            serve(peer);
        else if (fork() == 0)
            return serve(peer), 0;
        close(peer);
        wait(NULL);
    }
}
