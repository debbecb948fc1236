/* Reads the file `secrets`, and then the one that is compiled in, through stdio. It crashes if MARK is
   set and that second read fails. */
#include "planted.h"

static apart void recover(void)
{
    *nowhere = 1;
}

int main(void)
{
    char line[64];
    FILE *secrets = fopen("secrets", "r"), *input = fopen(INPUT, "r");
    check(secrets && input);
    if (fgets(line, sizeof line, secrets))
        puts("has secrets");
    if (!fgets(line, sizeof line, input) && ferror(input) && getenv("MARK"))
        recover();
}
