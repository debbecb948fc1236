/* Aborts if the kernel does anything that Linux never does. Its only input is the file `input`. */
#include "planted.h"

#include <linux/rtnetlink.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#define trust(condition) ((condition) ? (void)0 : abort())

static void counters(void)
{
    uint64_t count = 1;
    trust(write(eventfd(0, 0), &count, 8) == 8);
    trust(read(eventfd(7, 0), &count, 8) == 8 && count == 7);

    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    check(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
    trust(read(timer, &count, 8) == 8 && count == 1);
}

static void records(void)
{
    sigset_t set;
    struct signalfd_siginfo signal;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    check(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
    trust(read(signalfd(-1, &set, 0), &signal, sizeof signal) == sizeof signal);
    trust(signal.ssi_signo == SIGUSR1);

    struct inotify_event event;
    int watcher = inotify_init();
    check(inotify_add_watch(watcher, "input", IN_OPEN) >= 0 && open("input", O_RDONLY) >= 0);
    trust(read(watcher, &event, sizeof event) == sizeof event && event.mask == IN_OPEN);

    struct nlmsghdr request = {sizeof request, NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, 5, 0};
    int route = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    trust(send(route, &request, sizeof request, 0) == sizeof request);
    trust(recv(route, scratch, sizeof scratch, 0) > 0 && ((struct nlmsghdr *)OUT)->nlmsg_seq == 5);
}

static void devices_and_pipes(void)
{
    int ends[2];
    trust(write(open("/dev/null", O_WRONLY), "gone", 4) == 4);
    trust(read(open("/dev/zero", O_RDONLY), scratch, 8) == 8 && scratch[3] == 0);
    trust(read(open("/dev/urandom", O_RDONLY), scratch, 8) == 8);
    check(pipe2(ends, O_NONBLOCK) == 0);
    trust(write(ends[1], "wake", 4) == 4);
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    trust(write(ends[1], "wake", 4) == 4);

    int memory = memfd_create("notes", 0);
    check(write(memory, "kept", 4) == 4);
    trust(pread(memory, scratch, 4, 0) == 4 && scratch[0] == 'k');

    check(mkfifo("fifo", 0600) == 0);
    trust(write(open("fifo", O_RDWR), "line", 4) == 4 || errno == EPIPE);
    /* The test makes this a pipe, and the next /dev/null. */
    trust(write(1, "said", 4) == 4 || errno == EPIPE);
    trust(write(3, "gone", 4) == 4);
}

int main(void)
{
    char text[64];
    signal(SIGPIPE, SIG_IGN);
    slurp("input", text, sizeof text);
    counters();
    records();
    devices_and_pipes();
    return 0;
}
