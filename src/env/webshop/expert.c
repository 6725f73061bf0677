#include "env/webshop/expert.h"

#include "env/data/terms.h"
#include "env/webshop/text.h"

#include <string.h>

#define OPENING "Find me "
#define FIRST_OPTION " with "
#define NEXT_OPTION ", and "

/* Leaving an item, turning a page, opening another and buying it. */
enum { TURNS_TO_TRY_ANOTHER = 4 };

/* What the expert makes of the goal's text, and the advice so far. */
typedef struct {
    const HpShopBrowser *browser;
    char *wish; /* without the opening and the price */
    char **terms;
    double limit;
    bool names_groups; /* "with color: red"; people don't write like that */
    size_t n_options;
    GPtrArray *actions;
} Expert;

static void read_goal(Expert *expert, const char *text)
{
    expert->names_groups = g_str_has_prefix(text, OPENING);
    expert->wish = g_strdup(text + (expert->names_groups ? strlen(OPENING) : 0));
    char *clause = g_strrstr(expert->wish, HP_SHOP_PRICE_CLAUSE);
    expert->limit = HP_SHOP_NO_LIMIT;
    if (clause) {
        expert->limit = g_ascii_strtod(clause + strlen(HP_SHOP_PRICE_CLAUSE), NULL);
        *clause = '\0';
    }
    expert->terms = hp_terms_new(expert->wish);
    g_auto(GStrv) parts = g_strsplit(expert->wish, NEXT_OPTION, -1);
    for (size_t i = 0; expert->names_groups && parts[i]; i++)
        expert->n_options += strstr(parts[i], ": ") != NULL;
}

static void advise(Expert *expert, char *action)
{
    if (g_ptr_array_find_with_equal_func(expert->actions, action, g_str_equal, NULL))
        g_free(action);
    else
        g_ptr_array_add(expert->actions, action);
}

static void advise_click(Expert *expert, const char *text)
{
    advise(expert, hp_shop_click_dup(text));
}

static void advise_link(Expert *expert, size_t hit)
{
    g_autofree char *link = hp_shop_browser_link_dup(expert->browser, hit);
    advise_click(expert, link);
}

static void advise_search(Expert *expert, const char *text)
{
    g_autofree char *query = g_strdelimit(g_strdup(*text ? text : " "), "[]\n", ' ');
    advise(expert, g_strdup_printf("search[%s]", query));
}

static bool in_a_hurry(const Expert *expert)
{
    return expert->browser->n_turns + expert->n_options + TURNS_TO_TRY_ANOTHER > HP_SHOP_TURN_LIMIT;
}

static size_t count_among(char **terms, char **others)
{
    size_t n_found = 0;
    for (; *terms; terms++)
        n_found += g_strv_contains((HpShopList)others, *terms);
    return n_found;
}

/* How many of the goal's terms the text has. */
static size_t overlap(const Expert *expert, const char *text)
{
    g_auto(GStrv) terms = hp_terms_new(text);
    return count_among(expert->terms, terms);
}

static bool has_clause(const Expert *expert, const char *name, const char *value)
{
    g_autofree char *text = g_strconcat(expert->wish, NEXT_OPTION, NULL);
    g_autofree char *first = g_strconcat(FIRST_OPTION, name, ": ", value, NEXT_OPTION, NULL);
    g_autofree char *later = g_strconcat(NEXT_OPTION, name, ": ", value, NEXT_OPTION, NULL);
    return strstr(text, first) || strstr(text, later);
}

/* 0 if the goal doesn't ask for the value. A whole clause beats words that merely occur, and a
 * longer value beats a part of it. */
static size_t rate_value(const Expert *expert, const char *name, const char *value)
{
    if (has_clause(expert, name, value))
        return strlen(expert->wish) + strlen(value);
    g_auto(GStrv) terms = hp_terms_new(value);
    bool all_occur = *terms && count_among(terms, expert->terms) == g_strv_length(terms);
    return all_occur ? MIN(strlen(value), strlen(expert->wish)) : 0;
}

static const char *choose_value(const Expert *expert, const HpShopProduct *item, size_t group)
{
    const char *best = NULL;
    size_t best_rating = 0;
    for (HpShopList value = item->groups[group].values; *value; value++) {
        size_t rating = rate_value(expert, item->groups[group].name, *value);
        if (rating > best_rating && hp_shop_can_select(item, group, *value)) {
            best = *value;
            best_rating = rating;
        }
    }
    return best;
}

static bool may_be_affordable(const Expert *expert, const HpShopProduct *product)
{
    return MIN(product->amounts[0], product->amounts[product->n_amounts - 1]) <= expert->limit;
}

/* Whether an item offers the options that the goal names, and no others. */
static bool offers_options(const Expert *expert, const HpShopProduct *item)
{
    if (!expert->names_groups)
        return true;
    for (size_t i = 0; i < item->n_groups; i++) {
        HpShopList value = item->groups[i].values;
        while (*value && !has_clause(expert, item->groups[i].name, *value))
            value++;
        if (!*value)
            return false;
    }
    return item->n_groups == expert->n_options;
}

static void advise_on_item(Expert *expert)
{
    const HpShopProduct *item = expert->browser->item;
    if (!in_a_hurry(expert) && !(may_be_affordable(expert, item) && offers_options(expert, item))) {
        advise_click(expert, "< prev");
        return;
    }
    for (size_t i = 0; i < item->n_groups; i++) {
        const char *value = choose_value(expert, item, i);
        if (value && g_strcmp0(value, expert->browser->selection.values[i]))
            advise_click(expert, value);
    }
    if (!expert->actions->len)
        advise_click(expert, "buy now");
}

static size_t title_overlap(const Expert *expert, const HpShopProduct *product)
{
    g_autofree char *title = hp_shop_browser_title_dup(expert->browser, product);
    return overlap(expert, title);
}

static bool is_candidate(const Expert *expert, size_t hit)
{
    const HpShopBrowser *browser = expert->browser;
    bool was_opened = false;
    for (size_t i = 0; i < MIN(browser->n_opened, HP_SHOP_REMEMBERED_ITEMS); i++)
        was_opened |= browser->opened[i] == browser->hits[hit].document;
    g_autoptr(HpShopProduct) product =
        was_opened ? hp_shop_browser_item_new(browser, browser->hits[hit].document)
                   : hp_shop_browser_result_new(browser, hit);
    return may_be_affordable(expert, product) && (!was_opened || offers_options(expert, product));
}

/* The first candidate from `hit` on, or `end`. */
static size_t find_candidate(const Expert *expert, size_t hit, size_t end)
{
    while (hit < end && !is_candidate(expert, hit))
        hit++;
    return hit;
}

/* The best-ranked result, and any candidate below it whose title is at least as close. */
static void advise_results(Expert *expert, size_t best, size_t end)
{
    g_autoptr(HpShopProduct) leader = hp_shop_browser_result_new(expert->browser, best);
    size_t bar = MAX(title_overlap(expert, leader), 1);
    advise_link(expert, best);
    for (size_t hit = best; (hit = find_candidate(expert, hit + 1, end)) < end;) {
        g_autoptr(HpShopProduct) product = hp_shop_browser_result_new(expert->browser, hit);
        if (title_overlap(expert, product) >= bar)
            advise_link(expert, hit);
    }
}

static void advise_on_results(Expert *expert)
{
    const HpShopBrowser *browser = expert->browser;
    size_t first, end = hp_shop_browser_shown(browser, &first);
    size_t best = find_candidate(expert, first, end);
    bool hurry = in_a_hurry(expert);
    bool off_topic = 2 * overlap(expert, browser->query) < g_strv_length(expert->terms);
    /* Pages are turned one at a time, so all the earlier ones have been seen. */
    bool passed_one = find_candidate(expert, 0, first) < first;
    if (!browser->n_hits || (off_topic && !hurry))
        advise_click(expert, "back to search");
    else if (first == end || (passed_one && !hurry))
        advise_click(expert, "< prev");
    else if (best == end && end < browser->n_hits && !hurry)
        advise_click(expert, "next >");
    else
        advise_results(expert, best < end ? best : first, end);
}

char **hp_shop_expert_new(const HpShopBrowser *browser)
{
    Expert expert = {.browser = browser, .actions = g_ptr_array_new()};
    read_goal(&expert, browser->goal_text);
    if (browser->page == HP_SHOP_PAGE_START) {
        advise_search(&expert, expert.wish);
        advise_search(&expert, browser->goal_text);
    } else if (browser->page == HP_SHOP_PAGE_RESULTS) {
        advise_on_results(&expert);
    } else if (browser->page == HP_SHOP_PAGE_ITEM) {
        advise_on_item(&expert);
    } else {
        advise_click(&expert, "< prev");
    }
    g_free(expert.wish);
    g_strfreev(expert.terms);
    g_ptr_array_add(expert.actions, NULL);
    return (char **)g_ptr_array_free(expert.actions, false);
}
