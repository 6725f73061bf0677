/* Building and searching strings whose bytes keep their marks. */
#include "chat/jinja/text.h"

enum { MIN_CAPACITY = 64 };

/* A buffer is the count of its filled bytes, its bytes and, if they are MIXED, their marks. */
static size_t *fill_of(Value text)
{
    return (size_t *)text.bytes - 1;
}

static void put(Value *text, Value more)
{
    char *bytes = (char *)text->bytes;
    memcpy(bytes + text->size, more.bytes, more.size);
    if (text->mark == MIXED && more.mark == MIXED)
        memcpy((char *)text_marks(*text) + text->size, text_marks(more), more.size);
    else if (text->mark == MIXED)
        memset((char *)text_marks(*text) + text->size, more.mark, more.size);
    text->size += more.size;
    bytes[text->size] = '\0';
    *fill_of(*text) = text->size;
}

/* An empty string with room for that many bytes. */
static Value buffer_new(Context *cx, size_t size_bytes, Mark mark)
{
    if (size_bytes > MAX_VALUE_SIZE)
        fail_limit(cx, "a string has more than %d MiB", MAX_VALUE_SIZE >> 20);
    unsigned log2_capacity = g_bit_storage(MAX(size_bytes, MIN_CAPACITY - 1));
    size_t n_arrays = mark == MIXED ? 2 : 1;
    size_t *fill = arena_allocate(cx, sizeof *fill + (n_arrays << log2_capacity));
    return (Value){V_STRING, mark, STARTS_BUFFER, log2_capacity, .bytes = (char *)(fill + 1)};
}

void text_append(Context *cx, Value *text, Value more)
{
    spend_on_copy(cx, more.size);
    if (!more.size)
        return;
    size_t size = (size_t)text->size + more.size;
    Mark mark = !text->size || text->mark == more.mark ? more.mark : MIXED;
    bool fits = (text->flags & STARTS_BUFFER) && *fill_of(*text) == text->size &&
                mark == text->mark && size < (size_t)1 << text->log2_capacity;
    if (!fits) {
        spend_on_copy(cx, text->size);
        Value moved = buffer_new(cx, size, mark);
        put(&moved, *text);
        *text = moved;
    }
    put(text, more);
}

void text_append_plain(Context *cx, Value *text, const char *more)
{
    text_append(cx, text, string_value(more, strlen(more), PLAIN));
}

void text_append_char(Context *cx, Value *text, gunichar character, Mark mark)
{
    char bytes[8];
    spend(cx, 1);
    text_append(cx, text, string_value(bytes, g_unichar_to_utf8(character, bytes), mark));
}

void text_append_repeated(Context *cx, Value *text, Value more, int64_t n_times)
{
    for (int64_t i = 0; i < n_times && more.size; i++)
        text_append(cx, text, more);
}

Value text_from_marked(Context *cx, const char *bytes, const char *marks, size_t size_bytes)
{
    if (!size_bytes)
        return EMPTY_STRING;
    spend_on_copy(cx, 2 * size_bytes);
    Mark mark = memchr(marks, !marks[0], size_bytes) ? MIXED : (Mark)marks[0];
    Value text = buffer_new(cx, size_bytes, mark);
    put(&text, string_value(bytes, size_bytes, PLAIN));
    if (mark == MIXED)
        memcpy((char *)text_marks(text), marks, size_bytes);
    return text;
}

Value text_as_plain(Value text)
{
    text.mark = PLAIN;
    text.flags &= ~STARTS_BUFFER;
    return text;
}

const char *text_terminated(Context *cx, Value text)
{
    if (!text.bytes[text.size])
        return text.bytes;
    Value copy = EMPTY_STRING;
    text_append(cx, &copy, text_as_plain(text));
    return copy.bytes;
}

size_t text_length(Context *cx, Value text)
{
    spend(cx, 1 + text.size / 8);
    size_t n = 0;
    for (size_t i = 0; i < text.size; i++)
        n += (text.bytes[i] & 0xC0) != 0x80;
    return n;
}

int64_t text_offset(Context *cx, Value text, int64_t index)
{
    size_t at = index < 0 ? text.size : 0, start = at;
    for (; index > 0 && at < text.size; index--)
        at = text_next(text, at);
    for (; index < 0 && at > 0; index++)
        at = text_previous(text, at);
    spend_on_scan(cx, MAX(at, start) - MIN(at, start));
    return (int64_t)at + (index > 0) - (index < 0);
}

/* Each place that is compared is paid for, so a part that nearly matches everywhere is bounded. */
size_t text_find(Context *cx, Value text, Value part, size_t start)
{
    if (!part.size)
        return start;
    while (start + part.size <= text.size) {
        size_t n_places = text.size - part.size + 1 - start;
        const char *first = memchr(text.bytes + start, part.bytes[0], n_places);
        size_t n_passed = first ? (size_t)(first - text.bytes) - start : n_places;
        spend(cx, 1 + n_passed / 128);
        if (!first)
            break;
        spend_on_copy(cx, part.size);
        if (!memcmp(first, part.bytes, part.size))
            return start + n_passed;
        start += n_passed + 1;
    }
    return NOT_FOUND;
}

size_t text_find_last(Context *cx, Value text, Value part)
{
    if (!part.size)
        return text.size;
    size_t n_places = part.size <= text.size ? text.size - part.size + 1 : 0;
    while (n_places) {
        const char *first = memrchr(text.bytes, part.bytes[0], n_places);
        size_t at = first ? (size_t)(first - text.bytes) : 0;
        spend_on_copy(cx, n_places - at + part.size);
        if (first && !memcmp(first, part.bytes, part.size))
            return at;
        n_places = at;
    }
    return NOT_FOUND;
}
