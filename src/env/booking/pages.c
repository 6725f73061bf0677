#include "env/booking/pages.h"

#include <string.h>

static const char *const FIELD_NAMES[HP_N_BOOKING_FIELDS] = {"restaurant", "date", "guests",
                                                             "time",       "name", "phone"};
static const char *const GUESTS[HP_MAX_GUESTS] = {"1", "2", "3", "4", "5", "6"};

/* The arguments are escaped. */
G_GNUC_PRINTF(2, 3) static void add(GString *html, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    g_autofree char *markup = g_markup_vprintf_escaped(pattern, arguments);
    va_end(arguments);
    g_string_append(html, markup);
}

static void add_hidden(GString *html, const char *const *fields, HpBookingField end)
{
    for (size_t i = 0; i < end; i++)
        add(html, "<input type=hidden name=%s value=\"%s\">", FIELD_NAMES[i], fields[i]);
}

static void add_link(GString *html, const char *restaurant, const char *text)
{
    g_autofree char *escaped = g_uri_escape_string(restaurant, NULL, FALSE);
    add(html, "<a href=\"/restaurant?restaurant=%s\">%s</a> ", escaped, text);
}

static void add_way_home(GString *html)
{
    add(html, "<a href=\"/\">Home</a>");
}

static void add_search(GString *html)
{
    add(html, "<form action=/results><label>Restaurant <input name=q autocomplete=off></label> "
              "<button>Search</button></form>");
}

static bool shares_word(const char *name, const char *query)
{
    g_auto(GStrv) words = g_str_tokenize_and_fold(query, NULL, NULL);
    for (char **word = words; *word; word++)
        if (g_str_match_string(*word, name, FALSE))
            return true;
    return false;
}

static void add_results(GString *html, const HpTown *town, const char *query)
{
    size_t before = html->len;
    for (size_t i = 0; i < HP_N_RESTAURANTS; i++)
        if (shares_word(town->restaurants[i], query))
            add_link(html, town->restaurants[i], town->restaurants[i]);
    if (html->len == before)
        add(html, "<p>Nothing matches \"%s\".</p>", query);
    add_way_home(html);
}

static void add_menu(GString *html, const char *label, HpBookingField field,
                     const char *const *options, size_t n_options, const char *const *fields)
{
    add(html, "<p><label>%s <select name=%s><option></option>", label, FIELD_NAMES[field]);
    for (size_t i = 0; i < n_options; i++)
        add(html, "<option%s>%s</option>", strcmp(options[i], fields[field]) ? "" : " selected",
            options[i]);
    add(html, "</select></label></p>");
}

static void add_restaurant(GString *html, const HpTown *town, int index, const char *const *fields)
{
    add(html, "<h1>%s</h1><p>Today is %s.</p><form action=/details>", town->restaurants[index],
        town->dates[0]);
    add_hidden(html, fields, HP_DATE);
    add_menu(html, "Date", HP_DATE, town->dates, HP_N_DATES, fields);
    add_menu(html, "Guests", HP_GUESTS, GUESTS, HP_MAX_GUESTS, fields);
    for (size_t i = 0; i < HP_N_SEATINGS; i++)
        add(html, "<input type=submit name=time value=\"%s\"> ", town->seatings[index][i]);
    add_way_home(html);
    add(html, "</form>");
}

static void add_details(GString *html, const char *const *fields)
{
    g_autofree char *summary = hp_table_summary_dup(fields);
    add(html, "<h1>%s</h1><form action=/book method=post autocomplete=off>", summary);
    add_hidden(html, fields, HP_NAME);
    add(html, "<p><label>Name <input name=name value=\"%s\"></label></p>", fields[HP_NAME]);
    add(html, "<p><label>Phone <input name=phone value=\"%s\"></label></p>", fields[HP_PHONE]);
    add(html, "<button>Book</button> ");
    add_link(html, fields[HP_RESTAURANT], "Back");
    add(html, "</form>");
}

/* Shows the first page whose fields are not yet right. Returns whether the table is booked. */
static bool add_progress(GString *html, const HpTown *town, int restaurant,
                         const char *const *fields, bool confirms)
{
    if (!hp_town_has_table(town, fields)) {
        if (*fields[HP_TIME])
            add(html, "<p>%s</p>",
                *fields[HP_DATE] && *fields[HP_GUESTS] ? "No table is free then."
                                                       : "Choose a date and guests.");
        add_restaurant(html, town, restaurant, fields);
        return false;
    }
    if (!confirms || !*fields[HP_NAME] || !*fields[HP_PHONE]) {
        if (confirms)
            add(html, "<p>Give a name and phone.</p>");
        add_details(html, fields);
        return false;
    }
    g_autofree char *summary = hp_table_summary_dup(fields);
    add(html, "<p>Booked: %s. Name: %s. Phone: %s.</p>", summary, fields[HP_NAME],
        fields[HP_PHONE]);
    return true;
}

GStrv hp_booking_serve(const HpTown *town, const HpWebRequest *request, HpWebResponse *response)
{
    static const char *const steps[] = {"/restaurant", "/details", "/book", NULL};
    const char *fields[HP_N_BOOKING_FIELDS + 1] = {0};
    for (size_t i = 0; i < HP_N_BOOKING_FIELDS; i++)
        fields[i] = hp_web_request_get(request, FIELD_NAMES[i]);
    int restaurant = hp_town_index(town->restaurants, HP_N_RESTAURANTS, fields[HP_RESTAURANT]);
    GString *html = g_string_append(response->body, "<!doctype html><title>Book a table</title>");
    if (g_str_equal(request->path, "/")) {
        add_search(html);
    } else if (g_str_equal(request->path, "/results")) {
        add_results(html, town, hp_web_request_get(request, "q"));
    } else if (restaurant < 0 || !g_strv_contains(steps, request->path)) {
        response->status = 404;
        add(html, "<p>There is no such page.</p>");
        add_way_home(html);
    } else if (add_progress(html, town, restaurant, fields, request->is_post)) {
        return g_strdupv((char **)fields);
    }
    return NULL;
}
