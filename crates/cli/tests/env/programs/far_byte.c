/* Reads its input byte by byte, and crashes at the end of a long one if an early byte is a `Z`. */
#include "planted.h"

static apart void stumble(void) { *nowhere = 1; }

int main(void)
{
    static char bytes[4096];
    size_t count = 0;
    while (count < sizeof bytes && read(0, bytes + count, 1) == 1)
        count++;
    if (count >= 3000 && bytes[5] == 'Z')
        stumble();
    return 0;
}
