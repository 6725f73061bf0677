/* The source's passages and their index, kept in the user's cache. Any thread may search it. */
#pragma once

#include "env/data/bm25.h"
#include "env/searchqa/passage.h"
#include "env/searchqa/source.h"

typedef struct HpQaCorpus HpQaCorpus;

HpQaCorpus *hp_qa_corpus_open(const HpQaSource *source, bool is_stemmed, HpBm25Settings ranking,
                              GError **error);
void hp_qa_corpus_free(HpQaCorpus *corpus);

/* Adds the best passages, best first. Equal scores rank in the order of the file. */
void hp_qa_corpus_search(const HpQaCorpus *corpus, const char *query, size_t max_hits,
                         GArray *passages);
/* Adds the passage with that id, if there is one. */
void hp_qa_corpus_find(const HpQaCorpus *corpus, const char *id, GArray *passages);
