/* The expert of `booking`. It knows the request, and the phone number only once it has been told.
 */
#include "env/booking/pages.h"

#include "env/booking/town.h"

/* Advises setting a field or menu that doesn't hold `value`. Returns whether it already does. */
static bool fill(const HpItem *item, const char *value, GPtrArray *advice)
{
    if (g_str_equal(item->value, value))
        return true;
    hp_web_actions_add(advice, item->kind == HP_ITEM_MENU ? "select" : "type", item->label, value);
    return false;
}

static void click(GPtrArray *advice, const char *label)
{
    hp_web_actions_add(advice, "click", label, NULL);
}

static void search(const HpItem *box, const char *const *wanted, GPtrArray *advice)
{
    if (fill(box, wanted[HP_RESTAURANT], advice)) {
        click(advice, "Search");
        hp_web_actions_add(advice, "submit", box->label, NULL);
    }
}

static void choose_table(const HpWebPage *page, const char *const *wanted, GPtrArray *advice)
{
    bool has_date = fill(hp_page_find(page, HP_ITEM_MENU, "Date"), wanted[HP_DATE], advice);
    if (fill(hp_page_find(page, HP_ITEM_MENU, "Guests"), wanted[HP_GUESTS], advice) && has_date)
        click(advice, wanted[HP_TIME]);
}

static void give_details(const HpWebPage *page, const char *const *wanted, bool knows_phone,
                         GPtrArray *advice)
{
    bool has_name = fill(hp_page_find(page, HP_ITEM_FIELD, "Name"), wanted[HP_NAME], advice);
    if (knows_phone && fill(hp_page_find(page, HP_ITEM_FIELD, "Phone"), wanted[HP_PHONE], advice) &&
        has_name) {
        click(advice, "Book");
        hp_web_actions_add(advice, "submit", "Phone", NULL);
        hp_web_actions_add(advice, "submit", "Name", NULL);
    }
}

bool hp_booking_advise(const void *data, const HpWebExpertView *situation, GPtrArray *advice)
{
    const HpTown *town = data;
    const HpWebPage *page = situation->page;
    const char *const *wanted = town->wanted, *restaurant = wanted[HP_RESTAURANT];
    bool knows_phone = town->kind != HP_REQUEST_ASK || situation->has_asked;
    g_autofree char *summary = hp_table_summary_dup(wanted);
    const HpItem *box = hp_page_find(page, HP_ITEM_FIELD, "Restaurant");
    if (box)
        search(box, wanted, advice);
    else if (hp_page_find(page, HP_ITEM_BUTTON, restaurant))
        click(advice, restaurant);
    else if (hp_page_find(page, HP_ITEM_TEXT, restaurant))
        choose_table(page, wanted, advice);
    else if (hp_page_find(page, HP_ITEM_TEXT, summary))
        give_details(page, wanted, knows_phone, advice);
    else
        click(advice, hp_page_find(page, HP_ITEM_BUTTON, "Back") ? "Back" : "Home");
    if (!knows_phone)
        hp_web_actions_add(advice, "ask", "user", NULL);
    return true;
}
