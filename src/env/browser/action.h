/* What an agent can say to a page. */
#pragma once

#include "env/browser/view.h"

enum { HP_MAX_ACTION_CHARACTERS = 2000 };

typedef enum {
    HP_VERB_NONE, /* the action makes no sense here */
    HP_VERB_CLICK,
    HP_VERB_TYPE,
    HP_VERB_SELECT,
    HP_VERB_CLEAR,
    HP_VERB_SUBMIT,
    HP_VERB_SCROLL_DOWN,
    HP_VERB_SCROLL_UP,
    HP_VERB_GOTO,
    HP_VERB_ASK,
} HpVerb;

typedef struct {
    HpVerb verb;
    const HpItem *item; /* for select, the option */
    const char *text;   /* what to type or where to go; it points into the action */
} HpWebAction;

/* `line` is as hp_one_line_dup gives it. Case matters only where it tells two things apart. */
HpWebAction hp_web_action_parse(const HpWebPage *page, const char *line);
/* For the verbs that have an item. Errors are those of input.h. */
bool hp_web_action_perform(HpTab *tab, HpWebAction action, GError **error);

/* Adds the actions on a part of a page, with each of `values` as a text to type. */
void hp_web_actions_list(const HpWebPage *page, HpPagePart part, const GPtrArray *values,
                         GPtrArray *actions);
/* Adds "VERB LABEL", or "VERB LABEL: TEXT" if there is a text. */
void hp_web_actions_add(GPtrArray *actions, const char *verb, const char *label, const char *text);
/* Adds each text that stands between double quotes. */
void hp_web_values_add_quoted(GPtrArray *values, const char *goal);
