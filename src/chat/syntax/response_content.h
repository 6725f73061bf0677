/* The parsers that a response template names for the text of a field, and the casts that it makes
 * by a tool's schema. For response_template.c. */
#pragma once

#include "base/json.h"

typedef struct HpContentParser HpContentParser;

/* `name` and `arguments` are a field's "content" and "content_args". Both may be NULL, and both
 * must outlive the parser. */
HpContentParser *hp_content_parser_new(const json_t *name, const json_t *arguments, GError **error);
void hp_content_parser_free(HpContentParser *parser);

/* A new value from valid UTF-8; NULL if the text isn't of the parser's kind. `steps_left` is as in
 * pattern.h. */
json_t *hp_content_parse(const HpContentParser *parser, const char *text, long long *steps_left);
/* Gives the string arguments of a call, or of a list of calls, the types that their tools name. */
void hp_content_cast_calls(const HpContentParser *parser, json_t *calls, const json_t *tools);

/* Fails, naming the key, unless the value is NULL or an object that has only keys from the list.
 * There, each is followed by a colon and the letters of its types, as in "open:sa repeats:b". They
 * are s, b, i, a and o for a string, a boolean, an integer, an array and an object. */
bool hp_response_check_keys(const json_t *object, const char *list, GError **error);
