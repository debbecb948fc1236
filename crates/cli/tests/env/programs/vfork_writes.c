/* What clone and a child that shares memory write for the parent. */
#include "test.h"
#include <sched.h>

/* The kernel and the child each write half of one word. */
struct words {
    _Alignas(8) int for_parent;
    int by_child;
    int for_child;
};

static int child(void *argument)
{
    struct words *words = argument;
    words->by_child = 5;
    execl("/bin/sh", "sh", "-c", "exit 7", NULL);
    _exit(127);
}

static void start(int flags, struct words *words)
{
    _Alignas(16) char stack[16384];
    siginfo_t info;
    *words = (struct words){-1, -1, -1};
    pid_t pid = clone(child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD | flags, words,
                      &words->for_parent, NULL, &words->for_child);
    if (flags & CLONE_PIDFD)
        check(waitid(P_PIDFD, words->for_parent, &info, WEXITED) == 0 && info.si_status == 7);
    else
        check(words->for_parent == pid && status_of(pid) == 7 << 8);
    check(words->for_child == (flags & CLONE_CHILD_CLEARTID ? 0 : pid));
    say("%d\n", words->by_child);
}

static volatile int global;

int main(void)
{
    static struct words words_of_all;
    struct words words;
    struct words *places[] = {&words, &words_of_all, malloc(sizeof words)};
    for (int at = 0; at < 3; at++) {
        start(CLONE_PIDFD | CLONE_CHILD_SETTID, places[at]);
        start(CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID, places[at]);
    }

    static char *volatile text;
    pid_t pid = vfork();
    if (pid == 0) {
        execl("/missing", "missing", NULL);
        global = errno;
        text = strdup("from the child");
        _exit(1);
    }
    check(status_of(pid) == 1 << 8 && global == ENOENT);
    say("%s %s\n", strdup("from the parent"), text);
    free(text);
}
