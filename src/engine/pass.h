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

/* The recurrent state after a row, and at a span's start. A slot is -1 where there is none. */
typedef struct {
    uint64_t node;
    int32_t slot, gradient_slot;
} HpRowState;

typedef struct {
    int32_t slot, gradient_slot;
} HpSpanStart;

/* How much an attention block has to do. */
typedef enum {
    HP_ATTEND_FULLY,
    HP_ATTEND_RESTORED,  /* its tape already has the attention kernel's output */
    HP_ATTEND_KEYS_ONLY, /* nothing reads its output, but later tokens need its keys and values */
} HpAttending;

typedef struct {
    HpEngine *engine;
    size_t n_rows;
    size_t n_padding;                    /* of those rows: the last ones, which belong to no span */
    bool recurs;                         /* a GPU is likely to see a pass of this shape again */
    int32_t *tokens, *positions, *slots; /* for each row */
    uint64_t *nodes;                     /* for each row, as hp_path_node names it */
    GArray *spans;                       /* HpSpan */
    GArray *ends;                        /* HpPath: where each span ends */
    GArray *forks;                       /* HpFork */
    GArray *sources;                     /* HpPath: what each fork copies */
    HpAttending attending;

    /* For a recurrent model. */
    bool is_for_backward; /* it keeps no states but those that it is told to */
    HpRowState *row_states;
    GHashTable *row_of_node; /* into row_states */
    GArray *starts;          /* HpSpanStart, for each span */
    GArray *held_states;     /* int32_t: the slots that it pins */
    GArray *segments;        /* HpSegment */
} HpPass;

HpPass *hp_pass_new(HpEngine *engine);
void hp_pass_free(HpPass *pass);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPass, hp_pass_free)
/* Empties it, and lets go of its pages and states. */
void hp_pass_clear(HpPass *pass);

/* The rows that another span may have. It needs a slot for its last state too. */
static inline size_t hp_pass_room(const HpPass *pass)
{
    const HpEngine *engine = pass->engine;
    if (hp_is_recurrent(engine) && !pass->is_for_backward &&
        hp_state_cache_n_unpinned(engine->state_cache) == 0)
        return 0;
    return engine->plan.chunk_tokens - pass->n_rows;
}

/* Whether the row adds nothing to the cache: its token was there already, or it is padding. */
static inline bool hp_pass_row_is_cached(const HpPass *pass, size_t row)
{
    return pass->slots[row] == HP_SPARE_PAGE * HP_PAGE_TOKENS;
}

/* Moves the path back until a span can start from it. Only in a recurrent model can't one start
 * everywhere: it needs the state. */
void hp_pass_rewind(HpPass *pass, HpPath *path);
/* Moves the path along the text for as long as that is cached, but not past `end`, and rewinds it.
 */
void hp_pass_skip(HpPass *pass, HpPath *path, HpText text, size_t end);
/* Adds a span of the text from the path's end to `end`, cached or not, and moves the path there.
 * A span must be able to start from the path. */
void hp_pass_add(HpPass *pass, HpPath *path, HpText text, size_t end);
/* On a GPU, pads a short pass to one of a few sizes, so that it can run as a graph. */
void hp_pass_pad(HpPass *pass);
/* Rows [first, first + n) as a pass for blocks that have no recurrent state. It borrows from the
 * whole pass, and its spans are appended to `spans`. */
HpPass hp_pass_part(const HpPass *pass, size_t first, size_t n, GArray *spans);
/* The row of the path's last token if a span ends there, or else -1. */
int32_t hp_pass_find(const HpPass *pass, HpPath path);

/* Keeps the recurrent state at the path's end from being evicted, if it is cached. */
bool hp_pass_hold_state(HpPass *pass, HpPath path);
/* Has the pass leave the state after that row. A slot must be free. */
void hp_pass_keep_state(HpPass *pass, size_t row);
/* Cuts the spans into segments at the states that are kept, once all are added. */
void hp_pass_list_segments(HpPass *pass);
