#include <stdlib.h>
#include <string.h>

const char *const keywords[] = {"unlock", "abandon", "lock"};

int main(int count, char **words) {
    unsigned number;
    if (count < 2)
        return 0;
    memcpy(&number, words[1], sizeof number);
    if (!strcmp(words[1], "sideways"))
        return 1;
    if (!memcmp(words[1], "BEGIN-ARCHIVE", 13))
        return 2;
    if (atoi(words[1]) == 271828)
        return 3;
    if (__builtin_bswap32(number) == 0xc0dec0de)
        return 4;
    return 0;
}
