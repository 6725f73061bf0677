/* Usage: tokenize TOKENIZER.json
 * For each line of input, a JSON string, prints its ids as trusted and as plain text, and what the
 * trusted ids decode to. `hairpin score` would run a model over them as well. */
#include "base/json.h"
#include "chat/tokenizer.h"

#include <stdio.h>

static json_t *ids_json(const GArray *ids)
{
    json_t *list = json_array();
    for (guint i = 0; i < ids->len; i++)
        json_array_append_new(list, json_integer(g_array_index(ids, int32_t, i)));
    return list;
}

static void print_ids(const HpTokenizer *tokenizer, const char *text)
{
    g_autoptr(GArray) trusted = g_array_new(FALSE, FALSE, sizeof(int32_t));
    g_autoptr(GArray) plain = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_tokenizer_encode_trusted(tokenizer, text, trusted);
    hp_tokenizer_encode(tokenizer, text, plain);
    g_autofree char *decoded =
        hp_tokenizer_decode(tokenizer, (int32_t *)trusted->data, trusted->len);
    g_autoptr(json_t) result = json_pack("{so so ss}", "trusted", ids_json(trusted), "plain",
                                         ids_json(plain), "decoded", decoded);
    json_dumpf(result, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 2);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpTokenizer) tokenizer = hp_tokenizer_load(argv[1], &error);
    g_assert_no_error(error);
    for (;;) {
        g_autoptr(json_t) text = json_loadf(stdin, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
        if (!text)
            return !feof(stdin);
        print_ids(tokenizer, json_string_value(text));
    }
}
