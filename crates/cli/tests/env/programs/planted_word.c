/* The bug needs a word that the program knows only by its hash. */
#include "planted.h"

static apart void enter(void)
{
    *nowhere = 1;
}

int main(void)
{
    unsigned char text[256];
    ssize_t length = read(0, text, sizeof text);
    for (ssize_t start = 0; start + 11 <= length; start++) {
        uint32_t hash = 0;
        for (int at = 0; at < 11; at++)
            hash = hash * 31 + text[start + at];
        if (hash == 0xf7d5d04e)
            enter();
    }
    return 0;
}
