/* Reads lines of `key = value`. One mode has a bug, which needs many workers too. */
#include "planted.h"

static apart void start_legacy_pool(long workers)
{
    if (workers > 1000)
        *nowhere = 1;
    say("a legacy pool of %ld\n", workers);
}

int main(int argc, char **argv)
{
    char text[512], key[32], value[32];
    long workers = 1;
    int legacy = 0;
    check(argc == 2);
    for (char *line = strtok(slurp(argv[1], text, sizeof text), "\n"); line; line = strtok(NULL, "\n")) {
        if (sscanf(line, "%31s = %31s", key, value) != 2)
            say("not a setting: %s\n", line);
        else if (strcmp(key, "workers") == 0)
            workers = atol(value);
        else if (strcmp(key, "mode") == 0)
            legacy = strcmp(value, "compatibility") == 0;
    }
    if (legacy)
        start_legacy_pool(workers);
    say("started with %ld workers\n", workers);
    return 0;
}
