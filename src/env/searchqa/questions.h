/* Questions, and the splits that they fall in. */
#pragma once

#include "env/searchqa/source.h"

typedef struct {
    char *id, *kind;
    const char *split;
    bool is_drawn;   /* into its split by a hash, from a training file */
    char *text;      /* on one line, as are the next two */
    char **golden;   /* at least one, all different */
    char **hops;     /* a query for each of `supports`; NULL if the record gives none */
    char **supports; /* the ids of the passages that it rests on; may be empty */
} HpQaQuestion;

/* A new array that owns the questions of all the source's files. */
GPtrArray *hp_qa_questions_load(const HpQaSource *source, GError **error);
