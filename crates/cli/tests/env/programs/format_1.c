/* The program of the stored sample recording. It copies its input, and crashes unless that starts
 * with an `a`. It has no C library, so its recording names no file and suits any processor:
 * gcc -Os -static -nostdlib -s -Wl,-z,noseparate-code */
static long call(long number, long first, void *second, long third)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

void _start(void)
{
    char text[32];
    long length = call(0, 0, text, sizeof text);
    if (length > 0 && text[0] != 'a')
        *(volatile int *)8 = 1;
    call(1, 1, text, length > 0 ? length : 0);
    call(231, 0, 0, 0);
}
