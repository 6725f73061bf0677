#include "env/webshop/page.h"

#include "base/spaces.h"
#include "env/webshop/text.h"

#include <string.h>

#define SEPARATOR " [SEP] "

static void add_piece(GString *page, const char *text)
{
    g_autofree char *stripped = hp_python_stripped_dup(text);
    g_string_append(g_string_append(page, SEPARATOR), stripped);
}

static void add_pieces(GString *page, HpShopList texts)
{
    for (; *texts; texts++)
        add_piece(page, *texts);
}

static void add_unless_empty(GString *page, const char *text)
{
    if (*text)
        add_piece(page, text);
}

static void add_price_tag(GString *page, const char *label, const HpShopProduct *product)
{
    g_autofree char *tag = hp_shop_product_tag_dup(product);
    g_string_append_printf(page, SEPARATOR "%s%s", label, tag);
}

static void add_results(GString *page, const HpShopBrowser *browser)
{
    g_string_append_printf(page, SEPARATOR "Page %zu (Total results: %zu)",
                           browser->results_page + 1, browser->n_hits);
    if (browser->results_page)
        add_piece(page, "< Prev");
    add_piece(page, "Next >");
    size_t hit;
    for (size_t end = hp_shop_browser_shown(browser, &hit); hit < end; hit++) {
        g_autoptr(HpShopProduct) product = hp_shop_browser_result_new(browser, hit);
        add_piece(page, product->asin);
        add_unless_empty(page, product->title);
        add_price_tag(page, "", product);
    }
}

static void add_item(GString *page, const HpShopProduct *item)
{
    for (size_t i = 0; i < item->n_groups; i++) {
        add_piece(page, item->groups[i].name);
        add_pieces(page, item->groups[i].values);
    }
    add_unless_empty(page, item->title);
    add_price_tag(page, "Price: ", item);
    add_pieces(page, (const char *const[]){"Rating: N.A.", "Description", "Features", "Reviews",
                                           "Buy Now", NULL});
}

/* As Flask's templates write JSON: ASCII only, and safe inside HTML. */
static void append_json_string(GString *page, const char *text)
{
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", SPELLED[] = "\"\\bfnrt";
    g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, NULL, NULL);
    g_string_append_c(page, '"');
    for (const gunichar2 *unit = units; *unit; unit++) {
        const char *special = *unit < 0x7F ? strchr(SPECIAL, *unit) : NULL;
        if (special)
            g_string_append_printf(page, "\\%c", SPELLED[special - SPECIAL]);
        else if (*unit < ' ' || *unit >= 0x7F || strchr("<>&'", *unit))
            g_string_append_printf(page, "\\u%04x", *unit);
        else
            g_string_append_c(page, (char)*unit);
    }
    g_string_append_c(page, '"');
}

static char *selection_dup(const HpShopProduct *item, const HpShopSelection *selection)
{
    size_t order[HP_SHOP_MAX_OPTIONS];
    hp_shop_product_order_groups(item, order);
    GString *json = g_string_new("{");
    for (size_t i = 0; i < item->n_groups; i++) {
        const char *value = selection->values[order[i]];
        if (!value)
            continue;
        append_json_string(g_string_append(json, json->len > 1 ? ", " : ""),
                           item->groups[order[i]].name);
        append_json_string(g_string_append(json, ": "), value);
    }
    return g_string_free(g_string_append_c(json, '}'), false);
}

/* The misspelling is the original's. */
static char *receipt_dup(const HpShopBrowser *browser, double reward)
{
    g_autofree char *options = selection_dup(browser->item, &browser->selection);
    g_autofree char *score = hp_shop_number_dup(reward);
    return g_strjoin(SEPARATOR, "Thank you for shopping with us!", "Your code:", "None",
                     "(Paste it in your MTurk interface.)", "Purchased", "asin",
                     browser->item->asin, "options", options, "attrs", "None", "category", "None",
                     "query", "None", "product category", "None", "Target", "asin", "options",
                     "attrs", "price upper", "instuction text", "category", "product category",
                     "query", "Goal", "None", "Reward", "Your score (min 0.0, max 1.0)", score,
                     "Reward Details", "None", NULL);
}

char *hp_shop_page_dup(const HpShopBrowser *browser, double reward)
{
    if (browser->page == HP_SHOP_PAGE_BOUGHT)
        return receipt_dup(browser, reward);
    bool at_start = browser->page == HP_SHOP_PAGE_START;
    GString *page = g_string_new(at_start ? "WebShop" SEPARATOR "Instruction:" : "Instruction:");
    add_piece(page, browser->goal_text);
    add_piece(page, at_start ? "Search" : "Back to Search");
    if (browser->page >= HP_SHOP_PAGE_ITEM)
        add_piece(page, "< Prev");
    switch (browser->page) {
    case HP_SHOP_PAGE_RESULTS:
        add_results(page, browser);
        break;
    case HP_SHOP_PAGE_ITEM:
        add_item(page, browser->item);
        break;
    case HP_SHOP_PAGE_DESCRIPTION:
        add_unless_empty(page, browser->item->description);
        break;
    case HP_SHOP_PAGE_FEATURES:
        add_pieces(page, browser->item->bullets);
        break;
    default:
        break;
    }
    return g_string_free(page, false);
}
