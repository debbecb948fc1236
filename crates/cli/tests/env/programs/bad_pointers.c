/* Calls that the kernel turns down for their pointers. */
#include "test.h"

int main(void)
{
    long bad = 8;
    check(syscall(SYS_read, open("input", O_RDONLY), bad, 5) == -1 && errno == EFAULT);
    check(syscall(SYS_open, bad, 0) == -1 && errno == EFAULT);
    check(syscall(SYS_recvmsg, 0, bad, 0) == -1);
    check(syscall(SYS_select, 0, 0, 0, 0, bad) == -1 && errno == EFAULT);
    check(syscall(SYS_rt_sigaction, SIGUSR1, bad, 0, 8) == -1 && errno == EFAULT);
    check(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, 0, 8) == -1 && errno == EFAULT);
    check(syscall(SYS_execve, bad, bad, bad) == -1 && errno == EFAULT);
    say("%d\n", getpid());
}
