/* Reads a word, spins until a timer's signal comes, and only then prints the word. */
#include "test.h"

static volatile sig_atomic_t rung;

static void ring(int signal) { rung = signal; }

int main(void)
{
    char word[32] = "";
    signal(SIGALRM, ring);
    check(read(0, word, sizeof word - 1) > 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50000}}, NULL);
    while (!rung)
        ;
    say("%s", word);
}
