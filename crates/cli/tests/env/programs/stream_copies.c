/* Writes to standard output and error through each kind of copy. */
#include "test.h"
#include <sys/resource.h>

struct passing {
    struct {
        struct cmsghdr head;
        int fd, padding;
    } control;
    struct iovec byte;
    struct mmsghdr message;
};

static struct mmsghdr *prepare(struct passing *it, int fd)
{
    *it = (struct passing){{{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, fd}, {scratch, 1},
                           {{NULL, 0, &it->byte, 1, &it->control, sizeof it->control}}};
    return &it->message;
}

static void through(const char *way, int copy, int stream)
{
    check(dprintf(copy, "%s %d\n", way, stream) > 0 && close(copy) == 0);
}

int main(void)
{
    struct rlimit limit;
    struct passing passing;
    int ends[2];
    char path[64];
    check(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    check(setrlimit(RLIMIT_NOFILE, &limit) == 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    for (int stream = 1; stream <= 2; stream++) {
        const char *name = stream == 1 ? "/dev/stdout" : "/dev/stderr";
        through("pidfd", syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, getpid(), 0), stream, 0), stream);
        through("high", dup2(stream, 2000), stream);
        through("named", open(name, O_WRONLY), stream);
        check(symlink(name, "log") == 0);
        through("link", open("./log", O_WRONLY), stream);
        check(unlink("log") == 0);
        sprintf(path, "%d", dup(stream));
        through("folder", openat(open("/dev/fd", O_PATH), path, O_WRONLY), stream);
        sprintf(path, "/proc/%d/task/%d/fd/%d", getpid(), getpid(), stream);
        through("task", open(path, O_WRONLY), stream);
        through("discarded", open("/dev/null", O_WRONLY), stream);
        check(sendmsg(-1, &prepare(&passing, stream)->msg_hdr, 0) < 0);
        check(sendmsg(ends[0], &prepare(&passing, stream)->msg_hdr, 0) == 1);
    }
    for (int stream = 1; stream <= 2; stream++)
        check(sendmmsg(ends[0], prepare(&passing, stream), 1, 0) == 1);
    pid_t child = fork();
    if (child == 0) {
        check(close(1) == 0 && close(2) == 0);
        for (int stream = 1; stream <= 2; stream++) {
            check(recvmsg(ends[1], &prepare(&passing, -1)->msg_hdr, 0) == 1);
            through("passed", passing.control.fd, stream);
        }
        for (int stream = 1; stream <= 2; stream++) {
            check(recvmmsg(ends[1], prepare(&passing, -1), 1, 0, NULL) == 1);
            through("batch", passing.control.fd, stream);
        }
        _exit(0);
    }
    check(status_of(child) == 0);
}
