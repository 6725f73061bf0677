#include "env/searchqa/inquiry.h"

HpQaInquiry hp_qa_inquiry_copy(const HpQaInquiry *inquiry)
{
    HpQaInquiry copy = *inquiry;
    for (HpQaSearch *search = copy.searches; search < copy.searches + copy.n_searches; search++)
        *search = (HpQaSearch){g_strdup(search->query), g_array_ref(search->passages)};
    return copy;
}

void hp_qa_inquiry_clear(HpQaInquiry *inquiry)
{
    for (; inquiry->n_searches; inquiry->n_searches--) {
        g_free(inquiry->searches[inquiry->n_searches - 1].query);
        g_array_unref(inquiry->searches[inquiry->n_searches - 1].passages);
    }
}

static HpQaPassage *passage_at(const HpQaSearch *search, size_t index)
{
    return &g_array_index(search->passages, HpQaPassage, index);
}

bool hp_qa_inquiry_search(HpQaInquiry *inquiry, const char *query, GError **error)
{
    const HpQaLibrary *library = inquiry->library;
    g_assert(inquiry->n_searches < HP_QA_MAX_SEARCHES);
    HpQaSearch *search = &inquiry->searches[inquiry->n_searches++];
    *search = (HpQaSearch){g_strdup(query), hp_qa_passages_new()};
    if (library->corpus)
        hp_qa_corpus_search(library->corpus, query, library->n_results, search->passages);
    else if (*query && !hp_qa_server_search(library->server, query, library->n_results,
                                            search->passages, error))
        return false;
    for (size_t i = 0; library->n_words && i < search->passages->len; i++)
        hp_qa_passage_shorten(passage_at(search, i), query, library->n_words);
    hp_qa_passages_fit(search->passages);
    return true;
}

char *hp_qa_inquiry_results_dup(const HpQaInquiry *inquiry)
{
    const HpQaSearch *search = &inquiry->searches[inquiry->n_searches - 1];
    bool is_short = inquiry->library->n_words;
    g_autoptr(GString) lines = g_string_new(NULL);
    for (size_t i = 0; i < search->passages->len; i++) {
        const HpQaPassage *passage = passage_at(search, i);
        g_string_append(lines, i ? "\n" : "");
        if (is_short)
            g_string_append_printf(lines, "%s %s", passage->title, passage->text);
        else
            g_string_append_printf(lines, "Doc %zu(Title: %s) %s", i + 1, passage->title,
                                   passage->text);
    }
    if (is_short)
        return g_strdup(lines->len ? lines->str : "Nothing was found.");
    return g_strconcat("\n\n<information>", lines->str, "</information>\n\n", NULL);
}

bool hp_qa_inquiry_has_asked(const HpQaInquiry *inquiry, const char *query)
{
    for (size_t i = 0; i < inquiry->n_searches; i++)
        if (g_str_equal(inquiry->searches[i].query, query))
            return true;
    return false;
}

bool hp_qa_inquiry_has_seen(const HpQaInquiry *inquiry, const char *passage_id)
{
    for (size_t i = 0; i < inquiry->n_searches; i++)
        for (size_t j = 0; j < inquiry->searches[i].passages->len; j++)
            if (g_str_equal(passage_at(&inquiry->searches[i], j)->id, passage_id))
                return true;
    return false;
}

char *hp_qa_inquiry_shown_dup(const HpQaInquiry *inquiry)
{
    GString *shown = g_string_new(NULL);
    for (size_t i = 0; i < inquiry->n_searches; i++) {
        for (size_t j = 0; j < inquiry->searches[i].passages->len; j++) {
            const HpQaPassage *passage = passage_at(&inquiry->searches[i], j);
            g_string_append_printf(shown, "%s\n%s\n", passage->title, passage->text);
        }
    }
    return g_string_free(shown, FALSE);
}
