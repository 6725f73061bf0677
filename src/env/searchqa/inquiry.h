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
} HpQaInquiry;

HpQaInquiry hp_qa_inquiry_copy(const HpQaInquiry *inquiry);
void hp_qa_inquiry_clear(HpQaInquiry *inquiry);

/* Adds to `searches`. Only a server can fail. */
bool hp_qa_inquiry_search(HpQaInquiry *inquiry, const char *query, GError **error);
/* The observation of the last search. */
char *hp_qa_inquiry_results_dup(const HpQaInquiry *inquiry);

bool hp_qa_inquiry_has_asked(const HpQaInquiry *inquiry, const char *query);
bool hp_qa_inquiry_has_seen(const HpQaInquiry *inquiry, const char *passage_id);
/* The titles and texts that were shown, a line each. */
char *hp_qa_inquiry_shown_dup(const HpQaInquiry *inquiry);
