#include "env/searchqa/expert.h"

#include "env/searchqa/action.h"
#include "env/searchqa/answer.h"

#include <string.h>

/* A title that the question doesn't name is a bridge, which another passage must show first. */
static char **titles_new(const HpQaCorpus *corpus, const HpQaQuestion *question)
{
    g_autoptr(GArray) passages = hp_qa_passages_new();
    for (char **id = question->supports; *id; id++)
        hp_qa_corpus_find(corpus, *id, passages);
    char **titles = g_new0(char *, passages->len + 1), **next = titles;
    for (int wants_named = 1; wants_named >= 0; wants_named--) {
        for (unsigned i = 0; i < passages->len; i++) {
            g_autofree char *bare = g_strdup(g_array_index(passages, HpQaPassage, i).title);
            g_autofree char *name = g_strndup(bare, strcspn(bare, "("));
            if (hp_qa_holds_answer(question->text, (char *[]){name, NULL}) == wants_named)
                *next++ = hp_qa_one_line_dup(g_strdelimit(bare, "\"", ' '));
        }
    }
    return titles;
}

char **hp_qa_expert_queries_new(const HpQaLibrary *library, const HpQaQuestion *question)
{
    /* A list of actions has room for no other query. */
    bool may_hop = !library->lists_answers && g_strv_length(question->supports) > 1;
    if (may_hop && question->hops)
        return g_strdupv(question->hops);
    g_auto(GStrv) titles =
        may_hop && library->corpus ? titles_new(library->corpus, question) : NULL;
    return titles && *titles ? g_steal_pointer(&titles)
                             : g_strdupv((char *[]){question->text, NULL});
}

/* A yes or a no is not to be found in a text. */
static bool has_evidence(const HpQaSession *session)
{
    const HpQaQuestion *question = session->question;
    for (char **id = question->supports; *id; id++)
        if (!hp_qa_session_has_seen(session, *id))
            return false;
    g_autofree char *shown = hp_qa_session_shown_dup(session);
    return *shown && (hp_qa_holds_answer(shown, question->golden) ||
                      hp_qa_holds_answer("yes no", question->golden));
}

/* NULL once it is time to answer. */
static char *next_query_dup(const HpQaSession *session)
{
    if (session->n_turns >= HP_QA_MAX_SEARCHES || has_evidence(session))
        return NULL;
    g_auto(GStrv) queries = hp_qa_expert_queries_new(session->library, session->question);
    for (char **query = queries; *query; query++)
        if (!hp_qa_session_has_asked(session, *query))
            return g_strdup(*query);
    return NULL;
}

static char **only_action_new(HpQaVerb verb, const char *content)
{
    g_autofree char *action = hp_qa_action_dup(verb, content);
    return g_strdupv((char *[]){action, NULL});
}

/* The listed answers that are right, with those that are spelt as the record has them first. */
static char **listed_answers_new(const HpQaQuestion *question, char *const *listed)
{
    g_autoptr(GPtrArray) right = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    for (int n_exact = 0; *listed; listed++) {
        g_autofree char *answer = NULL;
        if (hp_qa_action_parse(*listed, &answer) != HP_QA_ANSWER ||
            !hp_qa_is_right(answer, question->golden))
            continue;
        bool is_exact = g_strv_contains((const char **)question->golden, answer);
        g_ptr_array_insert(right, is_exact ? n_exact++ : -1, *listed);
    }
    return right->len ? g_strdupv((char **)right->pdata)
                      : only_action_new(HP_QA_ANSWER, HP_QA_NO_ANSWER);
}

/* The record's answers, with those that the results have shown first. If none was shown, giving up
 * comes before them, so that no demonstration answers from nowhere. */
static char **free_answers_new(const HpQaSession *session)
{
    char **golden = session->question->golden;
    g_autofree char *shown = hp_qa_session_shown_dup(session);
    GPtrArray *actions = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    int n_shown = 0;
    for (; *golden; golden++) {
        bool is_shown = hp_qa_holds_answer(shown, (char *[]){*golden, NULL});
        g_ptr_array_insert(actions, is_shown ? n_shown++ : -1,
                           hp_qa_action_dup(HP_QA_ANSWER, *golden));
    }
    char *const *all = session->question->golden;
    if (n_shown == 0 && !hp_qa_holds_answer("yes no " HP_QA_NO_ANSWER, all))
        g_ptr_array_insert(actions, 0, hp_qa_action_dup(HP_QA_ANSWER, HP_QA_NO_ANSWER));
    return (char **)g_ptr_array_free(actions, FALSE);
}

char **hp_qa_expert_new(const HpQaSession *session, char *const *listed)
{
    g_autofree char *query = next_query_dup(session);
    if (query)
        return only_action_new(HP_QA_SEARCH, query);
    return listed ? listed_answers_new(session->question, listed) : free_answers_new(session);
}

static bool can_answer(const HpQaSession *session)
{
    g_auto(GStrv) listed = hp_qa_actions_new(session);
    g_auto(GStrv) advice = hp_qa_expert_new(session, listed);
    g_autofree char *answer = NULL;
    return hp_qa_action_parse(advice[0], &answer) == HP_QA_ANSWER &&
           hp_qa_is_right(answer, session->question->golden);
}

bool hp_qa_expert_finds_evidence(const HpQaLibrary *library, const HpQaQuestion *question,
                                 bool *is_found, GError **error)
{
    HpQaSession session = {.library = library, .question = question};
    bool ok = true;
    for (char *query; ok && (query = next_query_dup(&session)); session.n_turns++) {
        ok = hp_qa_session_search(&session, query, error);
        g_free(query);
    }
    *is_found = ok && has_evidence(&session) && can_answer(&session);
    hp_qa_session_clear(&session);
    return ok;
}
