/* Finds the vDSO without the C library's help, and calls its functions. */
#include "test.h"
#include <elf.h>
#include <sys/prctl.h>

#define GET_AUXV 0x41555856

static char *in_vector(Elf64_auxv_t *entry)
{
    for (; entry->a_type != AT_SYSINFO_EHDR; entry++)
        check(entry->a_type != AT_NULL);
    return (char *)entry->a_un.a_val;
}

static char *in_maps(void)
{
    char line[512], *start = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "[vdso]"))
            check(sscanf(line, "%p", &start) == 1);
    return start;
}

static long call(char *vdso, const char *name, long first, long second)
{
    Elf64_Ehdr *head = (void *)vdso;
    Elf64_Shdr *sections = (void *)(vdso + head->e_shoff), *table = sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    Elf64_Sym *symbol = (void *)(vdso + table->sh_offset);
    while (strcmp(vdso + sections[table->sh_link].sh_offset + symbol->st_name, name))
        symbol++;
    return ((long (*)(long, long, long))(vdso + symbol->st_value))(first, second, 0);
}

int main(void)
{
    Elf64_auxv_t vector[64] = {0};
    char *vdso = in_maps();
    check(read(openat(open("/proc/thread-self", O_PATH), "auxv", O_RDONLY), vector, sizeof vector) > 0);
    check(in_vector(vector) == vdso);
    if (prctl(GET_AUXV, vector, sizeof vector, 0, 0) > 0)
        check(in_vector(vector) == vdso);

    time_t before = time(NULL);
    fills(call(vdso, "__vdso_clock_gettime", CLOCK_REALTIME, (long)OUT));
    check(((struct timespec *)OUT)->tv_sec >= before);
    fills(call(vdso, "__vdso_gettimeofday", (long)OUT, 0));
    fills(call(vdso, "__vdso_clock_getres", CLOCK_MONOTONIC, (long)OUT));
    fills(call(vdso, "__vdso_getcpu", (long)OUT, 0));
    check(call(vdso, "time", 0, 0) >= before);
}
