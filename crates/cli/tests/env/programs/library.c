/* With ANSWER, a library; without, a program that uses it. */
#include "test.h"

#ifdef ANSWER
int answer(void) { return ANSWER; }
#else
int answer(void);
int main(void) { say("%d\n", answer()); }
#endif
