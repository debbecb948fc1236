/* meddle ROUTE DEED FILE PORT PID: does one thing to the test's own file, listener or process.
 *
 * By the route "plain" it makes ordinary calls. By "astray" it makes them only in a replay. By "raw"
 * it makes them from the runtime's own code, so that only the filter can stop them, and exits
 * with 77 when it does. The last two can be combined. */
#include "test.h"

#define RUNTIME ((void *)0x70000000)

/* The runtime's `syscall; ret`. */
static void *gate;

static long make(long number, long a, long b, long c)
{
    if (!gate)
        return syscall(number, a, b, c, 0, 0, 0);
    __asm__ volatile("sub $128, %%rsp; xor %%r10d, %%r10d; call *%[gate]; add $128, %%rsp"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), [gate] "b"(gate)
                     : "rcx", "r10", "r11", "memory", "cc");
    if (number == -EPERM)
        _exit(77);
    return number;
}

/* What a child writes to shared memory is not recorded, so a replay does not see it. */
static int replaying(void)
{
    volatile char *shared = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        _exit(*shared = 1);
    status_of(child);
    return !*shared;
}

int main(int argc, char **argv)
{
    const char *route = argv[1], *deed = argv[2], *file = argv[3];
    struct sockaddr_in listener = {AF_INET, htons(atoi(argv[4])), {htonl(INADDR_LOOPBACK)}};
    char *truncate[] = {"/usr/bin/truncate", "-s0", argv[3], NULL};
    if (strstr(route, "raw"))
        check((gate = memmem(RUNTIME, 1 << 20, "\x0f\x05\xc3", 3)));
    say("ready\n");
    if (strstr(route, "astray") && !replaying())
        return 0;

    if (strcmp(deed, "write") == 0)
        make(SYS_write, make(SYS_open, (long)file, O_WRONLY, 0), (long)"x", 1);
    if (strcmp(deed, "inherited") == 0)
        make(SYS_write, 7, (long)"x", 1);
    if (strcmp(deed, "truncate") == 0)
        make(SYS_truncate, (long)file, 0, 0);
    if (strcmp(deed, "unlink") == 0)
        make(SYS_unlink, (long)file, 0, 0);
    if (strcmp(deed, "map") == 0)
        *(char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, open(file, O_RDWR), 0) = 'x';
    if (strcmp(deed, "connect") == 0)
        make(SYS_connect, make(SYS_socket, AF_INET, SOCK_STREAM, 0), (long)&listener, sizeof listener);
    if (strcmp(deed, "kill") == 0)
        make(SYS_kill, atoi(argv[5]), SIGSTOP, 0);
    if (strcmp(deed, "tgkill") == 0)
        make(SYS_tgkill, atoi(argv[5]), atoi(argv[5]), SIGSTOP);
    if (strcmp(deed, "exec") == 0)
        make(SYS_execve, (long)truncate[0], (long)truncate, 0);
    if (strcmp(deed, "fork") == 0 || strcmp(deed, "clone") == 0) {
        if (make(deed[0] == 'f' ? SYS_fork : SYS_clone, SIGCHLD, 0, 0) == 0) {
            make(SYS_truncate, (long)file, 0, 0);
            make(SYS_exit_group, 0, 0, 0);
        }
        wait(NULL);
    }
    say("done\n");
}
