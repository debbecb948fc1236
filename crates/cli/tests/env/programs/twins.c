/* Has two bugs in one function. */
#include "planted.h"

static apart void parse(const char *text)
{
    if (text[0] < 'h')
        nowhere[1] = 1;
    if (text[0] > 'h')
        *(volatile char *)nowhere = text[1];
}

int main(void)
{
    char text[64] = "h";
    check(read(0, text, sizeof text - 1) >= 0);
    parse(text);
    return 0;
}
