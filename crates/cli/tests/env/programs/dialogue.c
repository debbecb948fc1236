/* dialogue poll|select|epoll: a server that prints and echoes what its own child sends, in three
 * messages. It then waits once more, for a connection that never comes. */
#include "test.h"

#include <sys/epoll.h>
#include <sys/select.h>

static int ready(const char *way, int listener, int peer, int timeout)
{
    if (strcmp(way, "poll") == 0) {
        struct pollfd both[] = {{listener, POLLIN}, {peer, POLLIN}};
        return poll(both, 2, timeout) < 1 ? -1 : both[0].revents ? listener : peer;
    }
    if (strcmp(way, "select") == 0) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(listener, &set);
        if (peer >= 0)
            FD_SET(peer, &set);
        if (select(16, &set, NULL, NULL, timeout < 0 ? NULL : &(struct timeval){0, timeout * 1000}) < 1)
            return -1;
        return FD_ISSET(listener, &set) ? listener : peer;
    }
    struct epoll_event event;
    int list = epoll_create1(0);
    epoll_ctl(list, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN, {.u64 = listener}});
    epoll_ctl(list, EPOLL_CTL_ADD, peer, &(struct epoll_event){EPOLLIN, {.u64 = peer}});
    int found = epoll_wait(list, &event, 1, timeout);
    close(list);
    return found < 1 ? -1 : event.data.fd;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address;
    char text[8];
    int listener = bound(SOCK_STREAM, &address), peer = -1, timeout = 1;
    check(listen(listener, 1) == 0);
    if (fork() == 0) {
        check(connect(peer = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
        for (const char *word = "onetwosix"; *word; word += 3)
            check(write(peer, word, 3) == 3 && read(peer, text, 3) == 3);
        return 0;
    }
    for (;;) {
        if (ready(argv[1], listener, peer, -1) == listener) {
            peer = accept(listener, NULL, NULL);
            continue;
        }
        ssize_t length = read(peer, text, sizeof text);
        if (length == 0)
            break;
        if (length < 0)
            say("error %d;", errno);
        else if (text[0] == '!')
            timeout = -1;
        else
            say(":%zd;", write(peer, text, length));
    }
    close(peer);
    say("%d", ready(argv[1], listener, -1, timeout));
}
