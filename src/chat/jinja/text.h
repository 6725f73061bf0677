/* Strings whose bytes keep their marks. Offsets are in bytes, and lengths in characters. */
#pragma once

#include "chat/jinja/value.h"

#include <string.h>

/* ---- text.c ---- */

static inline bool text_is(Value text, const char *literal)
{
    return text.size == strlen(literal) && !memcmp(text.bytes, literal, strlen(literal));
}

/* Of a MIXED string. */
static inline const char *text_marks(Value text)
{
    return text.bytes + ((size_t)1 << text.log2_capacity);
}

static inline Mark text_mark_at(Value text, size_t at)
{
    return text.mark == MIXED ? (Mark)text_marks(text)[at] : (Mark)text.mark;
}

/* Shares the bytes. */
static inline Value text_slice(Value text, size_t start, size_t end)
{
    text.bytes += start;
    text.size = (uint32_t)(end - start);
    if (start)
        text.flags &= ~STARTS_BUFFER;
    return text;
}

/* The offsets of the characters after and before the one at `at`. */
static inline size_t text_next(Value text, size_t at)
{
    do
        at++;
    while (at < text.size && (text.bytes[at] & 0xC0) == 0x80);
    return at;
}

static inline size_t text_previous(Value text, size_t at)
{
    do
        at--;
    while (at > 0 && (text.bytes[at] & 0xC0) == 0x80);
    return at;
}

static inline gunichar text_char_at(Value text, size_t at)
{
    return text.bytes[at] & 0x80 ? g_utf8_get_char(text.bytes + at) : (gunichar)text.bytes[at];
}

/* These change only *text, and no other value that shares its bytes. */
void text_append(Context *cx, Value *text, Value more);
void text_append_plain(Context *cx, Value *text, const char *more);
void text_append_char(Context *cx, Value *text, gunichar character, Mark mark);
void text_append_repeated(Context *cx, Value *text, Value more, int64_t n_times);
/* A copy of bytes that each have a mark. */
Value text_from_marked(Context *cx, const char *bytes, const char *marks, size_t size_bytes);

Value text_as_plain(Value text);
/* The bytes with a NUL after them, until the next append. */
const char *text_terminated(Context *cx, Value text);

size_t text_length(Context *cx, Value text);
/* The offset of a character, counted from the end if `index` is negative. -1 if that is before the
 * start, and size + 1 if it is past the end. */
int64_t text_offset(Context *cx, Value text, int64_t index);

#define NOT_FOUND SIZE_MAX
size_t text_find(Context *cx, Value text, Value part, size_t start);
size_t text_find_last(Context *cx, Value text, Value part);

/* ---- strings.c: as Python's str has them ---- */

bool char_is_space(gunichar character);

typedef enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT } Sides;
/* Without `chars`, it strips white space. */
Value text_strip(Context *cx, Value text, Value chars, Sides sides);
/* Without `separator`, it splits at white space. A negative count is no limit. */
Value text_split(Context *cx, Value text, Value separator, int64_t max_splits, Sides from);
Value text_split_lines(Context *cx, Value text, bool keeps_ends);
Value text_replace(Context *cx, Value text, Value old, Value replacement, int64_t max_count);

/* Python's title() starts a word after anything but a letter, and Jinja's only after white space,
 * a hyphen or a bracket. */
typedef enum { LOWER, UPPER, CAPITALIZED, PYTHON_TITLE, JINJA_TITLE } Case;
Value text_change_case(Context *cx, Value text, Case wanted);
/* Whether it has letters, all in that case, which is LOWER or UPPER. */
bool text_has_case(Context *cx, Value text, Case wanted);
/* For HTML, unless it is markup already. */
Value text_escape(Context *cx, Value text);
