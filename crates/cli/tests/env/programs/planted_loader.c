/* Loads the file `input` in each of the ways that its arguments name.
 *
 * All ways must agree, which they do for any file that stays as it is. The planted bugs come with
 * the words `long`, `short` and `changed`. */
#include "planted.h"
#include <sys/sendfile.h>
#include <sys/uio.h>

#define ROOM (4 << 20)
static char first[ROOM], got[ROOM];
static ssize_t first_size = -1;
static int have_bytes;

static apart void disagree(void) { abort(); }
static apart void overflow(void) { *nowhere = 1; }

static apart void agree(ssize_t size, int differs)
{
    if (differs || (first_size >= 0 && size != first_size))
        disagree();
    first_size = size;
}

static void sized(ssize_t size)
{
    check(size >= 0);
    agree(size, 0);
}

static void loaded(const char *bytes, ssize_t size)
{
    check(size >= 0);
    agree(size, have_bytes && memcmp(first, bytes, size));
    memcpy(first, bytes, size);
    have_bytes = 1;
}

static int opened(const char *path, int flags)
{
    int fd = open(path, flags, 0600);
    check(fd >= 0);
    return fd;
}

static off_t size_of(int fd)
{
    struct stat status;
    check(fstat(fd, &status) == 0);
    return status.st_size;
}

/* A read that does not fill its buffer has met the end. */
static void in_pieces(int fd, size_t piece)
{
    ssize_t size = 0, count;
    do {
        count = read(fd, got + size, piece);
        check(count >= 0);
        size += count;
    } while ((size_t)count == piece);
    loaded(got, size);
}

static void load(const char *way)
{
#define way_is(name) (!strcmp(way, name))
    int fd = opened("input", O_RDONLY);
    if way_is ("read") {
        loaded(got, read(fd, got, ROOM));
    } else if way_is ("pieces") {
        in_pieces(fd, 5);
        check(lseek(fd, 0, SEEK_SET) == 0);
        in_pieces(dup(fd), 7);
    } else if way_is ("pread") {
        loaded(got, pread(fd, got, ROOM, 0));
    } else if way_is ("readv") {
        loaded(got, readv(fd, (struct iovec[]){{got, 3}, {got + 3, ROOM - 3}}, 2));
    } else if way_is ("fstat") {
        sized(size_of(fd));
        loaded(got, read(fd, got, first_size));
    } else if way_is ("stat") {
        struct stat status;
        check(stat("./input", &status) == 0);
        sized(status.st_size);
        loaded(got, read(fd, got, first_size));
    } else if way_is ("statx") {
        struct statx status;
        check(statx(fd, "", AT_EMPTY_PATH, STATX_SIZE, &status) == 0);
        sized(status.stx_size);
        check(statx(AT_FDCWD, "input", 0, STATX_SIZE, &status) == 0);
        sized(status.stx_size);
        loaded(got, read(fd, got, first_size));
    } else if way_is ("ftell") {
        FILE *file = fdopen(fd, "r");
        check(fseek(file, 0, SEEK_END) == 0);
        sized(ftell(file));
        check(fseek(file, 0, SEEK_SET) == 0);
        size_t count = fread(got, 1, first_size, file);
        check(!ferror(file));
        loaded(got, count);
    } else if way_is ("stdio") {
        FILE *file = fdopen(fd, "r");
        size_t count = fread(got, 1, ROOM, file);
        check(!ferror(file));
        loaded(got, count);
    } else if way_is ("fionread") {
        int left;
        check(ioctl(fd, FIONREAD, &left) == 0);
        sized(left);
        loaded(got, read(fd, got, left));
    } else if way_is ("mmap") {
        sized(size_of(fd));
        char *bytes = mmap(0, first_size, PROT_READ, MAP_PRIVATE, fd, 0);
        check(bytes != MAP_FAILED);
        loaded(bytes, first_size);
        check(madvise(bytes, first_size, MADV_DONTNEED) == 0);
        loaded(bytes, first_size);
    } else if way_is ("unsized") {
        volatile char *bytes = mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
        check(bytes != MAP_FAILED);
        (void)bytes[0];
    } else if way_is ("absolute") {
        char path[4096];
        check(getcwd(path, sizeof path - 8));
        loaded(got, read(opened(strcat(path, "/input"), O_RDONLY), got, ROOM));
    } else if way_is ("symlink") {
        loaded(got, read(opened("link", O_RDONLY), got, ROOM));
    } else if way_is ("stdin") {
        in_pieces(0, 5);
    } else if way_is ("rewind") {
        check(lseek(0, 0, SEEK_SET) == 0);
        sized(size_of(0));
        in_pieces(0, 64);
    } else if way_is ("copy") {
        /* What it has written itself must come back. */
        int copy = opened("copy", O_RDWR | O_CREAT | O_TRUNC | O_APPEND);
        check(write(copy, "junk", 4) == 4 && ftruncate(copy, 0) == 0);
        sized(size_of(fd));
        check(sendfile(opened("copy", O_WRONLY), fd, 0, ROOM) == first_size);
        sized(size_of(copy));
        check(write(copy, "!", 1) == 1);
        ssize_t count = pread(copy, got, ROOM, 0);
        loaded(got, count - 1);
    } else if way_is ("shared") {
        int copy = opened("shared", O_RDWR | O_CREAT | O_TRUNC);
        check(ftruncate(copy, first_size) == 0);
        char *bytes = mmap(0, first_size, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0);
        check(bytes != MAP_FAILED && pwrite(copy, first, first_size, 0) == first_size);
        loaded(bytes, first_size);
        first[0] = ++bytes[0];
        loaded(got, pread(copy, got, ROOM, 0));
        first[0]--;
    } else if way_is ("print") {
        say("%zd %.*s", first_size, (int)first_size, first);
    } else if (way_is("long") && first_size > 100) {
        overflow();
    } else if (way_is("short") && first_size < 4) {
        overflow();
    } else if (way_is("changed") && memchr(first + (1 << 20), 0, first_size > 1 << 20 ? first_size - (1 << 20) : 0)) {
        overflow();
    }
}

int main(int count, char **words)
{
    for (int at = 1; at < count; at++)
        load(words[at]);
    return 0;
}
