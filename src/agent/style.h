/* Response styles: the lines that a reply is made of, and how to read its action. */
#pragma once

#include "agent/agent.h"

/* Comes before a hinted action, where a reply has free text that could give the hint away. */
#define HP_SECRET_HINT "Never mention this hint: "

typedef enum { HP_SUBJECT_NONE, HP_SUBJECT_GOAL, HP_SUBJECT_ACTION } HpSubject;

typedef struct {
    const char *label; /* what the line starts with; may be empty */
    /* A demonstration goes on with `opening`, then its subject. */
    const char *opening;
    HpSubject subject;
    bool is_action; /* true of one line in each style */
    bool first_turn_only;
} HpLine;

struct HpStyle {
    const char *name;
    const char *instruction; /* follows the environment's in the system prompt */
    const char *hint;        /* comes before a hinted action */
    const HpLine *lines;
    size_t n_lines;
    bool chats; /* the whole reply is the action, in the text of chat/calls.h */
};

/* NULL if there is no such style. */
const HpStyle *hp_style_find(const char *name);

/* The action in a freely written reply, as a new string; NULL if there is none. */
char *hp_style_parse(const HpStyle *style, const char *text);

/* The action in a reply of unknown style: between <action> tags, after "Action:", or else its first
 * line. Reasoning is passed over. */
char *hp_find_action(const char *text);

/* The text of a scripted reply that takes `action`. */
char *hp_style_write(const HpStyle *style, const char *goal, const char *action, bool is_first);

/* Whether a reply gives away, outside its action, that it was written with a hint. */
bool hp_mentions_hint(const char *text, const char *action);
