/* Reads an archive whose bugs lie behind values that it works out as it runs.
 *
 *   "ARCH", size (4, big-endian, of what follows the header), offset of the index (2), 2 spare
 *   records: type (1), length (2), payload
 *   "INDX", and a CRC of all that comes before it (4)
 *
 * Without an argument it writes a sound archive. */
#include "planted.h"

#include <stdint.h>

#define HEADER 12
#define bug(name) static apart void name(void) { *nowhere = __LINE__; }

bug(wide_value) bug(swapped_value) bug(added_value) bug(written_value) bug(computed_word)
bug(byte_loop) bug(switch_case) bug(long_record) bug(far_index) bug(inner_sum)

static volatile uint64_t seed = 0x1234;
static volatile int sink;

static uint64_t secret(int number)
{
    uint64_t value = (seed + number) * 0x9e3779b97f4a7c15;
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
}

static uint64_t little(const uint8_t *bytes, int size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static uint32_t big(const uint8_t *bytes)
{
    return __builtin_bswap32(little(bytes, 4));
}

static uint32_t crc(const uint8_t *bytes, size_t size)
{
    uint32_t sum = ~0u;
    for (size_t bit = 0; bit < 8 * size; bit++)
        sum = sum >> 1 ^ (0xedb88320 & -((sum ^ bytes[bit / 8] >> bit % 8) & 1));
    return ~sum;
}

static apart void read_word(const uint8_t *payload)
{
    char word[13] = {0}, key[10];
    for (int at = 0; at < 12; at++)
        word[at] = 'a' + secret(at + 10) % 26;
    if (strncmp((const char *)payload, word, 12) == 0)
        computed_word();
    for (int at = 0; at < 10; at++)
        key[at] = secret(at + 30) >> 40;
    int same = 0;
    while (same < 10 && key[same] == ((volatile const char *)payload)[12 + same])
        same++;
    if (same == 10)
        byte_loop();
}

static apart void read_command(uint32_t command)
{
    switch (command - (uint32_t)secret(5)) {
    case 0: sink += 3; break;
    case 1: sink *= 5; break;
    case 2: sink ^= 7; break;
    case 3: sink -= 9; break;
    case 4: sink <<= 1; break;
    case 5: sink |= 64; break;
    case 23: switch_case();
    }
}

static apart void read_record(int type, const uint8_t *payload, size_t length)
{
    if (type == 'N' && length >= 20) {
        if (little(payload, 8) == secret(1))
            wide_value();
        if (big(payload + 8) == (uint32_t)secret(2))
            swapped_value();
        if ((uint32_t)little(payload + 12, 4) * 3 + (uint32_t)seed == (uint32_t)secret(3))
            added_value();
        read_command(little(payload + 16, 4));
    } else if (type == 'T' && length < 32) {
        char text[32] = {0};
        if (strtol(memcpy(text, payload, length), NULL, 10) == (long)(secret(4) % 90000000))
            written_value();
    } else if (type == 'W' && length >= 22) {
        read_word(payload);
    } else if (type == 'B' && length == 700 + secret(6) % 100) {
        long_record();
    } else if (type == 'S' && length == 8 && crc(payload, 4) == little(payload + 4, 4)) {
        if (little(payload, 4) == (uint32_t)secret(7))
            inner_sum();
    }
}

static int write_sound(void)
{
    static uint8_t file[] = "ARCH\0\0\0\0\0\0\0\0"
                            "N\x14\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
                            "T\x03\0" "417"
                            "W\x16\0" "some letters0123456789"
                            "B\x06\0" "binary"
                            "S\x08\0" "data...."
                            "INDX...";
    size_t size = sizeof file, index = size - 8;
    file[7] = size - HEADER;
    file[8] = index;
    memcpy(file + index - 4, &(uint32_t){crc(file + index - 8, 4)}, 4);
    memcpy(file + size - 4, &(uint32_t){crc(file, size - 4)}, 4);
    return write(1, file, size) != (ssize_t)size;
}

int main(int count, char **arguments)
{
    static uint8_t file[4096];
    if (count < 2)
        return write_sound();
    ssize_t size = read(open(arguments[1], O_RDONLY), file, sizeof file);
    if (size < HEADER + 8 || memcmp(file, "ARCH", 4) != 0 || big(file + 4) + HEADER != size)
        return 1;
    if (little(file + size - 4, 4) != crc(file, size - 4))
        return 2;
    size_t index = little(file + 8, 2), at = HEADER;
    if (index + 8 > (size_t)size || memcmp(file + index, "INDX", 4) != 0)
        return 3;
    while (at + 3 <= index) {
        size_t length = little(file + at + 1, 2);
        if (length > index - at - 3)
            return 4;
        read_record(file[at], file + at + 3, length);
        at += 3 + length;
    }
    if (index > 2000 && at == index)
        far_index();
    return 0;
}
