/* The schemas of tools' arguments. Tools are in the form of chat/conversation.h. */
#pragma once

#include "base/json.h"

/* Adds to the object `found` each keyword that guided decoding leaves to the model, with an object
 * whose keys are the names of the tools that use it. Call it with the tools of each task for a
 * total. */
void hp_tools_find_unenforced(const json_t *tools, json_t *found);
/* As in "pattern (book, find); format (book)"; NULL if nothing was found. */
char *hp_unenforced_text_dup(json_t *found);
