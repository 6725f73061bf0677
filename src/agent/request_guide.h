/* Holds a reply to all that a client's request asks of its form: its tools, its tool_choice and its
 * JSON schema. Where it has both tools and a schema, a reply is either calls or JSON. */
#pragma once

#include "agent/guide.h"
#include "net/api/request.h"

/* `strict` is a promise, so one that can't be kept is an HP_ERROR_UNSUPPORTED, as is a call that is
 * required of a model whose calls can't be guided. *param then says which parameter is at fault. */
bool hp_request_guide_check(const HpModel *model, const HpRequest *request, const char **param,
                            GError **error);

/* For one generation of a request that has passed that check, as its `guide`. NULL if the reply is
 * free. With `constrain`, calls are held to their schemas even if the request doesn't ask for it.
 */
HpGuide *hp_request_guide_new(const HpModel *model, const HpSortedVocab *vocab,
                              const HpRequest *request, bool constrain);
/* For another generation. It shares the compiled schemas. Both accept NULL. */
HpGuide *hp_request_guide_dup(const HpGuide *guide);
void hp_request_guide_free(HpGuide *guide);

/* The keywords of the request's schemas that a guide leaves to the model, as in
 * hp_unenforced_text_dup. */
char *hp_request_unenforced_dup(const HpRequest *request);
