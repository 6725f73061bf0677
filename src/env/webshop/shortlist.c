/* Cuts a product's long lists of option values down, as a retriever in front of an agent would. */
#include "env/webshop/product.h"

#include "env/webshop/text.h"

#include <string.h>

/* A value that occurs whole beats any of which only some words do. Then more letters win. */
static size_t rate(const char *value, const char *text)
{
    if (strstr(text, value))
        return G_MAXUINT32 + strlen(value);
    size_t n_shared = 0;
    g_auto(GStrv) words = g_strsplit_set(value, " -", -1);
    for (char **word = words; *word; word++)
        n_shared += strstr(text, *word) ? strlen(*word) : 0;
    return n_shared;
}

static void shorten(const char **values, const char *text, size_t max_values)
{
    size_t n_values = hp_shop_list_length(values), n_kept = 0;
    if (n_values <= max_values)
        return;
    g_autofree size_t *ratings = g_new(size_t, n_values);
    for (size_t i = 0; i < n_values; i++)
        ratings[i] = rate(values[i], text);
    for (size_t i = 0; i < n_values; i++) {
        size_t n_better = 0;
        for (size_t j = 0; j < n_values && n_better < max_values; j++)
            n_better += ratings[j] > ratings[i] || (ratings[j] == ratings[i] && j < i);
        if (n_better < max_values)
            values[n_kept++] = values[i];
    }
    values[n_kept] = NULL;
}

void hp_shop_shortlist(HpShopProduct *product, const char *text, size_t max_values)
{
    g_autofree char *lowered = hp_shop_lower_dup(text);
    for (size_t i = 0; i < product->n_groups; i++)
        shorten((const char **)product->groups[i].values, lowered, max_values);
}
