#include "base/spelling.h"

#include <glib.h>
#include <stdbool.h>

enum { MAX_LETTERS = 40 };

/* Letters to insert, delete, replace or swap with a neighbour, whatever their case. */
static size_t count_edits(const char *a, size_t n_a, const char *b, size_t n_b)
{
    size_t edits[MAX_LETTERS + 1][MAX_LETTERS + 1];
    for (size_t i = 0; i <= n_a; i++) {
        for (size_t j = 0; j <= n_b; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            size_t unmatched = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            edits[i][j] = MIN(unmatched, edits[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                edits[i][j] = MIN(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[n_a][n_b];
}

void hp_spelling_offer(HpSpelling *spelling, const char *candidate)
{
    size_t n_word = strlen(spelling->word), n_candidate = strlen(candidate);
    if (MAX(n_word, n_candidate) > MAX_LETTERS)
        return;
    size_t distance = count_edits(spelling->word, n_word, candidate, n_candidate);
    bool is_part = MIN(n_word, n_candidate) >= 3 &&
                   (strstr(candidate, spelling->word) || strstr(spelling->word, candidate));
    bool is_near = is_part || distance <= MAX(n_candidate / 3, 1);
    if (is_near && (!spelling->nearest || distance < spelling->distance))
        *spelling = (HpSpelling){spelling->word, candidate, distance};
}

char *hp_spelling_hint_dup(const HpSpelling *spelling, const char *prefix)
{
    return spelling->nearest ? g_strdup_printf("; did you mean %s%s?", prefix, spelling->nearest)
                             : g_strdup("");
}
