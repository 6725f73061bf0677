/* Actions, which are a text between tags. */
#pragma once

#include "env/searchqa/session.h"

typedef enum { HP_QA_SEARCH, HP_QA_ANSWER, HP_QA_INVALID } HpQaVerb;

#define HP_QA_NO_ANSWER "unknown"

/* Reads any bytes. Unless they are invalid, sets *content to what the tags hold, on one line. */
HpQaVerb hp_qa_action_parse(const char *reply, char **content);
char *hp_qa_action_dup(HpQaVerb verb, const char *content);

/* With listed answers and after a search, the actions to choose from. Otherwise NULL. */
char **hp_qa_actions_new(const HpQaSession *session);
