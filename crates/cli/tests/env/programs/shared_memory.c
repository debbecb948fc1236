/* Prints what another process left in shared memory. */
#include "test.h"

int main(void)
{
    char *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        strcpy(shared, "from the child\n");
        _exit(0);
    }
    status_of(child);
    check(write(1, shared, 15) == 15);
}
