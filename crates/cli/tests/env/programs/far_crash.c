/* Crashes on nearly any change to its input, but only after a long log. */
#include "planted.h"

static apart void stumble(void) { *nowhere = 1; }

int main(void)
{
    char line[64] = "h";
    check(read(0, line, sizeof line - 1) >= 0);
    for (int turn = 0; turn < 3000; turn++)
        say("log\n");
    if (line[0] != 'h')
        stumble();
    return 0;
}
