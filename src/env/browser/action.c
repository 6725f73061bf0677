#include "env/browser/action.h"

#include "env/browser/input.h"

#include <string.h>

#define CLICKABLE (1 << HP_ITEM_BUTTON | 1 << HP_ITEM_CHECK | 1 << HP_ITEM_FIELD)

static const struct Verb {
    const char *word;
    HpVerb verb;
    unsigned kinds; /* of the item that it names */
    bool has_text;
} VERBS[] = {
    {"click", HP_VERB_CLICK, CLICKABLE, false},
    {"click", HP_VERB_CLICK, 1 << HP_ITEM_TEXT, false},
    {"type", HP_VERB_TYPE, 1 << HP_ITEM_FIELD, true},
    {"select", HP_VERB_SELECT, 1 << HP_ITEM_MENU, true},
    {"clear", HP_VERB_CLEAR, 1 << HP_ITEM_FIELD, false},
    {"submit", HP_VERB_SUBMIT, 1 << HP_ITEM_FIELD, false},
    {"scroll down", HP_VERB_SCROLL_DOWN, 0, false},
    {"scroll up", HP_VERB_SCROLL_UP, 0, false},
    {"goto", HP_VERB_GOTO, 0, true},
    {"ask", HP_VERB_ASK, 0, true},
};

/* What follows the word and a space, or NULL if the line starts otherwise. */
static const char *skip_word(const char *line, const char *word)
{
    size_t length = strlen(word);
    if (g_ascii_strncasecmp(line, word, length) || (line[length] && line[length] != ' '))
        return NULL;
    return line + length + (line[length] == ' ');
}

/* The item among `kinds` that has the label. Options are searched from `first` to the menu's end.
 */
static const HpItem *find(const HpWebPage *page, size_t first, unsigned kinds, const char *label)
{
    const HpItem *item, *loose = NULL;
    for (size_t i = first; (item = hp_page_get_item(page, i)); i++) {
        bool fits = kinds & 1U << item->kind;
        if (!fits && kinds == 1 << HP_ITEM_OPTION)
            break;
        if (fits && g_str_equal(item->label, label))
            return item;
        if (fits && !loose && !g_ascii_strcasecmp(item->label, label))
            loose = item;
    }
    return loose;
}

static HpWebAction parse_as(const HpWebPage *page, const struct Verb *verb, const char *rest)
{
    if (!verb->kinds)
        return (HpWebAction){verb->has_text == (*rest != '\0') ? verb->verb : HP_VERB_NONE, NULL,
                             rest};
    const char *end = verb->has_text ? strchr(rest, ':') : rest + strlen(rest);
    if (!end)
        return (HpWebAction){0};
    g_autofree char *label = g_strndup(rest, end - rest);
    const HpItem *item = find(page, 0, verb->kinds, g_strchomp(label));
    const char *text = *end ? end + 1 + (end[1] == ' ') : end;
    if (item && verb->verb == HP_VERB_SELECT)
        item = find(page, item - hp_page_get_item(page, 0) + 1, 1 << HP_ITEM_OPTION, text);
    return (HpWebAction){item ? verb->verb : HP_VERB_NONE, item, text};
}

HpWebAction hp_web_action_parse(const HpWebPage *page, const char *line)
{
    HpWebAction action = {0};
    for (size_t i = 0; !action.verb && i < G_N_ELEMENTS(VERBS); i++) {
        const char *rest = skip_word(line, VERBS[i].word);
        if (rest)
            action = parse_as(page, &VERBS[i], rest);
    }
    return action;
}

bool hp_web_action_perform(HpTab *tab, HpWebAction action, GError **error)
{
    int node = action.item->node;
    switch (action.verb) {
    case HP_VERB_CLICK:
        return hp_input_click(tab, node, error);
    case HP_VERB_SELECT:
        return hp_input_select(tab, node, error);
    case HP_VERB_SUBMIT:
        return hp_input_press_enter(tab, node, error);
    default:
        return (action.item->takes_no_keys ? hp_input_set : hp_input_type)(tab, node, action.text,
                                                                           error);
    }
}

void hp_web_actions_add(GPtrArray *actions, const char *verb, const char *label, const char *text)
{
    g_ptr_array_add(actions, g_strconcat(verb, " ", label, text ? ": " : NULL, text, NULL));
}

static void list_for_field(const HpItem *field, const GPtrArray *values, GPtrArray *actions)
{
    for (size_t i = 0; i < values->len; i++)
        if (strcmp(values->pdata[i], field->value))
            hp_web_actions_add(actions, "type", field->label, values->pdata[i]);
    if (*field->value) {
        hp_web_actions_add(actions, "clear", field->label, NULL);
        hp_web_actions_add(actions, "submit", field->label, NULL);
    }
}

void hp_web_actions_list(const HpWebPage *page, HpPagePart part, const GPtrArray *values,
                         GPtrArray *actions)
{
    for (size_t i = part.first; i < part.end; i++) {
        const HpItem *item = hp_page_get_item(page, i), *option = item;
        if (CLICKABLE & 1 << item->kind)
            hp_web_actions_add(actions, "click", item->label, NULL);
        if (item->kind == HP_ITEM_FIELD)
            list_for_field(item, values, actions);
        while (item->kind == HP_ITEM_MENU && (option = hp_page_get_next_option(page, option)))
            hp_web_actions_add(actions, "select", item->label, option->label);
    }
    if (part.index + 1 < part.n_parts)
        hp_web_actions_add(actions, "scroll", "down", NULL);
    if (part.index > 0)
        hp_web_actions_add(actions, "scroll", "up", NULL);
}

void hp_web_values_add_quoted(GPtrArray *values, const char *goal)
{
    g_auto(GStrv) pieces = g_strsplit(goal, "\"", -1);
    for (size_t i = 1; i + 1 < g_strv_length(pieces); i += 2)
        if (*g_strstrip(pieces[i]))
            g_ptr_array_add(values, g_strdup(pieces[i]));
}
