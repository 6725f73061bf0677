/* The memory, limits and errors of one compilation or one render. */
#include "chat/jinja/context.h"

#include <string.h>

/* ASan is told which bytes of the arena are in use, or it would see no mistake there. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum { CHUNK_BYTES = 32 << 10, ALIGNMENT = 8, BYTES_PER_INPUT_VALUE = 16 };

struct Chunk {
    Chunk *previous;
    size_t start, size_bytes;
    char bytes[];
};

/* ---- Errors ---- */

bool context_run(Context *cx, void (*work)(Context *cx, void *data), void *data, GError **error)
{
    cx->steps_left = BASE_STEPS;
    cx->max_steps = BASE_STEPS;
    cx->max_memory_bytes = BASE_MEMORY_BYTES;
    cx->max_output_bytes = BASE_OUTPUT_BYTES;
    cx->line = 1;
    if (setjmp(cx->on_error)) {
        g_propagate_error(error, cx->error);
        return false;
    }
    work(cx, data);
    return true;
}

void context_fail(Context *cx, HpErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *valid = g_utf8_make_valid(cause, -1); /* a quotation may be cut inside a character */
    cx->error = g_error_new(HP_ERROR, code, "line %d: %s", cx->line, valid);
    g_free(cause);
    g_free(valid);
    longjmp(cx->on_error, 1);
}

/* ---- Limits ---- */

typedef struct {
    size_t size_bytes, longest_list;
} InputSize;

static void measure(json_t *value, int depth, InputSize *size)
{
    size->size_bytes += BYTES_PER_INPUT_VALUE + json_string_length(value);
    size->longest_list = MAX(size->longest_list, json_array_size(value));
    if (depth == MAX_DEPTH)
        return;
    for (size_t i = 0; i < json_array_size(value); i++)
        measure(json_array_get(value, i), depth + 1, size);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        size->size_bytes += strlen(json_object_iter_key(at));
        measure(json_object_iter_value(at), depth + 1, size);
    }
}

/* Few renders reach the base limits, and the others need not pay for measuring their input. */
static void raise_limits(Context *cx)
{
    if (cx->has_measured_input)
        return;
    cx->has_measured_input = true;
    InputSize size = {0};
    measure((json_t *)cx->trusted, 0, &size);
    measure((json_t *)cx->plain, 0, &size);
    size_t n = MIN(size.longest_list, MAX_PAIRED_MESSAGES);
    size_t n_steps = STEPS_PER_INPUT_BYTE * size.size_bytes + STEPS_PER_MESSAGE_PAIR * n * n;
    cx->steps_left += (int64_t)n_steps;
    cx->max_steps += n_steps;
    cx->max_memory_bytes += MEMORY_PER_INPUT_BYTE * size.size_bytes;
    cx->max_output_bytes += OUTPUT_PER_INPUT_BYTE * size.size_bytes;
}

void context_extend_steps(Context *cx)
{
    raise_limits(cx);
    if (cx->steps_left < 0)
        fail_limit(cx, "the template takes more than %zu million steps", cx->max_steps / 1000000);
}

void context_extend_output(Context *cx, size_t size_bytes)
{
    raise_limits(cx);
    if (size_bytes > cx->max_output_bytes)
        fail_limit(cx, "the template writes more than %zu MiB", cx->max_output_bytes >> 20);
}

/* ---- Memory ---- */

static void use_chunk(Arena *arena, Chunk *chunk)
{
    arena->chunk = chunk;
    arena->base = chunk ? chunk->bytes : NULL;
    arena->start = chunk ? chunk->start : 0;
    arena->end = chunk ? chunk->start + chunk->size_bytes : 0;
}

static void add_chunk(Context *cx, size_t size_bytes)
{
    Arena *arena = &cx->arena;
    size_bytes = MAX(size_bytes, CHUNK_BYTES);
    if (arena->end + size_bytes > cx->max_memory_bytes)
        raise_limits(cx);
    if (arena->end + size_bytes > cx->max_memory_bytes)
        fail_limit(cx, "the template needs more than %zu MiB", cx->max_memory_bytes >> 20);
    Chunk *chunk = size_bytes == CHUNK_BYTES ? g_steal_pointer(&arena->spare) : NULL;
    if (!chunk) {
        spend(cx, size_bytes / 64);
        chunk = g_malloc(sizeof *chunk + size_bytes);
        ASAN_POISON_MEMORY_REGION(chunk->bytes, size_bytes);
    }
    *chunk = (Chunk){arena->chunk, arena->end, size_bytes};
    use_chunk(arena, chunk);
    arena->used = arena->start;
}

void *arena_allocate(Context *cx, size_t size_bytes)
{
    Arena *arena = &cx->arena;
    size_t padded = (size_bytes + ALIGNMENT) & ~(size_t)(ALIGNMENT - 1);
    if (G_UNLIKELY(padded > arena->end - arena->used))
        add_chunk(cx, padded);
    void *memory = arena->base + (arena->used - arena->start);
    arena->used += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, size_bytes);
    return memory;
}

void *arena_copy(Context *cx, const void *data, size_t size_bytes)
{
    return memcpy(arena_allocate(cx, size_bytes), data, size_bytes);
}

static void rewind_to(Arena *arena, size_t offset)
{
    while (arena->start > offset) {
        Chunk *chunk = arena->chunk;
        use_chunk(arena, chunk->previous);
        arena->used = arena->end;
        /* One is kept, for a loop that crosses the end of a chunk in every pass. */
        if (chunk->size_bytes == CHUNK_BYTES && !arena->spare) {
            ASAN_POISON_MEMORY_REGION(chunk->bytes, CHUNK_BYTES);
            arena->spare = chunk;
        } else {
            g_free(chunk);
        }
    }
    if (arena->used > offset)
        ASAN_POISON_MEMORY_REGION(arena->base + (offset - arena->start), arena->used - offset);
    arena->used = offset;
}

void region_end(Context *cx, Region region)
{
    if (cx->oldest_changed >= region.start)
        rewind_to(&cx->arena, region.start);
    region_note_change(cx, region.outer_oldest_changed);
}

void arena_clear(Arena *arena)
{
    for (Chunk *chunk = arena->chunk, *previous; chunk; chunk = previous) {
        previous = chunk->previous;
        g_free(chunk);
    }
    g_free(arena->spare);
}
