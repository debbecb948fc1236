/* Reads the part of the file "pages" that its input names, and then a mapping of the whole. */
#include "test.h"

static void part(int file, int number)
{
    char text[4];
    ssize_t length = pread(file, text, 4, number * 4);
    say("[%.*s]", (int)length, text);
}

int main(void)
{
    char order[2] = "";
    int file = open("pages", O_RDWR);
    part(file, 2);
    check(read(0, order, 2) > 0);
    if (order[1] == 'w')
        check(pwrite(file, "XY", 2, 9) == 2);
    if (order[1] == 'o')
        say("%d %d", open("missing", O_RDONLY) < 0 && errno == ENOENT, file = open("pages", O_RDONLY));
    part(file, order[0] - '0');
    say("%.12s", (char *)mmap(NULL, 12, PROT_READ, MAP_PRIVATE, file, 0));
}
