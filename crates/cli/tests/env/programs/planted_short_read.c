/* The bug needs the very bytes that were recorded, but not all in one read. */
#include "planted.h"

static apart void reassemble(void)
{
    *nowhere = 1;
}

int main(void)
{
    char record[13];
    int reads = 0;
    for (size_t have = 0; have < sizeof record; reads++) {
        ssize_t length = read(0, record + have, sizeof record - have);
        check(length > 0);
        have += length;
    }
    uint32_t sum = 0;
    for (size_t at = 0; at < sizeof record; at++)
        sum = sum * 31 + record[at];
    /* The sum of the harness's input. */
    check(sum == 0x60519bfe);
    if (reads > 1)
        reassemble();
    return 0;
}
