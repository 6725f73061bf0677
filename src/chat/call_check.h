/* Whether a finished call fits the tool that it names. agent/schema.h steers a model while it
 * writes one; this judges calls that others wrote. */
#pragma once

#include "base/json.h"

/* The "function" of the tool of that name, in a list from hp_tools_read; NULL if there is none. */
const json_t *hp_tools_find(const json_t *tools, const char *name);

/* How the value breaks the JSON schema, such as "order is not of the type integer", as a new
 * string. NULL if it fits. It checks types, enum, const, required and other properties, items,
 * bounds, lengths, pattern, allOf, anyOf, oneOf and local $ref, and passes over other keywords. */
char *hp_schema_violation_dup(const json_t *value, const json_t *schema);

typedef enum { HP_CALL_FITS, HP_CALL_UNDECLARED, HP_CALL_BREAKS_SCHEMA } HpCallFit;

/* Judges one of a message's "tool_calls". `why` may be NULL, and else gets a new string unless the
 * call fits. */
HpCallFit hp_call_check(const json_t *call, const json_t *tools, char **why);
