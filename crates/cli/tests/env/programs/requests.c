/* Common ioctl, fcntl, prctl and socket requests, and facts about the process. */
#include "test.h"
#include <net/if.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>

int main(void)
{
    int fd = open("input", O_RDWR), terminal = posix_openpt(O_RDWR | O_NOCTTY);
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    fills(ioctl(fd, FIONREAD, OUT));
    fills(ioctl(terminal, TCGETS, OUT));
    fills(ioctl(terminal, TIOCGWINSZ, OUT));
    fills(ioctl(terminal, TIOCGPTN, OUT));
    struct ifconf interfaces = {.ifc_len = 1000, .ifc_buf = OUT};
    fills(ioctl(udp, SIOCGIFCONF, &interfaces));
    struct ifreq loopback = {.ifr_name = "lo"};
    struct flock lock = {.l_type = F_WRLCK};
    check(ioctl(udp, SIOCGIFMTU, &loopback) == 0 && fcntl(fd, F_GETLK, &lock) == 0);
    say("%d %d %d\n", interfaces.ifc_len, loopback.ifr_mtu, lock.l_type);
    socklen_t length = 100;
    fills(getsockopt(udp, SOL_SOCKET, SO_RCVBUF, OUT, &length));
    say("%d %d\n", length, fcntl(fd, F_DUPFD, 50));
    check(prctl(PR_SET_NAME, "renamed") == 0);
    fills(prctl(PR_GET_NAME, OUT));
    fills(prctl(PR_GET_PDEATHSIG, OUT));
    fills(uname(OUT));
    fills(sysinfo(OUT));
    fills(times(OUT));
    fills(getrusage(RUSAGE_SELF, OUT));
    fills(getrlimit(RLIMIT_NOFILE, OUT));
    fills(sched_getaffinity(0, 128, OUT));
}
