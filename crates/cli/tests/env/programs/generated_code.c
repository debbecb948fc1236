/* Makes a call from code that it wrote itself. */
#include "test.h"

int main(void)
{
    /* mov $SYS_getpid, %eax; syscall; ret */
    static const unsigned char code[] = {0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    check(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    say("%d\n", ((int (*)(void))page)());
}
