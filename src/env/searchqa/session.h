/* One episode's searches, and what they have shown. */
#pragma once

#include "env/searchqa/corpus.h"
#include "env/searchqa/questions.h"
#include "env/searchqa/server.h"

enum { HP_QA_MAX_SEARCHES = 4 };

typedef struct {
    HpQaCorpus *corpus; /* one of these two is NULL */
    HpQaServer *server;
    size_t n_results;
    size_t n_words; /* of a short result; 0 for whole passages */
    bool lists_answers;
} HpQaLibrary;

typedef struct {
    char *query;
    GArray *passages; /* HpQaPassage, as they were shown */
} HpQaSearch;

typedef struct {
    const HpQaLibrary *library;
    const HpQaQuestion *question;
    size_t n_turns, n_searches;
    HpQaSearch searches[HP_QA_MAX_SEARCHES];
} HpQaSession;

HpQaSession hp_qa_session_copy(const HpQaSession *session);
void hp_qa_session_clear(HpQaSession *session);

/* Adds to `searches`. Only a server can fail. */
bool hp_qa_session_search(HpQaSession *session, const char *query, GError **error);
/* The observation of the last search. */
char *hp_qa_session_results_dup(const HpQaSession *session);

bool hp_qa_session_has_asked(const HpQaSession *session, const char *query);
bool hp_qa_session_has_seen(const HpQaSession *session, const char *passage_id);
/* The titles and texts that were shown, a line each. */
char *hp_qa_session_shown_dup(const HpQaSession *session);
