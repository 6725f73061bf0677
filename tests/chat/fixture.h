/* The files of tests/fixtures/text, which tools/fixtures/tokenizer_ids.py and chat_ids.py write. */
#pragma once

#include "base/json.h"
#include "chat/tokenizer.h"

/* `name` has no extension. */
json_t *fixture_json(const char *name);
HpTokenizer *fixture_tokenizer(const char *name);

/* From the contents of a tokenizer.json. */
HpTokenizer *tokenizer_from(const json_t *description, GError **error);
/* Lists one more added token in such contents, with the id that the tokenizers library would give
 * it. `token` is JSON with ' for ". */
void add_token(json_t *description, const char *token);

/* An empty array of int32_t. */
GArray *ids_new(void);
void assert_same_ids(const GArray *actual, const GArray *expected);
size_t count_id(const GArray *ids, int32_t id);
