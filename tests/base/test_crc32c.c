#include "base/crc32c.h"

#include <glib.h>

/* The values are those of RFC 3720, appendix B.4, and the usual check value. */
static void test_published_values(void)
{
    uint8_t zeros[32] = {0}, rising[32];
    for (size_t i = 0; i < sizeof rising; i++)
        rising[i] = (uint8_t)i;
    g_assert_cmphex(hp_crc32c(0, "123456789", 9), ==, 0xE3069283);
    g_assert_cmphex(hp_crc32c(0, zeros, 32), ==, 0x8A9136AA);
    for (size_t cut = 0; cut <= 32; cut++)
        g_assert_cmphex(hp_crc32c(hp_crc32c(0, rising, cut), rising + cut, 32 - cut), ==,
                        0x46DD794E);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/crc32c/published-values", test_published_values);
    return g_test_run();
}
