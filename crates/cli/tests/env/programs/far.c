/* Reads a line, works for long in the way that its argument names, and only then acts on the line. */
#include "planted.h"

#define TURNS 2000

static volatile sig_atomic_t stopped, done;

static void stop(int signal) { stopped = signal; }

static void *sleeper(void *unused)
{
    usleep(1000);
    done = 1;
    return unused;
}

static apart void stumble(void) { *nowhere = 1; }

static apart void read_for_ever(void)
{
    for (char byte;;)
        check(read(0, &byte, 1) >= 0);
}

static apart void call_for_ever(void)
{
    for (;;)
        getppid();
}

static apart void serve(int sleeps)
{
    int ends[2];
    check(pipe2(ends, O_NONBLOCK) == 0);
    for (char byte; read(ends[0], &byte, 1) < 0;)
        if (sleeps)
            usleep(1000);
}

int main(int argc, char **argv)
{
    char line[64] = "h", byte;
    pthread_t thread;
    int zeros = open("zeros", O_RDONLY);
    check(argc == 2 && read(0, line, sizeof line - 1) >= 0);
    /* A mutant that skips this call is out of step for the rest. */
    if (line[0] == 'h')
        getuid();
    switch (argv[1][0]) {
    case 'l': for (int turn = 0; turn < TURNS; turn++) say("log\n"); break;
    case 'r': for (int turn = 0; turn < TURNS; turn++) check(read(zeros, &byte, 1) >= 0); break;
    case 's': for (int turn = 0; turn < 300; turn++) usleep(1); break;
    case 'w': for (int turn = 0; turn < 20; turn++) poll(&(struct pollfd){0, 0, 0}, 1, 1); break;
    case 'b':
        signal(SIGALRM, stop);
        ualarm(20000, 0);
        for (int turn = 0; !stopped || turn < 100; turn++)
            getppid();
        break;
    }
    switch (line[0]) {
    case 'h': break;
    case 'e': read_for_ever(); break;
    case 'c': call_for_ever(); break;
    case 'p': serve(1); break;
    case 'q': serve(0); break;
    case 't':
        pthread_create(&thread, NULL, sleeper, NULL);
        while (!done)
            getppid();
        break;
    default: stumble();
    }
    return 0;
}
