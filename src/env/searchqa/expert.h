/* The expert. It knows the answer, but searches for the evidence before it gives it. */
#pragma once

#include "env/searchqa/session.h"

/* The queries that it would make, in order. */
char **hp_qa_expert_queries_new(const HpQaLibrary *library, const HpQaQuestion *question);

/* As hp_env_get_expert. `listed` is hp_qa_actions_new's. */
char **hp_qa_expert_new(const HpQaSession *session, char *const *listed);

/* Sets whether its searches show every supporting passage, and the answer too. */
bool hp_qa_expert_finds_evidence(const HpQaLibrary *library, const HpQaQuestion *question,
                                 bool *is_found, GError **error);
