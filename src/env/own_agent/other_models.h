/* Models that an agent calls beside the one in training, such as a simulated customer. Their calls
 * are passed on to their own providers as they came. */
#pragma once

#include "net/hosted/address.h"

/* An array of HpAddress, from the key other_models, which may be NULL: URL#MODEL for each, with
 * spaces between. */
GPtrArray *hp_other_models_new(const char *setting, GError **error);
/* NULL if `model` is NULL, or none of them. */
const HpAddress *hp_other_models_find(const GPtrArray *models, const char *model);

/* `call` has the "path" that the agent posted to, its "body", and "headers" to pass on. Returns the
 * provider's answer as {"status", "type", "body"}. If none comes, the status is 502. */
json_t *hp_other_model_ask(const HpAddress *address, const json_t *call, double timeout_seconds);
