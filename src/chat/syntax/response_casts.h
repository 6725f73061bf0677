/* Text to values, by the rules of Python and of transformers. For response_content.c. */
#pragma once

#include "base/json.h"

/* As int and float do, for decimal digits and finite numbers. NULL where they would raise. */
json_t *hp_python_int_new(const char *text);
json_t *hp_python_float_new(const char *text);

/* Changes in place the string arguments of a call, or of a list of calls, to the first of their
 * schemas' types that reads them. With `were_quoted`, those that may be strings stay so. */
void hp_calls_cast(json_t *calls, const json_t *tools, bool were_quoted);
