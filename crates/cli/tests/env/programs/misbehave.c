/* Reads a letter and a number, and goes wrong in the way that the letter names. */
#include "test.h"
#include <assert.h>
#include <malloc.h>
#include <setjmp.h>

#define APART __attribute__((noinline))

static volatile int sink;
static char *volatile nowhere;
static sigjmp_buf recovery;

APART void poke(volatile char *place) { *place = 1; }
APART void peek(volatile char *place) { sink = *place; }
APART void measure(const char *text) { sink = strlen(text); }
APART void insist(int value) { assert(value < 0); }
APART void trap(void) { __asm__ volatile("int3"); }
APART void divide(int by) { sink = sink / by; }
APART void jump(long to) { ((void (*)(void))to)(); sink++; }

APART __attribute__((stack_protect)) void smash(int length)
{
    char text[8];
    memset(text, 'x', length);
}

APART void pong(int padding);
APART void ping(int padding) { if (sink >= 0) pong(padding); sink++; }
APART void pong(int padding)
{
    char text[32];
    snprintf(text, sizeof text, "%d", padding);
    if (sink >= 0) ping(text[0]);
    sink++;
}
APART void recurse(int padding)
{
    poke(alloca(padding + 1));
    ping(0);
    sink++;
}

APART void toil(int turns) { while (turns--) sink = 1; }
APART void spin(int turns) { while (sink >= 0) toil(turns); }

static void give_up(int signal) { say("signal %d\n", signal); _exit(3); }
static void linger(int signal) { for (;;) pause(); }
static void recover(int signal) { siglongjmp(recovery, signal); }

APART char *obtain(int size) { char *block = malloc(size); sink = 0; return block; }
APART void release(char *block) { free(block); sink = 0; }

/* Uses each of the allocator's functions as it is meant to be used. */
APART void behave(char *old, int turns)
{
    strcpy(old, "kept");
    char *grown = realloc(old, 5000), *zeros = calloc(3, 7), *copy = strdup(grown);
    void *aligned;
    check(posix_memalign(&aligned, 8192, 10) == 0 && (uintptr_t)aligned % 8192 == 0);
    check(zeros[20] == 0 && malloc_usable_size(copy) >= 5);
    memset(aligned, 1, malloc_usable_size(aligned));
    while (turns--)
        poke(obtain(24) + 23);
    say("%s\n", copy);
    free(grown), free(zeros), free(copy), free(aligned), free(NULL);
    malloc_trim(0);
}

int main(void)
{
    char input[32] = {0};
    char *old = obtain(24), *neighbour = obtain(24), *block;
    check(read(0, input, sizeof input - 1) > 0);
    int number = atoi(input + 1);
    switch (input[0]) {
    case 'n': poke(nowhere + number); break;
    case 's': measure(nowhere + number); break;
    case 'a': insist(number); break;
    case 't': trap(); break;
    case 'z': divide(number); break;
    case 'j': jump(number); break;
    case 'k': smash(number); break;
    case 'r': recurse(number); break;
    case 'l': spin(number); break;
    case 'c': toil(number); break;
    case 'e': say("==1==ERROR: AddressSanitizer: echoed\n"); break;
    case 'g': signal(SIGSEGV, give_up); poke(nowhere); break;
    case 'G': signal(SIGSEGV, linger); poke(nowhere); break;
    case 'm':
        signal(SIGSEGV, recover);
        if (!sigsetjmp(recovery, 1))
            poke(nowhere);
        return 3;
    case 'b': behave(old, number); break;
    case 'w': block = obtain(10); poke(block + number); release(block); break;
    case 'x': poke(obtain(number)); break;
    case 'p': peek(obtain(10) + number); break;
    case 'u': block = obtain(10); release(block); peek(block); break;
    case 'd': block = obtain(10); release(block); release(block); break;
    case 'W': memset(old, 'x', number); break;
    case 'U': release(old); poke(old); break;
    case 'D': release(old); release(old); break;
    case 'P': *(char **)old = neighbour; release(old); peek(*(char *volatile *)old); break;
    }
    say("done\n");
    return 0;
}
