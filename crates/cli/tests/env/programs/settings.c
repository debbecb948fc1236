/* Prints a variable that the recording must leave as it is. */
#include "test.h"

int main(void)
{
    say("%s\n", getenv("LSAN_OPTIONS") ?: "unset");
}
