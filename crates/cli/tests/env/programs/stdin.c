/* Standard input, and an exit status. */
#include "test.h"

int main(void)
{
    char byte;
    while (read(0, &byte, 1) == 1)
        check(write(byte == '\n' ? 2 : 1, &byte, 1) == 1);
    return 7;
}
