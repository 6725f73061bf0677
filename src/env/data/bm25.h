/* A full-text index in a pack file, which ranks documents by BM25. */
#pragma once

#include "env/data/pack.h"

typedef struct HpBm25Builder HpBm25Builder;
typedef struct HpBm25 HpBm25;

/* How texts become terms and lengths. An index is searched under the scheme it was built with. */
typedef struct HpBm25Scheme HpBm25Scheme;
/* Ranks exactly as Lucene does, with the terms of hp_terms_visit and rounded lengths. */
extern const HpBm25Scheme hp_bm25_lucene;
/* The terms of hp_plain_terms_visit, and lengths that are exact up to 65,535. */
extern const HpBm25Scheme hp_bm25_plain;

typedef struct {
    float k1; /* above 0: how slowly the worth of a repeated term levels off */
    float b;  /* 0 to 1: how much a document's length counts against it */
} HpBm25Settings;

typedef struct {
    uint32_t document;
    float score;
} HpBm25Hit;

/* A builder holds 8 bytes for each distinct term of each document. */
HpBm25Builder *hp_bm25_builder_new_with(const HpBm25Scheme *scheme);
/* Here and in hp_bm25_new, the scheme is Lucene's. */
HpBm25Builder *hp_bm25_builder_new(void);
/* Documents are numbered from 0 as they are added. Equal scores rank by `key`, bytewise. */
void hp_bm25_builder_add(HpBm25Builder *builder, const char *key, const char *text);
/* Returns the offset to give to hp_bm25_new. */
uint64_t hp_bm25_builder_write(HpBm25Builder *builder, HpPackWriter *writer);
void hp_bm25_builder_free(HpBm25Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBm25Builder, hp_bm25_builder_free)

/* `pack` must outlive the index. Any thread may search it. */
HpBm25 *hp_bm25_new(const HpPackFile *pack, uint64_t offset, HpBm25Settings settings);
HpBm25 *hp_bm25_new_with(const HpBm25Scheme *scheme, const HpPackFile *pack, uint64_t offset,
                         HpBm25Settings settings);
/* Finds the best documents that hold any term of the query, best first, and returns how many.
 * Like a document's text, a query is valid UTF-8. It has no operators. */
size_t hp_bm25_search(const HpBm25 *index, const char *query, HpBm25Hit *hits, size_t max_hits);
void hp_bm25_free(HpBm25 *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBm25, hp_bm25_free)
