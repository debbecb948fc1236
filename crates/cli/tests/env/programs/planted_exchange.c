/* A server and its client. The bug is in the third request, after two that must be right. */
#include "planted.h"

static const char *const requests[] = {"HELLO there", "USER guest", "LIST all"};

static apart void purge(void)
{
    *nowhere = 1;
}

static void serve(int peer)
{
    char request[128];
    for (int turn = 0; turn < 3; turn++) {
        ssize_t length = read(peer, request, sizeof request - 1);
        check(length > 0);
        request[length] = 0;
        if (turn < 2)
            check(strcmp(request, requests[turn]) == 0);
        else if (strncmp(request, "PURGE", 5) == 0)
            purge();
        check(write(peer, "OK", 2) == 2);
    }
}

int main(void)
{
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM, &address);
    check(listen(listener, 1) == 0);
    pid_t client = fork();
    if (client == 0) {
        char answer[2];
        int server = socket(AF_INET, SOCK_STREAM, 0);
        check(connect(server, (void *)&address, sizeof address) == 0);
        for (int turn = 0; turn < 3; turn++)
            check(write(server, requests[turn], strlen(requests[turn])) > 0 && read(server, answer, 2) == 2);
        return 0;
    }
    serve(accept(listener, NULL, NULL));
    return status_of(client);
}
