/* Action resolution: a list of ever looser rules. */
#include "agent/resolve.h"

#include "chat/calls.h"

#include <string.h>

#define MIN_OVERLAP 0.6

/* The runs of characters that `in_word` accepts, case-folded, with a space on each side of each. */
static char *words_new(const char *text, gboolean (*in_word)(gunichar))
{
    g_autofree char *folded = g_utf8_casefold(text, -1);
    GString *words = g_string_new(" ");
    for (const char *at = folded; *at; at = g_utf8_next_char(at)) {
        if (in_word(g_utf8_get_char(at)))
            g_string_append_unichar(words, g_utf8_get_char(at));
        else if (words->str[words->len - 1] != ' ')
            g_string_append_c(words, ' ');
    }
    if (words->str[words->len - 1] != ' ')
        g_string_append_c(words, ' ');
    return g_string_free(words, FALSE);
}

static gboolean is_not_space(gunichar c)
{
    return !g_unichar_isspace(c);
}

/* NULL if it makes none. */
static json_t *calls_new(const char *action)
{
    g_autoptr(json_t) message = strstr(action, HP_CALL_OPEN) ? hp_reply_parse(action) : NULL;
    return json_incref(json_object_get(message, "tool_calls"));
}

bool hp_action_equal(const char *a, const char *b)
{
    if (!a || !b)
        return false;
    g_autoptr(json_t) a_calls = calls_new(a);
    g_autoptr(json_t) b_calls = calls_new(b);
    if (a_calls || b_calls)
        return json_equal(a_calls, b_calls);
    g_autofree char *a_words = words_new(a, is_not_space);
    g_autofree char *b_words = words_new(b, is_not_space);
    return g_str_equal(a_words, b_words);
}

bool hp_action_is_among(const char *action, const char *const *actions)
{
    for (; *actions; actions++)
        if (hp_action_equal(action, *actions))
            return true;
    return false;
}

/* ---- The rules: a form to put both texts in, and a score, which is 0 for no match ---- */

static char *normalised(const char *text)
{
    return words_new(text, g_unichar_isalnum);
}

static char *without_articles(const char *text)
{
    g_autofree char *all = normalised(text);
    GString *words = g_string_new(all);
    g_string_replace(words, " the ", " ", 0);
    g_string_replace(words, " an ", " ", 0);
    g_string_replace(words, " a ", " ", 0);
    return g_string_free(words, FALSE);
}

static double equal(const char *named, const char *action)
{
    return g_str_equal(named, action);
}

static double contained(const char *named, const char *action)
{
    return strstr(action, named) != NULL;
}

static GHashTable *word_set_new(const char *words)
{
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) list = g_strsplit(words, " ", -1);
    for (char **word = list; *word; word++)
        if (**word)
            g_hash_table_add(set, g_strdup(*word));
    return set;
}

static double overlap(const char *named, const char *action)
{
    g_autofree char *joined = g_strconcat(named, action, NULL);
    g_autoptr(GHashTable) a = word_set_new(named);
    g_autoptr(GHashTable) b = word_set_new(action);
    g_autoptr(GHashTable) either = word_set_new(joined);
    double n_either = g_hash_table_size(either);
    double jaccard = (g_hash_table_size(a) + g_hash_table_size(b) - n_either) / n_either;
    return jaccard > MIN_OVERLAP ? jaccard : 0;
}

typedef struct {
    char *(*form_new)(const char *text);
    double (*score)(const char *named, const char *action);
} Rule;

static const Rule rules[] = {
    {g_strdup, equal},           {normalised, equal},
    {without_articles, equal},   {without_articles, contained},
    {without_articles, overlap},
};

static bool is_blank(const char *text)
{
    return hp_action_equal(text, "");
}

static const char *only_winner(const Rule *rule, const char *named, const char *const *admissible)
{
    g_autofree char *wanted = rule->form_new(named);
    if (is_blank(wanted))
        return NULL;
    const char *winner = NULL;
    double best = 0;
    for (; *admissible; admissible++) {
        g_autofree char *action = rule->form_new(*admissible);
        double score = rule->score(wanted, action);
        if (score >= best)
            winner = score > best ? *admissible : NULL;
        best = MAX(best, score);
    }
    return winner;
}

const char *hp_action_resolve(const char *named, const char *const *admissible)
{
    if (!admissible)
        return is_blank(named) ? NULL : named;
    const char *winner = NULL;
    for (size_t i = 0; !winner && i < G_N_ELEMENTS(rules); i++)
        winner = only_winner(&rules[i], named, admissible);
    return winner;
}
