/* The pages in few tokens, for small models: no repeated goal, buttons, ASINs or separators. */
#include "env/webshop/page.h"

#include "base/spaces.h"
#include "env/webshop/text.h"

static void add_title_and_price(GString *page, const HpShopBrowser *browser,
                                const HpShopProduct *product)
{
    g_autofree char *title = hp_shop_browser_title_dup(browser, product);
    g_autofree char *tag = hp_shop_product_tag_dup(product);
    g_string_append_printf(page, "%s %s", title, tag);
}

static void add_results(GString *page, const HpShopBrowser *browser)
{
    size_t hit, end = hp_shop_browser_shown(browser, &hit);
    for (; hit < end; hit++) {
        g_autoptr(HpShopProduct) product = hp_shop_browser_result_new(browser, hit);
        g_autofree char *link = hp_shop_browser_link_dup(browser, hit);
        g_string_append_printf(page, "\n%s. ", link);
        add_title_and_price(page, browser, product);
    }
}

static void add_item(GString *page, const HpShopBrowser *browser)
{
    const HpShopProduct *item = browser->item;
    add_title_and_price(page, browser, item);
    for (size_t i = 0; i < item->n_groups; i++) {
        g_autofree char *values = g_strjoinv("; ", (char **)item->groups[i].values);
        g_string_append_printf(page, "\n%s: %s", item->groups[i].name, values);
    }
}

static void add_selection(GString *page, const HpShopBrowser *browser)
{
    for (size_t i = 0; i < browser->item->n_groups; i++)
        if (browser->selection.values[i])
            g_string_append_printf(page, "%s%s: %s", page->len ? ", " : "Selected ",
                                   browser->item->groups[i].name, browser->selection.values[i]);
}

char *hp_shop_short_page_dup(const HpShopBrowser *browser, double reward)
{
    g_autoptr(GString) page = g_string_new(NULL);
    if (browser->page == HP_SHOP_PAGE_START)
        g_string_append(page, browser->goal_text);
    else if (browser->page == HP_SHOP_PAGE_RESULTS)
        add_results(page, browser);
    else if (browser->page == HP_SHOP_PAGE_ITEM)
        (browser->has_just_selected ? add_selection : add_item)(page, browser);
    else if (browser->page == HP_SHOP_PAGE_DESCRIPTION)
        g_string_append(page, browser->item->description);
    else if (browser->page == HP_SHOP_PAGE_FEATURES)
        for (HpShopList bullet = browser->item->bullets; *bullet; bullet++)
            g_string_append_printf(page, "%s\n", *bullet);
    else if (browser->page == HP_SHOP_PAGE_BOUGHT)
        g_string_append_printf(page, "Bought, with a score of %.2f.", reward);
    return hp_python_stripped_dup(page->len ? page->str : "Nothing is here.");
}
