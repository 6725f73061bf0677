/* Sample conversations. Each message is a word that no template prints by itself, so the text
 * around the words shows the template's markup, and a missing word shows what it leaves out. */
#pragma once

#include "chat/template.h"

#define HP_SAMPLE_SYSTEM "Zq0system"
#define HP_SAMPLE_QUESTION "Zq1question"
#define HP_SAMPLE_THOUGHT "Zq2thought"
#define HP_SAMPLE_ANSWER "Zq3answer"
#define HP_SAMPLE_FOLLOW_UP "Zq4more"
#define HP_SAMPLE_RESULT "Zq5result"
#define HP_SAMPLE_VALUE "Zq6value"
#define HP_SAMPLE_PURPOSE "Zq7purpose"

/* The messages, one for each letter of `script`:
 *   s  the system's         q  the user's question     f  the user's follow-up
 *   a  an answer            t  the answer, with reasoning
 *   c  a call               u  the call, with reasoning          r  its result */
json_t *hp_sample_messages_new(const char *script);
/* The one tool that the call fits. */
json_t *hp_sample_tools_new(void);

/* What the template makes of them; NULL if it refuses. These may stand anywhere in `script`:
 *   #  with the tool        >  with the generation prompt
 *   +  with thinking on     ?  with enable_thinking unset; it is otherwise off */
char *hp_sample_render_dup(const HpTemplate *template, const char *script, GError **error);

/* The text after the first `from` and before the next `to`, where NULL stands for its start or its
 * end. NULL if `text` is, or lacks one of them. */
char *hp_text_between_dup(const char *text, const char *from, const char *to);
/* The same, in a rendered sample. */
char *hp_sample_between_dup(const HpTemplate *template, const char *script, const char *from,
                            const char *to);
