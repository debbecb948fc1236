/* Reads its input, and uses it after a fork, which it makes in the way that its argument names. */
#include "test.h"

static __attribute__((noinline)) void serve(char first)
{
    if (first & 128)
        abort();
}

int main(int count, char **words)
{
    char first = 0, other;
    check(count == 2);
    pid_t parent = getpid();
    if (read(open("input", O_RDONLY), &first, 1) != 1)
        return 1;
    /* These mutants get to the fork out of step. */
    if (first & 1)
        getuid();
    if (!strcmp(words[1], "daemon")) {
        check(daemon(1, 1) == 0);
    } else if (!strcmp(words[1], "twice")) {
        for (int turn = 0; turn < 2; turn++)
            if (fork())
                return 0;
    } else if (!strcmp(words[1], "parent")) {
        if (!fork())
            _exit(0);
        check(wait(NULL) > 0);
        serve(first);
        return 0;
    } else if (fork()) {
        check(wait(NULL) > 0);
        if (!strcmp(words[1], "talks"))
            puts("done");
        return 0;
    }
    /* None of this fails in a real child. */
    check(getpid() != parent && kill(getpid(), 0) == 0);
    int file = open("later", O_RDONLY);
    check(file >= 0 && read(file, &other, 1) == 1 && other == 'x');
    if (strcmp(words[1], "sound"))
        serve(first);
    return 0;
}
