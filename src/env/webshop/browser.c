#include "env/webshop/browser.h"

#include "env/webshop/product.h"
#include "env/webshop/text.h"

#include <string.h>

static const char *const BUTTONS[] = {"back to search", "< prev",  "next >",  "description",
                                      "features",       "reviews", "buy now", NULL};
enum { BACK, PREVIOUS, NEXT, DESCRIPTION, FEATURES, REVIEWS, BUY, N_BUTTONS };

enum { SHORT_TITLE_WORDS = 8 };

HpShopBrowser hp_shop_browser_copy(const HpShopBrowser *browser)
{
    HpShopBrowser copy = *browser;
    copy.query = g_strdup(browser->query);
    if (copy.item)
        hp_shop_product_ref(copy.item);
    return copy;
}

static void close_item(HpShopBrowser *browser, HpShopPage page)
{
    g_clear_pointer(&browser->item, hp_shop_product_unref);
    browser->selection = (HpShopSelection){0};
    browser->has_just_selected = false;
    browser->page = page;
}

void hp_shop_browser_clear(HpShopBrowser *browser)
{
    close_item(browser, HP_SHOP_PAGE_START);
    g_clear_pointer(&browser->query, g_free);
}

size_t hp_shop_browser_shown(const HpShopBrowser *browser, size_t *first)
{
    size_t per_page = browser->layout.results_per_page;
    *first = MIN(browser->results_page * per_page, browser->n_hits);
    return MIN(*first + per_page, browser->n_hits);
}

HpShopProduct *hp_shop_browser_result_new(const HpShopBrowser *browser, size_t hit)
{
    return hp_shop_catalogue_product_new(browser->catalogue, browser->hits[hit].document);
}

char *hp_shop_browser_title_dup(const HpShopBrowser *browser, const HpShopProduct *product)
{
    if (!browser->layout.is_short)
        return g_strdup(product->title);
    const char *end = product->title;
    for (int i = 0; i < SHORT_TITLE_WORDS; i++) {
        end += strspn(end, " ");
        end += strcspn(end, " ");
    }
    return g_strndup(product->title, (size_t)(end - product->title));
}

static bool shows_button(const HpShopBrowser *browser, int button)
{
    switch (browser->page) {
    case HP_SHOP_PAGE_START:
    case HP_SHOP_PAGE_BOUGHT:
        return false;
    case HP_SHOP_PAGE_RESULTS:
        return button == BACK || button == NEXT || (button == PREVIOUS && browser->results_page);
    case HP_SHOP_PAGE_ITEM:
        return button != NEXT;
    default:
        return button == BACK || button == PREVIOUS;
    }
}

static void press(HpShopBrowser *browser, int button)
{
    browser->has_just_selected = false;
    if (button == BACK)
        hp_shop_browser_clear(browser);
    else if (button == NEXT)
        browser->results_page++;
    else if (button != PREVIOUS)
        browser->page = HP_SHOP_PAGE_DESCRIPTION + (button - DESCRIPTION); /* in the same order */
    else if (browser->page == HP_SHOP_PAGE_RESULTS)
        browser->results_page--;
    else if (browser->page == HP_SHOP_PAGE_ITEM)
        close_item(browser, HP_SHOP_PAGE_RESULTS);
    else
        browser->page = HP_SHOP_PAGE_ITEM;
}

HpShopProduct *hp_shop_browser_item_new(const HpShopBrowser *browser, uint32_t number)
{
    HpShopProduct *item = hp_shop_catalogue_product_new(browser->catalogue, number);
    if (browser->layout.max_values)
        hp_shop_shortlist(item, browser->goal_text, browser->layout.max_values);
    return item;
}

char *hp_shop_browser_link_dup(const HpShopBrowser *browser, size_t hit)
{
    if (browser->layout.is_short)
        return g_strdup_printf("%zu", hit + 1);
    g_autoptr(HpShopProduct) product = hp_shop_browser_result_new(browser, hit);
    return hp_shop_lower_dup(product->asin);
}

static void open_item(HpShopBrowser *browser, const char *target)
{
    size_t hit;
    for (size_t end = hp_shop_browser_shown(browser, &hit); hit < end; hit++) {
        g_autofree char *link = hp_shop_browser_link_dup(browser, hit);
        if (!strcmp(link, target)) {
            browser->item = hp_shop_browser_item_new(browser, browser->hits[hit].document);
            browser->opened[browser->n_opened++ % HP_SHOP_REMEMBERED_ITEMS] =
                browser->hits[hit].document;
            browser->page = HP_SHOP_PAGE_ITEM;
            return;
        }
    }
}

static void select_value(HpShopBrowser *browser, const char *target)
{
    int group = hp_shop_product_find_group(browser->item, target);
    if (group < 0)
        return;
    browser->has_just_selected = true;
    for (HpShopList value = browser->item->groups[group].values; *value; value++)
        if (!strcmp(*value, target))
            browser->selection.values[group] = *value;
}

static void click(HpShopBrowser *browser, const char *target)
{
    for (int button = 0; button < N_BUTTONS; button++) {
        if (shows_button(browser, button) && !strcmp(BUTTONS[button], target)) {
            press(browser, button);
            return;
        }
    }
    if (browser->page == HP_SHOP_PAGE_RESULTS)
        open_item(browser, target);
    else if (browser->page == HP_SHOP_PAGE_ITEM)
        select_value(browser, target);
}

static void search(HpShopBrowser *browser, const char *query)
{
    hp_shop_browser_clear(browser);
    browser->page = HP_SHOP_PAGE_RESULTS;
    browser->query = g_strdup(query);
    browser->n_hits = hp_shop_catalogue_search(browser->catalogue, query, browser->hits);
    browser->results_page = 0;
}

/* The lowered argument of VERB[ARGUMENT] on the first line, or NULL if that is not its form. The
 * brackets are the last pair, so an argument that has a '[' spoils the verb. */
static char *argument_dup(const char *action, const char *verb)
{
    size_t n_verb = strlen(verb);
    if (!g_str_has_prefix(action, verb) || action[n_verb] != '[')
        return NULL;
    const char *start = action + n_verb + 1;
    const char *end = memrchr(start, ']', strcspn(start, "\n"));
    if (!end || end == start || memchr(start, '[', (size_t)(end - start - 1)))
        return NULL;
    g_autofree char *argument = g_utf8_make_valid(start, end - start);
    return hp_shop_lower_dup(argument);
}

void hp_shop_browser_act(HpShopBrowser *browser, const char *action)
{
    browser->n_turns++;
    g_autofree char *query = argument_dup(action, "search");
    g_autofree char *target = argument_dup(action, "click");
    if (query)
        search(browser, query);
    else if (target)
        click(browser, target);
}

static void add_once(GPtrArray *list, GHashTable *seen, const char *text)
{
    if (g_hash_table_contains(seen, text))
        return;
    char *copy = g_strdup(text);
    g_hash_table_add(seen, copy);
    g_ptr_array_add(list, copy);
}

char **hp_shop_browser_clickables_new(const HpShopBrowser *browser)
{
    GPtrArray *list = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (int button = 0; button < N_BUTTONS; button++)
        if (shows_button(browser, button))
            add_once(list, seen, BUTTONS[button]);
    if (browser->page == HP_SHOP_PAGE_RESULTS) {
        size_t hit;
        for (size_t end = hp_shop_browser_shown(browser, &hit); hit < end; hit++) {
            g_autofree char *link = hp_shop_browser_link_dup(browser, hit);
            add_once(list, seen, link);
        }
    } else if (browser->page == HP_SHOP_PAGE_ITEM) {
        for (size_t i = 0; i < browser->item->n_groups; i++)
            for (HpShopList value = browser->item->groups[i].values; *value; value++)
                add_once(list, seen, *value);
    }
    g_ptr_array_add(list, NULL);
    return (char **)g_ptr_array_free(list, false);
}

char *hp_shop_click_dup(const char *text)
{
    g_autofree char *lowered = hp_shop_lower_dup(text);
    return g_strdup_printf("click[%s]", lowered);
}

bool hp_shop_can_select(const HpShopProduct *product, size_t group, const char *value)
{
    g_autofree char *action = hp_shop_click_dup(value);
    g_autofree char *target = argument_dup(action, "click");
    bool is_button = g_strv_contains(BUTTONS, value) && strcmp(value, BUTTONS[NEXT]);
    return !g_strcmp0(target, value) && !is_button &&
           hp_shop_product_find_group(product, value) == (int)group;
}
