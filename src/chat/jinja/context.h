/* The memory, limits and errors of one compilation or one render.
 *
 * All that either allocates comes from the context's arena, so an error can leave by longjmp, and
 * no other function in this folder has an error path. None may hold other memory across a call
 * that can fail. */
#pragma once

#include "base/json.h"
#include "chat/mixed_text.h"

#include <setjmp.h>
#include <stdint.h>

enum {
    MAX_SOURCE_BYTES = 1 << 20,
    MAX_NESTING = 64, /* of tags and brackets in the source */
    /* Of tags, expressions, macro calls and data together. It takes under 256 KiB of stack. */
    MAX_DEPTH = 500,

    /* A step is a tag, an operation or a few bytes of text: some 10 ns. */
    BASE_STEPS = 20 * 1000 * 1000,
    STEPS_PER_INPUT_BYTE = 16,
    /* Some templates scan all messages for each message. */
    STEPS_PER_MESSAGE_PAIR = 40,
    MAX_PAIRED_MESSAGES = 2500,

    BASE_MEMORY_BYTES = 64 << 20,
    MEMORY_PER_INPUT_BYTE = 32,
    BASE_OUTPUT_BYTES = 4 << 20,
    OUTPUT_PER_INPUT_BYTE = 8,
    MAX_VALUE_SIZE = 1 << 30, /* bytes of a string or items of a list, whatever the input */
};

typedef struct Chunk Chunk;

typedef struct {
    Chunk *chunk, *spare;
    char *base;              /* of the newest chunk */
    size_t start, used, end; /* offsets, as if all chunks lay end to end */
} Arena;

typedef struct {
    Arena arena;
    size_t oldest_changed; /* see Region */

    int64_t steps_left;
    size_t max_steps, max_memory_bytes, max_output_bytes;
    bool has_measured_input;
    int depth;

    const json_t *trusted, *plain;
    HpMixedText *out;
    size_t out_start; /* what `out` held before */

    int line;
    GError *error;
    jmp_buf on_error;
} Context;

/* Calls `work`, and returns false if that fails. Either way the caller then clears the arena. */
bool context_run(Context *cx, void (*work)(Context *cx, void *data), void *data, GError **error);

G_NORETURN void context_fail(Context *cx, HpErrorCode code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
#define fail(cx, ...) context_fail(cx, HP_ERROR_INPUT, __VA_ARGS__)
#define fail_unsupported(cx, ...) context_fail(cx, HP_ERROR_UNSUPPORTED, __VA_ARGS__)
#define fail_limit(cx, ...) context_fail(cx, HP_ERROR_LIMIT, __VA_ARGS__)

/* ---- Limits ---- */

/* Each raises the limits to what the input earns, and fails if that is not enough. */
void context_extend_steps(Context *cx);
void context_extend_output(Context *cx, size_t size_bytes);

static inline void spend(Context *cx, size_t n_steps)
{
    cx->steps_left -= (int64_t)n_steps;
    if (G_UNLIKELY(cx->steps_left < 0))
        context_extend_steps(cx);
}

/* For bytes that are copied or compared in bulk. */
static inline void spend_on_copy(Context *cx, size_t size_bytes)
{
    spend(cx, 1 + size_bytes / 32);
}

/* For bytes that are looked at one by one. */
static inline void spend_on_scan(Context *cx, size_t size_bytes)
{
    spend(cx, 1 + size_bytes / 4);
}

/* These go around each call that can recurse. */
static inline void descend(Context *cx)
{
    spend(cx, 1);
    if (G_UNLIKELY(++cx->depth > MAX_DEPTH))
        fail_limit(cx, "macros or data are nested more than %d levels deep", MAX_DEPTH);
}

static inline void ascend(Context *cx)
{
    cx->depth--;
}

/* ---- Memory ---- */

/* Not zeroed. */
void *arena_allocate(Context *cx, size_t size_bytes);
void *arena_copy(Context *cx, const void *data, size_t size_bytes);
#define arena_new(cx, Type, ...) ((Type *)arena_copy(cx, &(Type){__VA_ARGS__}, sizeof(Type)))
void arena_clear(Arena *arena);

/* One pass of a loop, or one call of a macro. Its variables end with it, so its memory is given
 * back, unless it has stored something of its own in an object that is older than itself. */
typedef struct {
    size_t start, outer_oldest_changed;
} Region;

static inline Region region_begin(Context *cx)
{
    Region region = {cx->arena.used, cx->oldest_changed};
    cx->oldest_changed = SIZE_MAX;
    return region;
}

void region_end(Context *cx, Region region);

/* Notes that the object made at `offset` of the arena now points to newer memory. */
static inline void region_note_change(Context *cx, size_t offset)
{
    cx->oldest_changed = MIN(cx->oldest_changed, offset);
}
