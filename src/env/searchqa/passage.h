/* A passage, as a search gives it. */
#pragma once

#include <glib.h>

typedef struct {
    char *id;
    char *title; /* the first line of its contents, with its quotes */
    char *text;  /* the rest */
} HpQaPassage;

/* An empty array of HpQaPassage, which owns their strings. */
GArray *hp_qa_passages_new(void);
void hp_qa_passages_add(GArray *passages, const char *id, const char *contents);

/* Cuts the longest titles and texts until the passages have 700 bytes each on average. */
void hp_qa_passages_fit(GArray *passages);

/* Cuts the text down to the run of n_words that holds most of the query's terms. */
void hp_qa_passage_shorten(HpQaPassage *passage, const char *query, size_t n_words);
