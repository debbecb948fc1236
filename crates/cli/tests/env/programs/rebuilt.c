/* Sums a record that it gets from a file, or else from its standard input. A record that starts
   with a byte above 127 crashes it. Macros make the builds that a test goes through. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef CHUNK
#define CHUNK 64
#endif

#ifdef LIBRARY
int weigh(int);
#else
#define weigh(byte) (byte)
#endif

static int *volatile nowhere;

__attribute__((noinline)) static int digest(const unsigned char *record, int length) {
    int sum = 0;
#ifndef FIXED
    if (length > 0 && record[0] > 127)
        *nowhere = 1;
#endif
    for (int i = 0; i < length; i++) {
        if (record[i] < 16)
            sum += printf("control\n");
        else if (record[i] > 'z')
            sum += printf("high\n");
        else if (record[i] >= '0' && record[i] <= '9')
            sum += printf("digit\n");
        sum += weigh(record[i]);
    }
    return nowhere ? 0 : sum;
}

int main(int count, char **arguments) {
    unsigned char record[256];
    int length = 0, got;
#ifdef SETTINGS
    if (open("settings", O_RDONLY) < 0)
        return fputs("no settings\n", stderr), 1;
#endif
#ifdef DEAF
    count = 2, arguments[1] = "/dev/null";
#endif
    int input = count > 1 ? open(arguments[1], O_RDONLY) : 0;
    while (length + CHUNK <= (int)sizeof record && (got = read(input, record + length, CHUNK)) > 0)
        length += got;
#ifdef VARIABLE
    length = sprintf((char *)record, "%.200s", getenv("RECORD"));
#endif
    printf("sum %d\n", digest(record, length));
    /* Only a replay may get here a second time. */
    close(open("ran", O_CREAT | O_WRONLY, 0600));
}
