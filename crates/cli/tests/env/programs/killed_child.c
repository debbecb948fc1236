/* Kills a child that is waiting. */
#include "test.h"

int main(void)
{
    int ends[2];
    check(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        say("child %d\n", getpid());
        check(write(ends[1], "x", 1) == 1);
        pause();
    }
    check(read(ends[0], OUT, 1) == 1 && kill(child, SIGKILL) == 0);
    fills(waitid(P_PID, child, OUT, WEXITED));
}
