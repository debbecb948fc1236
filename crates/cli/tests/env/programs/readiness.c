/* poll, select and epoll, over a pipe, an eventfd and a timer. */
#include "test.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

int main(void)
{
    int ends[2], event = eventfd(3, 0), timer = timerfd_create(CLOCK_MONOTONIC, 0), epoll = epoll_create1(0);
    check(pipe(ends) == 0);
    struct pollfd polled[] = {{ends[0], POLLIN}, {ends[1], POLLOUT}, {event, POLLIN}};
    check(poll(polled, 3, -1) == 2);
    show(polled);

    fd_set set = {0};
    struct timeval timeout = {5, 0};
    FD_SET(ends[0], &set);
    FD_SET(event, &set);
    check(select(64, &set, NULL, NULL, &timeout) == 1);
    show(set);
    show(timeout);

    check(timerfd_settime(timer, 0, &(struct itimerspec){{0, 1000}, {0, 1000000}}, NULL) == 0);
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN, {.ptr = &set}}) == 0);
    fills(epoll_wait(epoll, OUT, 8, -1));
    fills(read(timer, OUT, 8));
    fills(read(event, OUT, 8));
}
