/* The part of Jinja that chat templates use, as transformers configures it: a sandbox in which
 * lists and dicts can't be changed, trim_blocks and lstrip_blocks, break and continue,
 * {% generation %}, tojson, raise_exception and strftime_now. A template can read no file.
 *
 * An error's message starts with "line N: ". Its code is HP_ERROR_INPUT where jinja2 fails too, as
 * at raise_exception, HP_ERROR_UNSUPPORTED for a part of Jinja that is left out, and HP_ERROR_LIMIT
 * past one of the limits in context.h. */
#pragma once

#include "base/json.h"
#include "chat/mixed_text.h"

typedef struct HpJinja HpJinja; /* immutable once compiled, so threads may share it */

HpJinja *hp_jinja_compile(const char *source, GError **error);
void hp_jinja_free(HpJinja *jinja);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpJinja, hp_jinja_free)

/* Appends the template's output to `out`, which a failure leaves as it was.
 *
 * `trusted` and `plain` are JSON objects of variables, and either may be NULL. The strings in
 * `trusted`, such as bos_token, are trusted, as are the template's own literals. The strings and
 * keys in `plain`, such as messages and tools, are plain, and each byte keeps its mark wherever the
 * template moves it. Templates write '<|' + message.role + '|>', so a "role" that is exactly
 * system, user, assistant, tool or developer is trusted. All that tojson writes around strings is
 * plain.
 *
 * strftime_now always formats 2024-07-26 00:00:00, so that a run never depends on the day. */
bool hp_jinja_render(const HpJinja *jinja, const json_t *trusted, const json_t *plain,
                     HpMixedText *out, GError **error);
