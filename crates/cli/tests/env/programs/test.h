/* What the test programs share. They print what they saw, so a replay that sees anything else
 * prints something else. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define say(...) dprintf(1, __VA_ARGS__)

#define check(condition)                                                              \
    do {                                                                              \
        if (!(condition)) {                                                           \
            dprintf(2, "line %d: %s (errno %d)\n", __LINE__, #condition, errno);      \
            _exit(99);                                                                \
        }                                                                             \
    } while (0)

static inline void digest(const char *name, const void *bytes, size_t length)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < length; at++)
        hash = hash * 1000003 + ((const unsigned char *)bytes)[at];
    say("%s %lx\n", name, hash);
}

#define show(object) digest(#object, &(object), sizeof(object))

/* A buffer larger than any that a call fills, in which every byte that the kernel wrote shows. */
static unsigned char scratch[1024] __attribute__((aligned(16), unused));
#define OUT ((void *)scratch)
#define fills(call)                            \
    do {                                       \
        memset(scratch, 0xa5, sizeof scratch); \
        check((long)(call) >= 0);              \
        digest(#call, scratch, sizeof scratch); \
    } while (0)

static inline int status_of(pid_t child)
{
    int status;
    check(waitpid(child, &status, 0) == child);
    return status;
}

/* A socket on a free loopback port. */
static inline int bound(int type, struct sockaddr_in *address)
{
    socklen_t length = sizeof *address;
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    check(bind(fd, (void *)address, length) == 0 && getsockname(fd, (void *)address, &length) == 0);
    return fd;
}
