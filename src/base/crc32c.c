#include "base/crc32c.h"

#include <pthread.h>

#define REFLECTED_POLYNOMIAL 0x82F63B78U
enum { STRIDE = 16 };

/* tables[k][b] is the remainder of the byte b followed by k zero bytes. */
static uint32_t tables[STRIDE][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t rest = byte;
        for (size_t k = 0; k < STRIDE; k++) {
            for (int bit = 0; bit < 8; bit++)
                rest = (rest >> 1) ^ (rest & 1 ? REFLECTED_POLYNOMIAL : 0);
            tables[k][byte] = rest;
        }
    }
}

uint32_t hp_crc32c(uint32_t crc, const void *data, size_t size_bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *at = data;
    crc = ~crc;
    for (; size_bytes >= STRIDE; size_bytes -= STRIDE, at += STRIDE) {
        uint32_t next = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < STRIDE; i++)
            next ^= tables[STRIDE - 1 - i][at[i] ^ (i < 4 ? (uint8_t)(crc >> (8 * i)) : 0)];
        crc = next;
    }
    for (size_t i = 0; i < size_bytes; i++)
        crc = (crc >> 8) ^ tables[0][(uint8_t)crc ^ at[i]];
    return ~crc;
}
