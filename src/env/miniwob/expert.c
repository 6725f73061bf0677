#include "env/miniwob/expert.h"

#include <string.h>

/* Whether an item shows `name`, under the number that a repeat gets. */
static bool is_named(const HpItem *item, const char *name)
{
    size_t length = strlen(name);
    return g_str_has_prefix(item->label, name) &&
           (!item->label[length] || g_str_has_prefix(item->label + length, " #"));
}

/* Clicks each item of that kind and name, or of any name if that is NULL. */
static void click(const HpWebPage *page, HpItemKind kind, const char *name, GPtrArray *advice)
{
    const HpItem *item;
    for (size_t i = 0; (item = hp_page_get_item(page, i)); i++)
        if (item->kind == kind && (!name || is_named(item, name)))
            hp_web_actions_add(advice, "click", item->label, NULL);
}

static void finish(const HpWebPage *page, GPtrArray *advice)
{
    if (!advice->len)
        click(page, HP_ITEM_BUTTON, NULL, advice);
}

/* What the goal has between "Select " and `end`. */
static char *selection_dup(const HpWebExpertView *situation, const char *end)
{
    const char *goal = situation->brief->goal, *stop = g_strrstr(goal, end);
    size_t start = strlen("Select ");
    return stop && stop > goal + start ? g_strndup(goal + start, stop - goal - start)
                                       : g_strdup("");
}

static void click_quoted(const HpWebExpertView *situation, GPtrArray *advice)
{
    if (situation->brief->values->len)
        click(situation->page, HP_ITEM_BUTTON, situation->brief->values->pdata[0], advice);
}

static void close_dialog(const HpWebExpertView *situation, GPtrArray *advice)
{
    click(situation->page, HP_ITEM_BUTTON, "Close", advice);
}

static void focus(const HpWebExpertView *situation, GPtrArray *advice)
{
    click(situation->page, HP_ITEM_FIELD, NULL, advice);
}

static void tick(const HpWebExpertView *situation, bool unticks, GPtrArray *advice)
{
    g_autofree char *list = selection_dup(situation, " and click Submit");
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);
    const HpItem *item;
    for (size_t i = 0; (item = hp_page_get_item(situation->page, i)); i++) {
        bool is_wanted = false;
        for (char **name = names; *name; name++)
            is_wanted = is_wanted || is_named(item, *name);
        if (item->kind == HP_ITEM_CHECK && item->is_checked != is_wanted && (is_wanted || unticks))
            hp_web_actions_add(advice, "click", item->label, NULL);
    }
    finish(situation->page, advice);
}

static void tick_boxes(const HpWebExpertView *situation, GPtrArray *advice)
{
    tick(situation, true, advice);
}

static void tick_radio(const HpWebExpertView *situation, GPtrArray *advice)
{
    tick(situation, false, advice);
}

static void choose(const HpWebExpertView *situation, GPtrArray *advice)
{
    g_autofree char *name = selection_dup(situation, " from the list");
    const HpItem *menu = hp_page_find(situation->page, HP_ITEM_MENU, "list");
    if (menu && strcmp(menu->value, name))
        hp_web_actions_add(advice, "select", menu->label, name);
    finish(situation->page, advice);
}

/* The fields take the quoted texts in order, and the last text again if there are more of them. */
static void fill_in(const HpWebExpertView *situation, GPtrArray *advice)
{
    const GPtrArray *values = situation->brief->values;
    const HpItem *item;
    for (size_t i = 0, n = 0; values->len && (item = hp_page_get_item(situation->page, i)); i++) {
        if (item->kind != HP_ITEM_FIELD)
            continue;
        const char *value = values->pdata[MIN(n, values->len - 1)];
        n++;
        if (strcmp(item->value, value))
            hp_web_actions_add(advice, "type", item->label, value);
    }
    finish(situation->page, advice);
}

static const struct {
    const char *page;
    HpWobExpert *expert;
} EXPERTS[] = {
    {"choose-list", choose},
    {"click-button", click_quoted},
    {"click-checkboxes", tick_boxes},
    {"click-dialog", close_dialog},
    {"click-link", click_quoted},
    {"click-option", tick_radio},
    {"enter-password", fill_in},
    {"enter-text", fill_in},
    {"focus-text", focus},
    {"login-user", fill_in},
};

const char *hp_wob_expert_page(size_t index)
{
    return index < G_N_ELEMENTS(EXPERTS) ? EXPERTS[index].page : NULL;
}

HpWobExpert *hp_wob_expert_find(const char *page)
{
    for (size_t i = 0; i < G_N_ELEMENTS(EXPERTS); i++)
        if (g_str_equal(EXPERTS[i].page, page))
            return EXPERTS[i].expert;
    return NULL;
}
