/* Reads once, with the kind of signal handler that its argument names. */
#include "test.h"

static void nothing(int signal) {}

int main(int argc, char **argv)
{
    char text[64];
    struct sigaction action = {.sa_handler = nothing};
    action.sa_flags = strcmp(argv[1], "restarting") == 0 ? SA_RESTART : 0;
    if (strcmp(argv[1], "none") != 0)
        sigaction(SIGUSR1, &action, NULL);
    say("%s\n", read(0, text, sizeof text) < 0 ? "failed" : "read");
    return 0;
}
