/* A handler repairs a fault, and the program goes on. */
#include "test.h"

static void repair(int signal, siginfo_t *info, void *context)
{
    say("fault at %p\n", info->si_addr);
    mprotect(info->si_addr, 4096, PROT_READ | PROT_WRITE);
}

int main(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = repair, .sa_flags = SA_SIGINFO}, NULL);
    *page = 4;
    say("%d\n", *page);
}
