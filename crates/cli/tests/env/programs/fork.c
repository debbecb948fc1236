/* Three generations, each of which prints what it inherited. */
#include "test.h"

int main(void)
{
    char text[6] = "";
    check(read(open("input", O_RDONLY), text, 5) == 5);
    for (int generation = 1;; generation++) {
        pid_t child = generation < 3 ? fork() : -1;
        if (child == 0)
            continue;
        int status = child > 0 ? status_of(child) : 0;
        say("generation %d: %s %d %x\n", generation, text, getpid(), status);
        return generation - 1;
    }
}
