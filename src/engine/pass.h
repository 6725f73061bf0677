/* The rows of one pass through the model: stretches of sequences, and their places in the cache.
 *
 * A token counts as cached once it is added, so later stretches of the same pass share it. Hence a
 * pass that has rows must be run. */
#pragma once

#include "engine/state.h"

/* A sequence that lies in two arrays. */
typedef struct {
    const HpToken *head, *tail;
    size_t n_head;
} HpText;

static inline HpToken hp_text_at(HpText text, size_t position)
{
    return position < text.n_head ? text.head[position] : text.tail[position - text.n_head];
}

typedef struct {
    HpEngine *engine;
    size_t n_rows;
    size_t n_padding;                    /* of those rows: the last ones, which belong to no span */
    bool recurs;                         /* a GPU is likely to see a pass of this shape again */
    int32_t *tokens, *positions, *slots; /* for each row */
    GArray *spans;                       /* HpSpan */
    GArray *ends;                        /* HpPath: where each span ends */
    GArray *forks;                       /* HpFork */
    GArray *sources;                     /* HpPath: what each fork copies */
} HpPass;

HpPass *hp_pass_new(HpEngine *engine);
void hp_pass_free(HpPass *pass);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPass, hp_pass_free)
/* Empties it, and lets go of its pages. */
void hp_pass_clear(HpPass *pass);

static inline size_t hp_pass_room(const HpPass *pass)
{
    return pass->engine->plan.chunk_tokens - pass->n_rows;
}

/* Moves the path along the text for as long as that is cached, but not past `end`. */
void hp_pass_skip(HpPass *pass, HpPath *path, HpText text, size_t end);
/* Adds a span of the text from the path's end to `end`, cached or not, and moves the path there. */
void hp_pass_add(HpPass *pass, HpPath *path, HpText text, size_t end);
/* On a GPU, pads a short pass to one of a few sizes, so that it can run as a graph. */
void hp_pass_pad(HpPass *pass);
/* The row of the path's last token if a span ends there, or else -1. */
int32_t hp_pass_find(const HpPass *pass, HpPath path);
