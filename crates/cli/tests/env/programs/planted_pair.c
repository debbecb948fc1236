/* The bug needs one word in each of two files. */
#include "planted.h"

static apart void draw_rotated(const char *paper)
{
    if (strcmp(paper, "envelope") == 0)
        *nowhere = 1;
    say("rotated\n");
}

int main(void)
{
    char layout[64], paper[64];
    slurp("layout", layout, sizeof layout);
    slurp("paper", paper, sizeof paper);
    if (strcmp(layout, "landscape") == 0)
        draw_rotated(paper);
    return 0;
}
