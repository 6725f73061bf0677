/* Values as text, spelt as Python spells them. A string's bytes keep their marks. The quotes,
 * escapes, brackets and padding that are added around them are plain. */
#pragma once

#include "chat/jinja/text.h"

/* ---- print.c ---- */

/* Python's str() and repr(). */
Value value_to_string(Context *cx, Value value);
void text_append_repr(Context *cx, Value *text, Value value);

/* The arguments of Python's json.dumps. */
typedef struct {
    bool ensures_ascii, sorts_keys;
    Value indent; /* a string, or UNSET for one line */
    Value item_separator, key_separator;
} JsonStyle;

Value value_to_json(Context *cx, Value value, const JsonStyle *style);

/* ---- format.c ---- */

/* `format % values`. */
Value format_percent(Context *cx, Value format, Value values);
/* `format.format(*positional, **named)`, for a list and a dict. */
Value format_braces(Context *cx, Value format, Value positional, Value named);
/* strftime of the one fixed moment. */
Value format_time(Context *cx, Value format);

/* ---- sort.c ---- */

/* A new list of `items`, in the order of their `keys`. Equal keys keep their order. */
Value list_sort(Context *cx, Value items, Value keys, bool is_reversed);
