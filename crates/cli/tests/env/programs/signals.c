/* Handlers, masks, a stack for signals, and waiting for one. */
#include "test.h"
#include <sys/signalfd.h>

static char stack[1 << 16];

static void handle(int signal, siginfo_t *info, void *context)
{
    char *here = (char *)&signal;
    say("%d from %d, on its own stack: %d\n", signal, info->si_pid, here > stack && here < stack + sizeof stack);
}

int main(void)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    check(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = handle, .sa_mask = all, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGUSR1);
    sigprocmask(SIG_BLOCK, &all, NULL);
    kill(getpid(), SIGUSR1);
    fills(sigpending(OUT));
    check(sigsuspend(&none) == -1 && errno == EINTR);
    raise(SIGUSR2);
    check(sigwaitinfo(&all, OUT) == SIGUSR2);
    raise(SIGHUP);
    fills(read(signalfd(-1, &all, 0), OUT, 128));
}
