/* Drives a target as a seeded property test. `-m thorough` tries a hundred times as many inputs,
 * and `--verbose` prints each. */
#include "fuzz.h"

enum { N_INPUTS = 250, MAX_CHANGES = 3 };

static bool check(const HpFuzzParser *parser, const GString *input)
{
    if (g_test_verbose()) {
        g_autofree char *shown = g_strescape(input->str, "\"");
        g_printerr("%s\n", shown);
    }
    return hp_fuzz_check(parser, input->str, input->len);
}

static void test_parser(const void *data)
{
    const HpFuzzParser *parser = data;
    g_autoptr(GPtrArray) seeds = hp_fuzz_seeds_new(parser);
    for (guint i = 0; i < seeds->len; i++)
        if (!check(parser, seeds->pdata[i]))
            g_error("this seed is refused: %s", ((GString *)seeds->pdata[i])->str);
    HpRandom random = hp_random_fork_text(hp_random_seed(1), parser->name);
    size_t n_inputs = g_test_thorough() ? 100 * N_INPUTS : N_INPUTS, n_taken = 0;
    for (size_t i = 0; i < n_inputs; i++) {
        const GString *seed = seeds->pdata[hp_random_below(&random, seeds->len)];
        g_autoptr(GString) input = g_string_new_len(seed->str, (gssize)seed->len);
        for (size_t n = 1 + hp_random_below(&random, MAX_CHANGES); n > 0; n--)
            hp_fuzz_mutate(input, seeds, &random);
        n_taken += check(parser, input);
    }
    g_test_message("%zu of %zu taken", n_taken, n_inputs);
    /* Or little would be tried but the first check of syntax. */
    g_assert_cmpuint(n_taken, >, n_inputs / 20);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (const HpFuzzParser *parser = hp_fuzz_parsers; parser->name; parser++) {
        g_autofree char *path = g_strconcat("/fuzz/", parser->name, NULL);
        g_test_add_data_func(path, parser, test_parser);
    }
    return g_test_run();
}
