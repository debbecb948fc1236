/* Executes itself twice, the second time from a thread, with a descriptor left open. */
#include "test.h"

static void *again(void *stage)
{
    execl("/proc/self/exe", "exec", stage, NULL);
    abort();
}

int main(int argc, char **argv)
{
    pthread_t thread;
    say("%d %p\n", getpid(), &argc);
    if (argc == 1) {
        check(execl("/missing", "missing", NULL) == -1 && errno == ENOENT);
        check(dup2(open("input", O_RDONLY), 9) == 9);
        again("second");
    }
    fills(read(9, OUT, 4));
    if (strcmp(argv[1], "second") == 0) {
        pthread_create(&thread, NULL, again, "third");
        pthread_join(thread, NULL);
    }
}
