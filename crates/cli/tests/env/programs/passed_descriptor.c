/* A child opens a file, and passes the descriptor to its parent. */
#include "test.h"

int main(void)
{
    int ends[2];
    struct {
        struct cmsghdr head;
        int fd, padding;
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, -1};
    struct msghdr message = {NULL, 0, &(struct iovec){scratch, 1}, 1, &control, sizeof control};
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        control.fd = open("input", O_RDONLY);
        _exit(sendmsg(ends[1], &message, 0) != 1);
    }
    check(recvmsg(ends[0], &message, 0) == 1 && status_of(child) == 0);
    fills(read(dup(control.fd), OUT, 100));
}
