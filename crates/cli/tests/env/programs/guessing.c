/* Once its input has changed, it does what its argument names, of which the recording has nothing.
 * A check that fails here would pass on Linux. */
#include "test.h"
#include <dirent.h>
#include <pwd.h>

static char line[64], back[64];
static ssize_t length;
static int ends[2];
static volatile sig_atomic_t rings;

static void known_paths(const char *folder)
{
    struct stat status;
    char here[4096];
    check(stat(".", &status) == 0 && S_ISDIR(status.st_mode));
    check(getcwd(here, sizeof here) && !strcmp(here, folder));
    check(readlink("sub", back, sizeof back) == -1 && errno == EINVAL);
    char *whole = realpath("./sub/known", NULL);
    check(whole && read(open(whole, O_RDONLY), back, sizeof back) == 5 && !memcmp(back, "known", 5));
    check(chdir("sub") == 0 && access("known", R_OK) == 0 && opendir("."));
    check(mkdir(folder, 0700) == -1 && errno == EEXIST);
}

static void own_changes(void)
{
    check(mkdir("made", 0700) == 0 && opendir("made"));
    check(mkdir("made", 0700) == -1 && errno == EEXIST);
    check(write(open("made/a", O_CREAT | O_EXCL | O_WRONLY, 0600), "first", 5) == 5);
    check(open("made/a", O_CREAT | O_EXCL | O_WRONLY, 0600) == -1 && errno == EEXIST);
    check(rename("made/a", "made/b") == 0 && access("made/a", F_OK) == -1);
    check(write(open("made/a", O_CREAT | O_EXCL | O_WRONLY, 0600), "2", 1) == 1);
    check(read(open("made/b", O_RDONLY), back, sizeof back) == 5 && !memcmp(back, "first", 5));
    check(unlink("sub/known") == 0 && open("sub/known", O_RDONLY) == -1 && errno == ENOENT);
    check(unlink("sub/known") == -1 && errno == ENOENT);
}

static void datagrams(void)
{
    int pair[2];
    check(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair) == 0);
    struct pollfd ready = {pair[1], POLLIN};
    check(write(pair[0], "one", 3) == 3 && write(pair[0], "three", 5) == 5);
    check(poll(&ready, 1, -1) == 1 && read(pair[1], back, 2) == 2);
    check(read(pair[1], back, sizeof back) == 5 && !memcmp(back, "three", 5));
    check(poll(&ready, 1, 0) == 0 && read(pair[1], back, 1) == -1 && errno == EAGAIN);
}

static void ring(int signal) { rings++; }

static void describe(int signal)
{
    say("%d", access("/etc/passwd", R_OK));
    abort();
}

static void stray(const char *what, const char *folder)
{
    signal(SIGALRM, ring);
    if (!strcmp(what, "user")) {
        say("%c", *getpwuid(0)->pw_name);
    } else if (!strcmp(what, "include")) {
        if (open("no-such-include", O_RDONLY) < 0)
            abort();
    } else if (!strcmp(what, "caught")) {
        signal(SIGSEGV, describe);
        *(volatile int *)(intptr_t)rings = 1;
    } else if (!strcmp(what, "overflow")) {
        rings = INT32_MAX;
        rings = rings + (int)length;
        for (int call = 0; call < 100; call++)
            getppid();
        describe(0);
    } else if (!strcmp(what, "known")) {
        known_paths(folder);
    } else if (!strcmp(what, "changes")) {
        own_changes();
    } else if (!strcmp(what, "datagrams")) {
        datagrams();
    } else if (!strcmp(what, "alarm")) {
        for (alarm(1); !rings;) {}
    } else if (!strcmp(what, "interval")) {
        for (ualarm(1000, 1000); rings < 2;)
            getppid();
    } else if (!strcmp(what, "cancelled")) {
        for (alarm(1), alarm(0); !rings;) {}
    }
}

int main(int count, char **words)
{
    check(read(open("sub/known", O_RDONLY), back, sizeof back) >= 0);
    check(pipe(ends) == 0 && write(ends[1], "<<", 2) == 2 && read(ends[0], back, 1) == 1);
    if ((length = read(0, line, sizeof line - 1)) <= 0)
        return 0;
    check(write(ends[1], line, length) == length && close(ends[1]) == 0);
    check(read(ends[0], back, sizeof back) == length + 1 && back[0] == '<');
    check(!memcmp(back + 1, line, length) && read(ends[0], back, 1) == 0);
    if (line[0] != 'h')
        stray(words[1], words[2]);
    say("done");
}
