#include "env/searchqa/session.h"

HpQaSession hp_qa_session_copy(const HpQaSession *session)
{
    HpQaSession copy = *session;
    for (HpQaSearch *search = copy.searches; search < copy.searches + copy.n_searches; search++)
        *search = (HpQaSearch){g_strdup(search->query), g_array_ref(search->passages)};
    return copy;
}

void hp_qa_session_clear(HpQaSession *session)
{
    for (; session->n_searches; session->n_searches--) {
        g_free(session->searches[session->n_searches - 1].query);
        g_array_unref(session->searches[session->n_searches - 1].passages);
    }
}

static HpQaPassage *passage_at(const HpQaSearch *search, size_t index)
{
    return &g_array_index(search->passages, HpQaPassage, index);
}

bool hp_qa_session_search(HpQaSession *session, const char *query, GError **error)
{
    const HpQaLibrary *library = session->library;
    g_assert(session->n_searches < HP_QA_MAX_SEARCHES);
    HpQaSearch *search = &session->searches[session->n_searches++];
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

char *hp_qa_session_results_dup(const HpQaSession *session)
{
    const HpQaSearch *search = &session->searches[session->n_searches - 1];
    bool is_short = session->library->n_words;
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

bool hp_qa_session_has_asked(const HpQaSession *session, const char *query)
{
    for (size_t i = 0; i < session->n_searches; i++)
        if (g_str_equal(session->searches[i].query, query))
            return true;
    return false;
}

bool hp_qa_session_has_seen(const HpQaSession *session, const char *passage_id)
{
    for (size_t i = 0; i < session->n_searches; i++)
        for (size_t j = 0; j < session->searches[i].passages->len; j++)
            if (g_str_equal(passage_at(&session->searches[i], j)->id, passage_id))
                return true;
    return false;
}

char *hp_qa_session_shown_dup(const HpQaSession *session)
{
    GString *shown = g_string_new(NULL);
    for (size_t i = 0; i < session->n_searches; i++) {
        for (size_t j = 0; j < session->searches[i].passages->len; j++) {
            const HpQaPassage *passage = passage_at(&session->searches[i], j);
            g_string_append_printf(shown, "%s\n%s\n", passage->title, passage->text);
        }
    }
    return g_string_free(shown, FALSE);
}
