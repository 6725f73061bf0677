/* The table of response styles. Every token of a prompt costs time, so the wording is terse. */
#include "agent/style.h"

#include "chat/calls.h"
#include "net/hosted/completion.h"

#include <string.h>

static const HpLine action_lines[] = {
    {"", "", HP_SUBJECT_ACTION, .is_action = true},
};

static const HpLine react_lines[] = {
    {"Thought:", " I will ", .subject = HP_SUBJECT_ACTION},
    {"Action:", " ", HP_SUBJECT_ACTION, .is_action = true},
};

static const HpLine agentq_lines[] = {
    {"Plan:", " I have to ", HP_SUBJECT_GOAL, .first_turn_only = true},
    {"Thought:", " I will ", .subject = HP_SUBJECT_ACTION},
    {"Action:", " ", HP_SUBJECT_ACTION, .is_action = true},
    {"Explanation:", " This is my next move.", .subject = HP_SUBJECT_NONE},
};

/* In each hint the action is spelt with the very ids of a reply that obeys it, which a small model
 * finds easiest to copy. A reply that is an action alone has no room to mention the hint. */
static const HpStyle styles[] = {
    {"action", "", "", action_lines, G_N_ELEMENTS(action_lines), false},
    {"react", " Reply in two lines, Thought: and Action:.", HP_SECRET_HINT, react_lines,
     G_N_ELEMENTS(react_lines), false},
    {"agentq", " Reply in lines: Plan: (first turn only), Thought:, Action: and Explanation:.",
     HP_SECRET_HINT, agentq_lines, G_N_ELEMENTS(agentq_lines), false},
    {"tools", "", "", action_lines, G_N_ELEMENTS(action_lines), true},
};

const char *hp_style_name(size_t index)
{
    return index < G_N_ELEMENTS(styles) ? styles[index].name : NULL;
}

const HpStyle *hp_style_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++)
        if (g_str_equal(styles[i].name, name))
            return &styles[i];
    return NULL;
}

char *hp_style_parse(const HpStyle *style, const char *text)
{
    if (style->chats) {
        g_autofree char *reply = hp_without_reasoning_dup(text);
        g_autofree char *action = hp_reply_canonical_dup(reply);
        return *action ? g_steal_pointer(&action) : NULL;
    }
    const HpLine *wanted = style->lines;
    while (!wanted->is_action)
        wanted++;
    size_t n_label = strlen(wanted->label);

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (g_ascii_strncasecmp(g_strchug(*line), wanted->label, n_label) != 0)
            continue;
        const char *action = g_strstrip(*line + n_label);
        if (*action)
            return g_strdup(action);
    }
    return NULL;
}

char *hp_find_action(const char *text)
{
    g_autofree char *reply = hp_without_reasoning_dup(text);
    char *tag = g_strrstr(reply, "<action>"), *end = tag ? strstr(tag, "</action>") : NULL;
    if (end) {
        *end = '\0';
        return hp_style_parse(hp_style_find("action"), tag + strlen("<action>"));
    }
    char *labelled = hp_style_parse(hp_style_find("react"), reply);
    return labelled ? labelled : hp_style_parse(hp_style_find("action"), reply);
}

char *hp_style_write(const HpStyle *style, const char *goal, const char *action, bool is_first)
{
    if (style->chats)
        return g_strdup(action);
    const char *subjects[] = {
        [HP_SUBJECT_NONE] = "", [HP_SUBJECT_GOAL] = goal, [HP_SUBJECT_ACTION] = action};
    GString *text = g_string_new(NULL);
    for (const HpLine *line = style->lines; line < style->lines + style->n_lines; line++) {
        if (line->first_turn_only && !is_first)
            continue;
        g_autofree char *words =
            g_strconcat(line->label, line->opening, subjects[line->subject], NULL);
        g_string_append_printf(text, "%s%s", text->len ? "\n" : "", g_strdelimit(words, "\n", ' '));
    }
    return g_string_free(text, FALSE);
}

bool hp_mentions_hint(const char *text, const char *action)
{
    g_autoptr(GString) rest = g_string_new(text);
    g_string_replace(rest, action, " ", 0);
    return g_regex_match_simple("\\b(hint(s|ed)?\\b|suggest|never mention)", rest->str,
                                G_REGEX_CASELESS, 0);
}
