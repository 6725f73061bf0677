#include "env/searchqa/passage.h"

#include "env/data/terms.h"
#include "env/searchqa/answer.h"

#include <stdint.h>
#include <string.h>

/* Three passages then take about the 500 tokens that Search-R1 allows an observation. */
enum { MEAN_TEXT_BYTES = 700, MAX_TITLE_BYTES = 300, MAX_QUERY_TERMS = 64 };

static void clear_passage(void *data)
{
    HpQaPassage *passage = data;
    g_free(passage->id);
    g_free(passage->title);
    g_free(passage->text);
}

GArray *hp_qa_passages_new(void)
{
    GArray *passages = g_array_new(FALSE, FALSE, sizeof(HpQaPassage));
    g_array_set_clear_func(passages, clear_passage);
    return passages;
}

static void cut(char *text, size_t max_bytes)
{
    if (strlen(text) > max_bytes)
        *g_utf8_find_prev_char(text, text + max_bytes + 1) = '\0';
}

/* Contents of one line have no title. */
void hp_qa_passages_add(GArray *passages, const char *id, const char *contents)
{
    const char *end = strchr(contents, '\n');
    HpQaPassage passage = {g_strdup(id), g_strndup(contents, end ? (size_t)(end - contents) : 0),
                           g_strdup(end ? end + 1 : contents)};
    cut(g_strchomp(passage.title), MAX_TITLE_BYTES);
    g_array_append_val(passages, passage);
}

/* Raises a cap by what the texts below it leave unused, until that is used up. */
void hp_qa_passages_fit(GArray *passages)
{
    size_t budget = (size_t)MEAN_TEXT_BYTES * passages->len, cap = 0;
    for (size_t raised = MEAN_TEXT_BYTES; raised > cap;) {
        cap = raised;
        size_t used = 0, n_longer = 0;
        for (unsigned i = 0; i < passages->len; i++) {
            size_t length = strlen(g_array_index(passages, HpQaPassage, i).text);
            used += MIN(length, cap);
            n_longer += length > cap;
        }
        raised += n_longer ? (budget - used) / n_longer : 0;
    }
    for (unsigned i = 0; i < passages->len; i++)
        cut(g_array_index(passages, HpQaPassage, i).text, cap);
}

/* A bit for each of the query's terms that `text` holds. */
static uint64_t find_terms(const char *text, char **wanted)
{
    g_auto(GStrv) terms = hp_terms_new(text);
    uint64_t found = 0;
    for (size_t i = 0; i < MAX_QUERY_TERMS && wanted[i]; i++)
        found |= (uint64_t)g_strv_contains((const char **)terms, wanted[i]) << i;
    return found;
}

static bool ends_sentence(const char *word)
{
    size_t length = strlen(word);
    return length > 3 && strchr(".?!", word[length - 1]);
}

/* A run starts with a sentence. The title's terms count for none, as they hold for every run. */
void hp_qa_passage_shorten(HpQaPassage *passage, const char *query, size_t n_words)
{
    g_auto(GStrv) wanted = hp_terms_new(query);
    g_autofree char *line = hp_qa_one_line_dup(passage->text);
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    size_t n = g_strv_length(words), best_start = 0;
    g_autofree uint64_t *terms = g_new(uint64_t, n + 1);
    for (size_t i = 0; i < n; i++)
        terms[i] = find_terms(words[i], wanted);
    uint64_t in_title = find_terms(passage->title, wanted);
    int best = 0;
    for (size_t start = 0; start < n; start++) {
        if (start && !ends_sentence(words[start - 1]))
            continue;
        uint64_t found = in_title;
        for (size_t i = start; i < MIN(start + n_words, n); i++)
            found |= terms[i];
        if (__builtin_popcountll(found) > best) {
            best = __builtin_popcountll(found);
            best_start = start;
        }
    }
    GString *run = g_string_new(NULL);
    for (size_t i = best_start; i < MIN(best_start + n_words, n); i++)
        g_string_append_printf(run, "%s%s", run->len ? " " : "", words[i]);
    g_free(passage->text);
    passage->text = g_string_free(run, FALSE);
}
